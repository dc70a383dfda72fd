/* Single instructions on edge cases and random bits, against plain host code. */
#include <math.h>
#include <stdio.h>

#include "tests/softgpu/harness.h"

typedef uint32_t u32;
typedef uint64_t u64;
typedef int32_t s32;
typedef int64_t s64;
typedef unsigned __int128 u128;

/* A source, and its low bits as each type. The PTX calls these a, a32 and a16. */
union value {
    u64 u;
    s64 s;
    double d;
    u32 u32;
    s32 s32;
    float f;
    uint16_t u16;
    int16_t s16;
};

/* The references follow the pseudocode of the PTX manual, a bit at a time. */

static u64 bit(u64 x, u32 index)
{
    return x >> index & 1;
}

static u64 reversed(u64 x, u32 bits)
{
    u64 result = 0;

    for (u32 i = 0; i < bits; i++)
        result |= bit(x, i) << (bits - 1 - i);
    return result;
}

static u32 leading_zeros(u64 x, u32 bits)
{
    u32 count = 0;

    while (count < bits && !bit(x, bits - 1 - count))
        count++;
    return count;
}

static u64 extracted(u64 x, u32 start, u32 length, u32 bits, bool is_signed)
{
    start &= 0xff;
    length &= 0xff;
    u64 sign = is_signed && length ? bit(x, (u32)min_u64(start + length - 1, bits - 1)) : 0;
    u64 result = 0;

    for (u32 i = 0; i < bits; i++)
        result |= (i < length && start + i < bits ? bit(x, start + i) : sign) << i;
    return result;
}

static u64 inserted(u64 field, u64 x, u32 start, u32 length, u32 bits)
{
    for (u32 i = 0, at = start & 0xff; i < (length & 0xff) && at < bits; i++, at++)
        x = (x & ~(UINT64_C(1) << at)) | bit(field, i) << at;
    return x;
}

static u32 permuted(u32 low, u32 high, u32 selectors)
{
    u32 result = 0;

    for (u32 i = 0; i < 32; i++) {
        u32 selector = selectors >> i / 8 * 4;
        result |= (u32)bit(selector & 4 ? high : low, selector % 4 * 8 + (selector & 8 ? 7 : i % 8))
                  << i;
    }
    return result;
}

/* A float, from an exact value, rounded towards a target. */
static float toward(double exact, float target)
{
    float nearest = (float)exact;
    bool overshot = (nearest > exact && target < nearest) || (nearest < exact && target > nearest);

    return overshot ? nextafterf(nearest, target) : nearest;
}

static double half_value(u32 bits, int fraction_bits)
{
    int bias = (1 << (14 - fraction_bits)) - 1, exponent = (int)(bits & 0x7fff) >> fraction_bits;
    u32 fraction = bits & ((1u << fraction_bits) - 1);
    double size = exponent > 2 * bias ? (fraction ? NAN : INFINITY)
                  : exponent
                      ? ldexp(fraction | 1u << fraction_bits, exponent - bias - fraction_bits)
                      : ldexp(fraction, 1 - bias - fraction_bits);

    return bits & 0x8000 ? -size : size;
}

/* Searches for the two halves around x, and takes the nearer, or else the even one. */
static u32 nearest_half(double x, int fraction_bits)
{
    u32 infinity = 0x7fffu >> fraction_bits << fraction_bits, below = 0;

    if (isnan(x))
        return 0x7fff;
    for (u32 step = 0x4000; step; step /= 2)
        if (below + step < infinity && half_value(below + step, fraction_bits) <= fabs(x))
            below += step;
    double low = half_value(below, fraction_bits);
    double gap = below + 1 < infinity ? half_value(below + 1, fraction_bits) - low
                                      : low - half_value(below - 1, fraction_bits);
    bool up = fabs(x) > low + gap / 2 || (fabs(x) == low + gap / 2 && below % 2);
    return (signbit(x) ? 0x8000 : 0) | (below + up);
}

static double clamped(double x, double least, double most)
{
    return isnan(x) ? 0 : fmin(fmax(x, least), most);
}

static float flushed(float x)
{
    return fpclassify(x) == FP_SUBNORMAL ? copysignf(0, x) : x;
}

