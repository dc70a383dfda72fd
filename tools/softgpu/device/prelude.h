/* The operations that translated kernels call. Its text follows abi.h in every translation. */
#ifndef SOFTGPU_DEVICE_ABI_H
#include "abi.h"
#endif

typedef __INT8_TYPE__ s8;
typedef __INT16_TYPE__ s16;
typedef __INT32_TYPE__ s32;
typedef __INT64_TYPE__ s64;
typedef float f32;
typedef double f64;

#define INLINE static inline __attribute__((always_inline, unused))
#define OUTLINE static __attribute__((noinline, unused))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* Long kernels call their address checks, which compiles several times faster. */
#ifdef LONG_KERNEL
#define CHECK OUTLINE
#else
#define CHECK INLINE
#endif

/* Bits and numbers */

union word32 {
    u32 bits;
    f32 value;
};

union word64 {
    u64 bits;
    f64 value;
};

#define from_f32(x) ((union word32){.bits = (x)}.value)
#define from_f64(x) ((union word64){.bits = (x)}.value)
#define to_f32(x) ((union word32){.value = (x)}.bits)
#define to_f64(x) ((union word64){.value = (x)}.bits)

INLINE f64 from_bf16(u16 bits)
{
    return from_f32((u32)bits << 16);
}

INLINE f64 from_f16(u16 bits)
{
    u32 sign = (u32)(bits & 0x8000) << 16, rest = (u32)(bits & 0x7fff) << 13;

    if (UNLIKELY(rest >= 0x0f800000))
        return from_f32(sign | 0x7f800000 | rest);
    return from_f32(sign | rest) * 0x1p112f;
}

/* Rounds to the nearest 16-bit float that has this many fraction bits. */
OUTLINE u16 to_half(f64 x, int fraction_bits)
{
    int bias = (1 << (14 - fraction_bits)) - 1;
    int exponent = (int)(to_f64(x) >> 52 & 0x7ff) - 1023;
    u32 sign = (u32)(to_f64(x) >> 63) << 15;

    if (__builtin_isnan(x))
        return 0x7fff;
    if (exponent > bias)
        return (u16)(sign | (u32)(2 * bias + 1) << fraction_bits);
    if (exponent < 1 - bias)
        exponent = 1 - bias;
    /* The hidden bit, and any carry out of the rounding, add to the exponent. */
    f64 scale = from_f64((u64)(1023 + fraction_bits - exponent) << 52);
    u32 significand = (u32)__builtin_rint(__builtin_fabs(x) * scale);
    return (u16)(sign | (((u32)(exponent + bias - 1) << fraction_bits) + significand));
}

#define to_f16(x) to_half(x, 10)
#define to_bf16(x) to_half(x, 7)

INLINE f32 flush_subnormal(f32 x)
{
    return to_f32(x) & 0x7f800000 ? x : from_f32(to_f32(x) & 0x80000000);
}

INLINE f64 saturate(f64 x)
{
    return x > 0 ? (x < 1 ? x : 1) : 0;
}

/* A NaN loses to any number, and -0 is less than +0. */
#define float_min(x, y) \
    ((x) < (y) || (y) != (y) || ((x) == (y) && __builtin_signbit(x)) ? (x) : (y))
#define float_max(x, y) \
    ((x) > (y) || (y) != (y) || ((x) == (y) && __builtin_signbit(y)) ? (x) : (y))

INLINE u64 low_bits(u32 count)
{
    return count < 64 ? ((u64)1 << count) - 1 : ~(u64)0;
}

INLINE u64 clamp_unsigned(f64 x, u32 bits, u64 if_nan)
{
    if (__builtin_isnan(x))
        return if_nan;
    return x <= 0 ? 0 : x >= (f64)low_bits(bits) ? low_bits(bits) : (u64)x;
}

INLINE s64 clamp_signed(f64 x, u32 bits, u64 if_nan)
{
    s64 most = (s64)low_bits(bits - 1);

    if (__builtin_isnan(x))
        return (s64)if_nan;
    return x <= (f64)(-most - 1) ? -most - 1 : x >= (f64)most ? most : (s64)x;
}

INLINE u64 clamp_integer(__int128 x, s64 least, u64 most)
{
    return x < least ? (u64)least : x > most ? most : (u64)x;
}

/* Integers */

INLINE u64 add_with_carry(u64 x, u64 y, u32 carry_in, u32 bits, u32 *carry_out)
{
    u128 sum = (u128)(x & low_bits(bits)) + (y & low_bits(bits));

    sum += carry_in;
    *carry_out = (u32)(sum >> bits);
    return (u64)sum;
}

INLINE u64 subtract_with_borrow(u64 x, u64 y, u32 borrow_in, u32 bits, u32 *borrow_out)
{
    u64 difference = add_with_carry(x, ~y, !borrow_in, bits, borrow_out);

    *borrow_out = !*borrow_out;
    return difference;
}

#define high_product(x, y, bits) ((u64)((u128)(x) * (u128)(y) >> (bits)))

