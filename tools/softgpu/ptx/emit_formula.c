/* Instructions whose result is a formula of their operands: arithmetic, logic and selection. */
#include "tools/softgpu/ptx/emit.h"

#include <string.h>

#define SIGNED PTX_SIGNED
#define UNSIGNED (PTX_UNSIGNED | PTX_BITS)
#define INTEGER (SIGNED | UNSIGNED)
#define LOGICAL (PTX_BITS | PTX_PREDICATE)
#define FLOAT PTX_FLOAT

/*
 * The first row whose opcode, modifiers and class of type all fit is used.
 *
 * `signature` has a letter for the result and one for each source: t is the instruction's type,
 * w twice as wide, u a 32-bit unsigned and p a predicate. In `formula` the sources are x1 to x4,
 * $N is the type's width in bits, and $f the suffix of its math functions.
 */
static const struct formula {
    const char *name;
    unsigned classes;
    const char *signature, *formula;
} formulas[] = {
    {"add.cc", INTEGER, "ttt", "add_with_carry(x1, x2, 0, $N, &t->carry)"},
    {"addc.cc", INTEGER, "ttt", "add_with_carry(x1, x2, t->carry, $N, &t->carry)"},
    {"addc", INTEGER, "ttt", "x1 + x2 + t->carry"},
    {"add", INTEGER | FLOAT, "ttt", "x1 + x2"},
    {"sub.cc", INTEGER, "ttt", "subtract_with_borrow(x1, x2, 0, $N, &t->carry)"},
    {"subc.cc", INTEGER, "ttt", "subtract_with_borrow(x1, x2, t->carry, $N, &t->carry)"},
    {"subc", INTEGER, "ttt", "x1 - x2 - t->carry"},
    {"sub", INTEGER | FLOAT, "ttt", "x1 - x2"},
    {"mul.lo", INTEGER, "ttt", "x1 * x2"},
    {"mul.hi", INTEGER, "ttt", "high_product(x1, x2, $N)"},
    {"mul.wide", INTEGER, "wtt", "(s64)x1 * x2"},
    {"mad.lo.cc", INTEGER, "tttt", "add_with_carry(x1 * x2, x3, 0, $N, &t->carry)"},
    {"mad.hi.cc", INTEGER, "tttt",
     "add_with_carry(high_product(x1, x2, $N), x3, 0, $N, &t->carry)"},
    {"madc.lo.cc", INTEGER, "tttt", "add_with_carry(x1 * x2, x3, t->carry, $N, &t->carry)"},
    {"madc.hi.cc", INTEGER, "tttt",
     "add_with_carry(high_product(x1, x2, $N), x3, t->carry, $N, &t->carry)"},
    {"madc.lo", INTEGER, "tttt", "x1 * x2 + x3 + t->carry"},
    {"madc.hi", INTEGER, "tttt", "high_product(x1, x2, $N) + x3 + t->carry"},
    {"mad.lo", INTEGER, "tttt", "x1 * x2 + x3"},
    {"mad.hi", INTEGER, "tttt", "high_product(x1, x2, $N) + x3"},
    {"mad.wide", INTEGER, "wttw", "(s64)x1 * x2 + x3"},
    /* A GPU divides anything without a trap. */
    {"div", SIGNED, "ttt", "x2 == 0 ? -1 : x2 == -1 ? -x1 : x1 / x2"},
    {"div", UNSIGNED, "ttt", "x2 == 0 ? -1 : x1 / x2"},
    {"rem", SIGNED, "ttt", "x2 == 0 ? -1 : x2 == -1 ? 0 : x1 % x2"},
    {"rem", UNSIGNED, "ttt", "x2 == 0 ? -1 : x1 % x2"},
    {"neg", SIGNED | FLOAT, "tt", "-x1"},
    {"abs", SIGNED, "tt", "x1 < 0 ? -x1 : x1"},
    {"min", INTEGER, "ttt", "x1 < x2 ? x1 : x2"},
    {"max", INTEGER, "ttt", "x1 > x2 ? x1 : x2"},

    {"and", LOGICAL, "ttt", "x1 & x2"},
    {"or", LOGICAL, "ttt", "x1 | x2"},
    {"xor", LOGICAL, "ttt", "x1 ^ x2"},
    {"not", PTX_PREDICATE, "tt", "!x1"},
    {"not", PTX_BITS, "tt", "~x1"},
    {"lop3", PTX_BITS, "ttttu", "look_up_logic(x1, x2, x3, x4)"},
    {"shl", PTX_BITS, "ttu", "x2 < $N ? x1 << x2 : 0"},
    {"shr", UNSIGNED, "ttu", "x2 < $N ? x1 >> x2 : 0"},
    {"shr", SIGNED, "ttu", "x1 >> (x2 < $N ? x2 : $N - 1)"},
    {"shf.l.wrap", PTX_BITS, "tttu", "((u64)x2 << 32 | x1) << (x3 & 31) >> 32"},
    {"shf.r.wrap", PTX_BITS, "tttu", "((u64)x2 << 32 | x1) >> (x3 & 31)"},
    {"shf.l.clamp", PTX_BITS, "tttu", "((u64)x2 << 32 | x1) << (x3 < 32 ? x3 : 32) >> 32"},
    {"shf.r.clamp", PTX_BITS, "tttu", "((u64)x2 << 32 | x1) >> (x3 < 32 ? x3 : 32)"},
    {"popc", PTX_BITS, "ut", "__builtin_popcountll(x1)"},
    {"clz", PTX_BITS, "ut", "$N - 1 - highest_bit(x1)"},
    {"brev", PTX_BITS, "tt", "reverse_bits(x1) >> (64 - $N)"},
    {"bfind.shiftamt", UNSIGNED, "ut", "x1 ? $N - 1 - highest_bit(x1) : -1"},
    {"bfind", INTEGER, "ut", "highest_bit(x1 < 0 ? ~x1 : x1)"},
    {"bfe", SIGNED, "ttuu", "extract_field(x1, x2, x3, 1)"},
    {"bfe", UNSIGNED, "ttuu", "extract_field(x1, x2, x3, 0)"},
    {"bfi", PTX_BITS, "tttuu", "insert_field(x1, x2, x3, x4)"},
    {"prmt", PTX_BITS, "tttt", "permute((u64)x2 << 32 | x1, x3)"},
    {"selp", INTEGER | FLOAT, "tttp", "x3 ? x1 : x2"},

    /* The .approx forms are computed in full, which is within their bounds. */
    {"mul", FLOAT, "ttt", "x1 * x2"},
    {"fma.relu", FLOAT, "tttt", "x1 * x2 + x3 <= 0 ? 0 : x1 * x2 + x3"},
    {"fma", FLOAT, "tttt", "__builtin_fma$f(x1, x2, x3)"},
    {"mad", FLOAT, "tttt", "__builtin_fma$f(x1, x2, x3)"},
    {"div", FLOAT, "ttt", "x1 / x2"},
    {"rcp", FLOAT, "tt", "1 / x1"},
    {"sqrt", FLOAT, "tt", "__builtin_sqrt$f(x1)"},
    {"rsqrt", FLOAT, "tt", "1 / __builtin_sqrt(x1)"},
    {"ex2", FLOAT, "tt", "__builtin_exp2$f(x1)"},
    {"lg2", FLOAT, "tt", "__builtin_log2$f(x1)"},
    {"sin", FLOAT, "tt", "__builtin_sin$f(x1)"},
    {"cos", FLOAT, "tt", "__builtin_cos$f(x1)"},
    {"tanh", FLOAT, "tt", "__builtin_tanh$f(x1)"},
    {"abs", FLOAT, "tt", "__builtin_fabs$f(x1)"},
    {"copysign", FLOAT, "ttt", "__builtin_copysign$f(x2, x1)"},
    {"min.NaN", FLOAT, "ttt", "x1 != x1 || x2 != x2 ? x1 + x2 : float_min(x1, x2)"},
    {"max.NaN", FLOAT, "ttt", "x1 != x1 || x2 != x2 ? x1 + x2 : float_max(x1, x2)"},
    {"min", FLOAT, "ttt", "float_min(x1, x2)"},
    {"max", FLOAT, "ttt", "float_max(x1, x2)"},
    {"testp.finite", FLOAT, "pt", "__builtin_isfinite(x1)"},
    {"testp.infinite", FLOAT, "pt", "__builtin_isinf(x1)"},
    {"testp.notanumber", FLOAT, "pt", "__builtin_isnan(x1)"},
};