/* Each case: its name, the member that holds its result, its PTX, and what the host makes of it. */
#define CASES(X)                                                                                   \
    X(add, u32, "add.s32 d32, a32, b32;", a.u32 + b.u32)                                           \
    X(sub, u, "sub.s64 d, a, b;", a.u - b.u)                                                       \
    X(mul_16, u16, "mul.lo.u16 d16, a16, b16;", (u32)a.u16 *b.u16)                                 \
    X(mul_hi_s32, u32, "mul.hi.s32 d32, a32, b32;", (s64)a.s32 *b.s32 >> 32)                       \
    X(mul_hi_u64, u, "mul.hi.u64 d, a, b;", (u128)a.u *b.u >> 64)                                  \
    X(mul_hi_s64, u, "mul.hi.s64 d, a, b;", (__int128)a.s *b.s >> 64)                              \
    X(mul_wide, u, "mul.wide.u32 d, a32, b32;", (u64)a.u32 *b.u32)                                 \
    X(mad_wide, u, "mad.wide.s32 d, a32, b32, c;", (s64)a.s32 *b.s32 + c.u)                        \
    X(mad_lo, u32, "mad.lo.s32 d32, a32, b32, c32;", a.u32 *b.u32 + c.u32)                         \
    X(div_u64, u, "div.u64 d, a, b;", b.u ? a.u / b.u : UINT64_MAX)                                \
    X(div_s32, u32, "div.s32 d32, a32, b32;", b.s32 ? (s64)a.s32 / b.s32 : -1)                     \
    X(rem_s64, u, "rem.s64 d, a, b;", b.s ? (__int128)a.s % b.s : -1)                              \
    X(rem_u32, u32, "rem.u32 d32, a32, b32;", b.u32 ? a.u32 % b.u32 : UINT32_MAX)                  \
    X(carry, u, "add.cc.u64 d, a, b; addc.cc.u64 d, d, c; addc.u64 d, 0, 0;",                      \
      ((u128)(a.u + b.u) + c.u + (((u128)a.u + b.u) >> 64)) >> 64)                                 \
    X(borrow, u32, "sub.cc.u32 d32, a32, b32; subc.u32 d32, c32, 0;", c.u32 - (a.u32 < b.u32))     \
    X(mad_carry, u32, "mad.lo.cc.u32 d32, a32, b32, c32; madc.hi.u32 d32, a32, b32, 0;",           \
      ((u64)a.u32 * b.u32 + c.u32) >> 32)                                                          \
    X(abs_neg, u32, "abs.s32 d32, a32; neg.s32 d32, d32;", -llabs(a.s32))                          \
    X(min_max, u32, "min.s32 d32, a32, b32; max.u32 d32, d32, c32;",                               \
      max_u64(a.s32 < b.s32 ? a.u32 : b.u32, c.u32))                                               \
    X(logic, u, "and.b64 d, a, b; not.b64 d, d; xor.b64 d, d, c; or.b64 d, d, 0x10;",              \
      (~(a.u & b.u) ^ c.u) | 16)                                                                   \
    X(lop3, u32, "lop3.b32 d32, a32, b32, c32, 0xca;", (a.u32 & b.u32) | (~a.u32 & c.u32))         \
    X(shl, u32, "shl.b32 d32, a32, b32;", a.u << min_u64(b.u32, 32))                               \
    X(shr_u64, u, "shr.u64 d, a, b32;", (u128)a.u >> min_u64(b.u32, 64))                           \
    X(shr_s16, u16, "shr.s16 d16, a16, b32;", a.s16 >> min_u64(b.u32, 16))                         \
    X(shf_left, u32, "shf.l.wrap.b32 d32, a32, b32, c32;",                                         \
      b.u32 << c.u32 % 32 | (u64)a.u32 >> (32 - c.u32 % 32))                                       \
    X(shf_right, u32, "shf.r.clamp.b32 d32, a32, b32, c32;",                                       \
      c.u32 >= 32 ? b.u32 : a.u32 >> c.u32 | b.u << (32 - c.u32))                                  \
    X(popc, u32, "popc.b64 d32, a;", __builtin_popcount(a.u32) + __builtin_popcount(a.u >> 32))    \
    X(clz_32, u32, "clz.b32 d32, a32;", leading_zeros(a.u, 32))                                    \
    X(brev_32, u32, "brev.b32 d32, a32;", reversed(a.u, 32))                                       \
    X(brev_64, u, "brev.b64 d, a;", reversed(a.u, 64))                                             \
    X(bfind, u32, "bfind.s32 d32, a32;", 31 - leading_zeros(a.s32 < 0 ? ~a.u : a.u, 32))           \
    X(bfind_shift, u32, "bfind.shiftamt.u64 d32, a;", a.u ? leading_zeros(a.u, 64) : UINT32_MAX)   \
    X(bfe_s32, u32, "bfe.s32 d32, a32, b32, c32;", extracted(a.u, b.u32, c.u32, 32, true))         \
    X(bfe_u64, u, "bfe.u64 d, a, b32, c32;", extracted(a.u, b.u32, c.u32, 64, false))              \
    X(bfi, u, "bfi.b64 d, a, 0x123456789, b32, c32;",                                              \
      inserted(a.u, 0x123456789, b.u32, c.u32, 64))                                                \
    X(prmt, u32, "prmt.b32 d32, a32, b32, c32;", permuted(a.u32, b.u32, c.u32))                    \
    X(pack, u, "mov.b32 {_, d16}, a32; mov.b64 d, {d16, b16, 7, c16};",                            \
      a.u32 >> 16 | (u64)b.u16 << 16 | UINT64_C(7) << 32 | c.u << 48)                              \
    X(select, u, "setp.lt.s64 p, a, b; setp.hs.xor.u32 p|q, b32, c32, !p; selp.b64 d, a, c, q;",   \
      (b.u32 < c.u32) != (a.s >= b.s) ? a.u : c.u)                                                 \
    X(widen, u, "cvt.s64.s8 d, a32;", (int8_t)a.u32)                                               \
    X(narrow, u16, "cvt.sat.s16.s32 d16, a32;", (s32)clamped(a.s32, INT16_MIN, INT16_MAX))         \
    X(load_byte, u32, "ld.global.s8 d32, [%p + 1];", (int8_t)(a.u >> 8))                           \
    X(ordered, u32, "set.ne.u32.f32 d32, a32, b32;", -islessgreater(a.f, b.f))                     \
    X(unordered, u32, "set.geu.u32.f64 d32, a, b;", -(isunordered(a.d, b.d) || a.d >= b.d))        \
    X(unfused, f, "mul.f32 d32, a32, b32; add.f32 d32, d32, c32;",                                 \
      (float)((double)a.f * b.f) + c.f)                                                            \
    X(fused, f, "fma.rn.f32 d32, a32, b32, c32;", fmaf(a.f, b.f, c.f))                             \
    X(fused_64, d, "fma.rn.f64 d, a, b, c;", fma(a.d, b.d, c.d))                                   \
    X(round_down, f, "mul.rm.f32 d32, a32, b32;", toward((double)a.f *b.f, -INFINITY))             \
    X(round_up, f, "fma.rp.f32 d32, a32, b32, 0f80000000;", toward((double)a.f *b.f, INFINITY))    \
    X(round_in, f, "cvt.rz.f32.f64 d32, a;", toward(a.d, 0))                                       \
    X(flush, f, "mul.ftz.f32 d32, a32, b32;", flushed(flushed(a.f) * flushed(b.f)))                \
    X(saturate, f, "cvt.sat.f32.f32 d32, a32;", a.f > 0 ? fminf(a.f, 1) : 0)                       \
    X(divide, f, "div.rn.f32 d32, a32, b32;", a.f / b.f)                                           \
    X(root, d, "sqrt.rn.f64 d, a; rcp.rn.f64 d, d;", 1 / sqrt(a.d))                                \
    X(exponent, f, "ex2.approx.f32 d32, a32; lg2.approx.f32 d32, d32;", log2f(exp2f(a.f)))         \
    X(circular, f, "sin.approx.f32 d32, a32; cos.approx.f32 d32, d32;", cosf(sinf(a.f)))           \
    X(minimum, f, "min.f32 d32, a32, b32;",                                                        \
      isnan(a.f)   ? b.f                                                                           \
      : a.f == b.f ? (signbit(a.f) ? a.f : b.f)                                                    \
      : b.f < a.f  ? b.f                                                                           \
                   : a.f)                                                                           \
    X(maximum, d, "max.f64 d, a, b;",                                                              \
      isnan(a.d)   ? b.d                                                                           \
      : a.d == b.d ? (signbit(a.d) ? b.d : a.d)                                                    \
      : b.d > a.d  ? b.d                                                                           \
                   : a.d)                                                                           \
    X(sign, f, "copysign.f32 d32, a32, b32;", copysignf(b.f, a.f))                                 \
    X(literal, f, "add.f32 d32, a32, -1.5e-1;", a.f - 0.15f)                                       \
    X(to_float, f, "cvt.rn.f32.u64 d32, a;", a.u)                                                  \
    X(to_signed, u32, "cvt.rni.s32.f32 d32, a32;", (s32)clamped(rintf(a.f), INT32_MIN, INT32_MAX)) \
    X(to_unsigned, u32, "cvt.rzi.u32.f32 d32, a32;", (u32)clamped(a.f, 0, UINT32_MAX))             \
    X(to_whole, d, "cvt.rmi.f64.f64 d, a;", floor(a.d))                                            \
    X(from_f16, f, "cvt.f32.f16 d32, a16;", half_value(a.u16, 10))                                 \
    X(from_bf16, f, "cvt.f32.bf16 d32, a16;", half_value(a.u16, 7))                                \
    X(to_f16, u16, "cvt.rn.f16.f32 d16, a32;", nearest_half(a.f, 10))                              \
    X(to_bf16, u32, "cvt.rn.bf16x2.f32 d32, a32, b32;",                                            \
      nearest_half(a.f, 7) << 16 | nearest_half(b.f, 7))                                           \
    X(half_product, u16, "mul.f16 d16, a16, b16;",                                                 \
      nearest_half(half_value(a.u16, 10) * half_value(b.u16, 10), 10))