INLINE u64 reverse_bits(u64 x)
{
    x = (x & 0x5555555555555555) << 1 | (x >> 1 & 0x5555555555555555);
    x = (x & 0x3333333333333333) << 2 | (x >> 2 & 0x3333333333333333);
    x = (x & 0x0f0f0f0f0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f0f0f0f0f);
    return __builtin_bswap64(x);
}

/* The position of the highest set bit, or -1. */
INLINE s32 highest_bit(u64 x)
{
    return x ? 63 - __builtin_clzll(x) : -1;
}

/* `x` arrives extended to 64 bits, so a field that runs off its top needs no special care. */
INLINE u64 extract_field(u64 x, u32 start, u32 length, _Bool is_signed)
{
    start &= 0xff;
    length &= 0xff;
    if (!is_signed)
        return start < 64 ? x >> start & low_bits(length) : 0;

    u64 field = (u64)((s64)x >> (start < 64 ? start : 63));
    if (length && length < 64 && field >> (length - 1) & 1)
        return field | ~low_bits(length);
    return field & low_bits(length);
}

INLINE u64 insert_field(u64 field, u64 x, u32 start, u32 length)
{
    start &= 0xff;
    if (start >= 64)
        return x;

    u64 mask = low_bits(length & 0xff) << start;
    return (x & ~mask) | (field << start & mask);
}

INLINE u32 permute_byte(u64 bytes, u32 selector)
{
    u8 byte = (u8)(bytes >> (selector & 7) * 8);

    return selector & 8 ? (byte & 0x80 ? 0xff : 0) : byte;
}

INLINE u32 permute(u64 bytes, u32 selectors)
{
    return permute_byte(bytes, selectors) | permute_byte(bytes, selectors >> 4) << 8 |
           permute_byte(bytes, selectors >> 8) << 16 | permute_byte(bytes, selectors >> 12) << 24;
}

INLINE u32 look_up_logic(u32 x, u32 y, u32 z, u32 table)
{
    u32 result = 0;

    for (u32 row = 0; row < 8; row++)
        if (table >> row & 1)
            result |= (row & 4 ? x : ~x) & (row & 2 ? y : ~y) & (row & 1 ? z : ~z);
    return result;
}

/* Memory. An access is of 1 << order bytes, and must be aligned. */

/* A generic address holds its window's number above the bits that a device address uses. */
#define WINDOW_SHIFT 56
#define WINDOW_OF_shared ((u64)1 << WINDOW_SHIFT)
#define WINDOW_OF_local ((u64)2 << WINDOW_SHIFT)
#define WINDOW_OF_param ((u64)3 << WINDOW_SHIFT)
#define WINDOW_OF_global ((u64)0)
#define window_of(address) ((address) >> WINDOW_SHIFT << WINDOW_SHIFT)

OUTLINE __attribute__((noreturn, cold)) void bad_access(struct block *b, u64 address, u32 order)
{
    b->fault(b, address & low_bits(order) ? FAULT_ALIGNMENT : FAULT_ADDRESS, address);
}

/* Rotation turns an offset into an index, and a misaligned one into an index that is too large. */
#define element_index(offset, order) ((offset) >> (order) | (offset) << (-(order)&63))
#define page_of(d, address) (&(d)->pages[(address) >> PAGE_BITS & (PAGES - 1)])

CHECK u8 *global_at(struct block *b, const struct device *d, u64 address, u32 order)
{
    const struct page *page = page_of(d, address);
    u64 offset = address - page->start;

    if (UNLIKELY(element_index(offset, order) >= page->elements[order]))
        bad_access(b, address, order);
    return page->memory + offset;
}

CHECK u8 *within(struct block *b, const u8 *memory, u32 bytes, u64 offset, u32 order)
{
    if (UNLIKELY(element_index(offset, order) >= bytes >> order))
        bad_access(b, offset, order);
    return (u8 *)memory + offset;
}

#define shared_at(b, offset, order) within(b, (b)->shared, (b)->shared_bytes, offset, order)
#define param_at(b, offset, order) within(b, (b)->parameters, (b)->parameter_bytes, offset, order)
#define variable_at(b, offset, order) within(b, (b)->variables, (b)->variable_bytes, offset, order)
#define local_at(b, stack, offset, order) within(b, stack, (b)->stack_bytes, offset, order)

OUTLINE u8 *generic_at(struct block *b, u8 *stack, u64 address, u32 order)
{
    switch (window_of(address)) {
    case WINDOW_OF_shared:
        return shared_at(b, address - WINDOW_OF_shared, order);
    case WINDOW_OF_local:
        return local_at(b, stack, address - WINDOW_OF_local, order);
    case WINDOW_OF_param:
        return param_at(b, address - WINDOW_OF_param, order);
    default:
        return global_at(b, b->device, address, order);
    }
}