struct float_mode take_float_mode(struct emitter *e)
{
    struct float_mode mode = {.flush = take(e, "ftz"), .saturate = take(e, "sat")};

    if (!TAKE_ANY(e, "rn", "approx", "full"))
        mode.rounding = take(e, "rz")   ? "ROUND_ZERO"
                        : take(e, "rm") ? "ROUND_DOWN"
                        : take(e, "rp") ? "ROUND_UPWARD"
                                        : NULL;
    return mode;
}

static const char *flushed(struct emitter *e, struct float_mode mode, const struct ptx_type *type,
                           const char *value)
{
    bool flush = mode.flush && type == ptx_type_named("f32");

    return flush ? text(e, "flush_subnormal(%s)", value) : value;
}

/* Volatile inputs and results keep the computation between the two changes of rounding. */
void declare_input(struct emitter *e, struct float_mode mode, unsigned index,
                   const struct ptx_type *type)
{
    emit(e, "%s%s x%u = %s;", mode.rounding ? "volatile " : "", type->c_name, index,
         flushed(e, mode, type, source(e, index, type)));
}

void assign_result(struct emitter *e, struct float_mode mode, const struct ptx_type *type,
                   const char *value)
{
    if (mode.rounding) {
        if (type->bits == 16)
            refuse(e, "softgpu rounds halves only to nearest");
        emit(e, "b->set_rounding(%s); volatile %s y = %s; b->set_rounding(ROUND_NEAREST);",
             mode.rounding, type->c_name, value);
        value = "y";
    }
    if (mode.saturate)
        value = text(e, "saturate(%s)", value);
    assign(e, operand(e, 0), type, flushed(e, mode, type, value));
}