#define X(name, member, ptx, expression)                                           \
    static union value on_host_##name(union value a, union value b, union value c) \
    {                                                                              \
        union value result = {0};                                                  \
        (void)b, (void)c;                                                          \
        result.member = (__typeof__(result.member))(expression);                   \
        return result;                                                             \
    }
CASES(X)
#undef X

static const struct {
    const char *member, *ptx;
    union value (*on_host)(union value a, union value b, union value c);
} cases[] = {
#define X(name, member, ptx, expression) {#member, ptx, on_host_##name},
    CASES(X)
#undef X
};

/* A thread reads a, b and c from its row, and leaves its result in the fourth place. */
static const char wrapper[] =
    ".reg .b64 a, b, c, d; .reg .b32 a32, b32, c32, d32; .reg .b16 a16, b16, c16, d16;"
    ".reg .pred p, q; mov.u32 d32, %ctaid.x; mad.wide.u32 %p, d32, 32, %p;"
    "ld.global.v2.u64 {a, b}, [%p]; ld.global.u64 c, [%p + 16];"
    "cvt.u32.u64 a32, a; cvt.u32.u64 b32, b; cvt.u32.u64 c32, c;"
    "cvt.u16.u64 a16, a; cvt.u16.u64 b16, b; cvt.u16.u64 c16, c;";