/* Over PCIe a read-modify-write is not atomic against the CPU, so here it is an error. */
OUTLINE u8 *atomic_at(struct block *b, u8 *stack, u64 address, u32 order)
{
    u8 *memory = generic_at(b, stack, address, order);

    if (window_of(address) == WINDOW_OF_global && page_of(b->device, address)->on_host)
        b->fault(b, FAULT_HOST_ATOMIC, address);
    return memory;
}

/* Returns what was there, and replaces it if it equals `expected` in the bits of `compared`. */
OUTLINE u128 exchange_wide(struct block *b, u8 *p, u128 expected, u128 compared, u128 value)
{
    u8 *lock = (u8 *)&b->device->wide_lock;

    while (__atomic_test_and_set(lock, __ATOMIC_SEQ_CST))
        continue;
    u128 old = *(u128 *)p;
    if (!((old ^ expected) & compared))
        *(u128 *)p = value;
    __atomic_clear(lock, __ATOMIC_SEQ_CST);
    return old;
}

#define load_wide(b, p) exchange_wide(b, p, 0, ~(u128)0, 0)
#define store_wide(b, p, value) exchange_wide(b, p, 0, 0, value)

INLINE void need_alignment(struct block *b, u64 value, u32 alignment)
{
    if (UNLIKELY(value % alignment))
        b->fault(b, FAULT_ALIGNMENT, value);
}

INLINE void need_stack(struct block *b, u32 bytes)
{
    if (UNLIKELY(bytes > b->stack_bytes))
        b->fault(b, FAULT_STACK, bytes);
}

/* Waiting */

/* A thread that has polled this often is taken to be spinning, and rests. */
#define PATIENCE 1024

#define check_running(b, d)                                         \
    if (UNLIKELY(__atomic_load_n(&(d)->stopped, __ATOMIC_RELAXED))) \
    (b)->fault(b, FAULT_ELSEWHERE, 0)

INLINE u64 read_clock(struct thread *t)
{
    t->polls += PATIENCE / 64;
    return t->block->clock();
}

#define lane_of(t) ((t)->index % WARP_LANES)

enum shuffle {
    SHUFFLE_up,
    SHUFFLE_down,
    SHUFFLE_bfly,
    SHUFFLE_idx,
};

/* The lane that a shuffle reads, or -1 if that lies outside this lane's segment. */
INLINE s32 shuffle_source(enum shuffle mode, u32 lane, u32 operand, u32 control)
{
    u32 segment = control >> 8 & 31;
    s32 bound = (s32)((lane & segment) | (control & 31 & ~segment));
    s32 source;

    operand &= 31;
    if (mode == SHUFFLE_up) {
        source = (s32)lane - (s32)operand;
        return source >= bound ? source : -1;
    }
    source = (s32)(mode == SHUFFLE_down   ? lane + operand
                   : mode == SHUFFLE_bfly ? lane ^ operand
                                          : (lane & segment) | (operand & ~segment));
    return source <= bound ? source : -1;
}

#define FOR_EACH_PARTNER(t, lane)                              \
    for (u32 left = (t)->exchange->present & (t)->party, lane; \
         left && (lane = (u32)__builtin_ctz(left), 1); left &= left - 1)

/* A lane's result number `index` of a 16x16 by 16x8 product of halves, added to `sum`. */
OUTLINE f32 multiply_fragments(const struct thread *t, u32 index, f64 sum)
{
    const struct thread *lanes = t - lane_of(t);
    u32 row = lane_of(t) / 4, column = lane_of(t) % 4 * 2 + index % 2;

    for (u32 k = 0; k < 16; k++) {
        u32 left = lanes[row * 4 + k % 8 / 2].fragments[k / 8 * 2 + index / 2];
        u32 right = lanes[column * 4 + k % 8 / 2].fragments[4 + k / 8];
        sum += from_f16((u16)(left >> k % 2 * 16)) * from_f16((u16)(right >> k % 2 * 16));
    }
    return (f32)sum;
}

/* Entry points, of which a translation has one */

#define RESUME (*(u32 *)frame)
#define SAVE(id) k##id = r##id;
#define RESTORE(id) r##id = k##id;

#define ENTRY_FOR_A_THREAD(kernel)             \
    enum pause softgpu_entry(struct thread *t) \
    {                                          \
        return kernel(t, 0, t->stack);         \
    }

/* Makes a thread that has finished the next of its block, if it has followers. */
INLINE _Bool become_follower(struct thread *t)
{
    if (!t->followers)
        return 0;
    t->followers--;
    t->index++;
    t->polls = 0;
    *(u32 *)t->stack = 0;
    step_tid(t->tid, t->block->ntid);
    return 1;
}

#define ENTRY_FOR_THREADS_IN_TURN(kernel)                     \
    enum pause softgpu_entry(struct thread *thread)           \
    {                                                         \
        struct thread t = *thread;                            \
        enum pause why;                                       \
                                                              \
        do                                                    \
            why = kernel(&t, 0, t.stack);                     \
        while (why == PAUSE_FINISHED && become_follower(&t)); \
        *thread = t;                                          \
        return why;                                           \
    }