/* Takes the row's modifiers if the instruction has them all. */
static bool matches(struct emitter *e, const char *name)
{
    size_t length = strlen(e->statement->opcode);
    unsigned taken = e->taken;

    if (strncmp(name, e->statement->opcode, length) != 0 || (name[length] && name[length] != '.'))
        return false;
    for (name += length; *name; name += length) {
        length = strcspn(++name, ".");
        if (!take(e, text(e, "%.*s", (int)length, name))) {
            e->taken = taken;
            return false;
        }
    }
    return true;
}

static const struct ptx_type *type_for(struct emitter *e, char letter, const struct ptx_type *type)
{
    if (letter == 'w' && type->bits == 64)
        refuse(e, "no type is twice as wide");
    else if (letter == 'w')
        return ptx_type_of(type->class, 2 * type->bits);
    return letter == 'u' ? U32 : letter == 'p' ? PREDICATE : type;
}

static const char *expand(struct emitter *e, const char *formula, const struct ptx_type *type)
{
    for (const char *mark; (mark = strchr(formula, '$'));) {
        const char *suffix = type->bits == 32 ? "f" : "";
        formula = text(e, "%.*s%s%s", (int)(mark - formula), formula,
                       mark[1] == 'N' ? text(e, "%u", type->bits) : suffix, mark + 2);
    }
    return formula;
}

const char *for_each_half(struct emitter *e, const struct ptx_type *half, const char *formula,
                          const char *const names[], const char *const pairs[])
{
    emit(e, "u32 both = 0; for (u32 shift = 0; shift < 32; shift += 16) {");
    for (unsigned i = 0; names[i]; i++)
        emit(e, "f64 %s = from_%s(%s >> shift);", names[i], half->name, pairs[i]);
    emit(e, "both |= (u32)%s << shift; }", to_bits(e, half, formula));
    return "both";
}

static void emit_pair(struct emitter *e, const struct formula *row, const struct ptx_type *half)
{
    const char *names[] = {"x1", "x2", "x3", NULL}, *pairs[COUNT_OF(names)] = {0};
    const char *formula = expand(e, row->formula, half);
    struct float_mode mode = take_float_mode(e);
    size_t count = strlen(row->signature) - 1;

    if (mode.rounding || strspn(row->signature, "t") != count + 1)
        refuse(e, "softgpu lacks this form of the instruction");
    names[count] = NULL;
    for (unsigned i = 0; i < count; i++)
        pairs[i] = source(e, i + 1, U32);
    if (mode.saturate)
        formula = text(e, "saturate(%s)", formula);
    assign(e, operand(e, 0), U32, for_each_half(e, half, formula, names, pairs));
}

void emit_formula(struct emitter *e)
{
    const struct ptx_type *type = take_type(e), *half = ptx_half_of(type);
    const struct formula *row = formulas;

    while (!(row->classes & (half ? half : type)->class) || !matches(e, row->name)) {
        if (++row == formulas + COUNT_OF(formulas)) {
            refuse(e, "softgpu lacks this instruction");
            return;
        }
    }
    if (strlen(row->signature) != e->statement->operand_count)
        refuse(e, "softgpu lacks it with this number of operands");
    if (half) {
        emit_pair(e, row, half);
        return;
    }

    struct float_mode mode = type->class == PTX_FLOAT ? take_float_mode(e) : (struct float_mode){0};
    for (unsigned i = 1; row->signature[i]; i++)
        declare_input(e, mode, i, type_for(e, row->signature[i], type));
    assign_result(e, mode, type_for(e, row->signature[0], type), expand(e, row->formula, type));
}