static const u64 edges[] = {
    0, 1, 31, 32, 33, 64, 0x7c00, 0x8000, 0x7fffffff, 0x80000000, 0xffffffff, INT64_MAX, 1ull << 63,
    UINT64_MAX,
    /* As floats: 1, 2.5, the infinities, 2^31, and ties at the ends of the halves' ranges. */
    0x3f800000, 0x40200000, 0x7f800000, 0xff800000, 0x4f000000, 0x477ff000, 0x33000000, 0x3f808000,
    0x7ff0000000000000};

/* Every pair of edges comes first. Then come any bits, small numbers, and floats near 1. */
static u64 input(size_t row, size_t column, u64 *seed)
{
    size_t count = COUNT_OF(edges);
    u64 bits = test_random(seed);

    if (row < count * count)
        return edges[column == 0 ? row % count : column == 1 ? row / count : bits % count];
    if (test_random(seed) % 3 == 0)
        return bits % 70;
    return row % 2 ? bits : (bits & 0x80ffffff8fffffff) | 0x3f00000030000000 | (bits & 1) << 27;
}

static bool agree(const char *member, union value x, union value y)
{
    return x.u == y.u || (strcmp(member, "f") == 0 && isnan(x.f) && isnan(y.f)) ||
           (strcmp(member, "d") == 0 && isnan(x.d) && isnan(y.d));
}

START_TEST(an_instruction_matches_the_host)
{
    static union value rows[8192][4];
    const char *member = cases[_i].member;
    const char *store = strcmp(member, "u16") == 0      ? "st.b16 [%p + 24], d16;"
                        : member[1] || member[0] == 'f' ? "st.b32 [%p + 24], d32;"
                                                        : "st.b64 [%p + 24], d;";
    char ptx[2048];
    u64 seed = (u64)_i;

    for (size_t row = 0; row < COUNT_OF(rows); row++)
        for (size_t column = 0; column < 3; column++)
            rows[row][column].u = input(row, column, &seed);
    snprintf(ptx, sizeof ptx, "%s%s%s%s ret; }",
             PTX_HEADER ".entry k(.param .u64 rows) { .reg .b64 %p; ld.param.u64 %p, [rows];",
             wrapper, cases[_i].ptx, store);

    start_context();
    CUdeviceptr memory = new_zeros(sizeof rows);
    OK(cuMemcpyHtoD(memory, rows, sizeof rows));
    OK(launch(ptx_kernel(ptx), COUNT_OF(rows), 1, NULL, ARGUMENTS(&memory)));
    read_back(rows, memory, sizeof rows);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const union value *row = rows[i];
        union value expected = cases[_i].on_host(row[0], row[1], row[2]);
        if (!agree(member, row[3], expected))
            ck_abort_msg("%s of %#lx, %#lx, %#lx is %#lx, not %#lx", cases[_i].ptx, row[0].u,
                         row[1].u, row[2].u, row[3].u, expected.u);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("softgpu arithmetic");

    tcase_add_loop_test(test_case(suite, "instructions"), an_instruction_matches_the_host, 0,
                        COUNT_OF(cases));
    return suite;
}
