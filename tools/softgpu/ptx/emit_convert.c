/* Instructions that move, convert and compare values. */
#include "tools/softgpu/ptx/emit.h"

/* The type of each item of a list that makes up one `whole`. */
static const struct ptx_type *part_type(struct emitter *e, const struct ptx_type *whole,
                                        const struct ptx_operand *list)
{
    const struct ptx_type *part =
        list->count ? ptx_type_of(PTX_BITS, whole->bits / list->count) : NULL;

    if (part && whole->class == PTX_BITS)
        return part;
    refuse(e, "the list does not fill the type");
    return U32;
}

static void emit_move(struct emitter *e)
{
    const struct ptx_type *type = take_type(e);
    const struct ptx_operand *to = operand(e, 0), *from = operand(e, 1);
    unsigned shift = 0;

    if (from->kind == PTX_LIST) {
        const struct ptx_type *part = part_type(e, type, from);
        const char *packed = "0";
        for (const struct ptx_operand *item = from->items; item; item = item->next) {
            packed =
                text(e, "%s | (%s)%s << %u", packed, type->c_name, value_of(e, item, part), shift);
            shift += part->bits;
        }
        assign(e, to, type, packed);
    } else if (to->kind == PTX_LIST) {
        const struct ptx_type *part = part_type(e, type, to);
        emit(e, "%s whole = %s;", type->c_name, value_of(e, from, type));
        for (const struct ptx_operand *item = to->items; item; item = item->next) {
            assign(e, item, part, text(e, "whole >> %u", shift));
            shift += part->bits;
        }
    } else {
        assign(e, to, type, value_of(e, from, type));
    }
}

static void convert_integer(struct emitter *e, const struct ptx_type *to,
                            const struct ptx_type *from)
{
    const char *value = source(e, 1, from);

    if (take(e, "sat")) {
        bool is_signed = to->class == PTX_SIGNED;
        const char *most = text(e, "low_bits(%u)", to->bits - is_signed);
        value = text(e, "clamp_integer(%s, %s, %s)", value, is_signed ? text(e, "~%s", most) : "0",
                     most);
    }
    assign(e, operand(e, 0), to, value);
}

static const char *take_whole_rounding(struct emitter *e)
{
    return take(e, "rni")   ? "rint"
           : take(e, "rzi") ? "trunc"
           : take(e, "rmi") ? "floor"
           : take(e, "rpi") ? "ceil"
                            : NULL;
}

static void convert_float(struct emitter *e, const struct ptx_type *to, const struct ptx_type *from)
{
    struct float_mode mode = take_float_mode(e);
    const char *rounding = take_whole_rounding(e);
    const char *value = rounding ? text(e, "__builtin_%s(x1)", rounding) : "x1";

    declare_input(e, mode, 1, from);
    if (to->class != PTX_FLOAT) {
        bool nan_is_zero = from->bits < 64 && to->bits < 64;
        value = text(e, "clamp_%s(%s, %u, %dull << %u)",
                     to->class == PTX_SIGNED ? "signed" : "unsigned", value, to->bits, !nan_is_zero,
                     to->bits - 1);
        mode.saturate = false;
    }
    assign_result(e, mode, to, value);
}

static void emit_convert(struct emitter *e)
{
    const char *pair = take(e, "f16x2") ? "f16" : take(e, "bf16x2") ? "bf16" : NULL;
    const struct ptx_type *to = pair ? U32 : take_type(e);
    const struct ptx_type *from = take_type(e);

    if (pair) {
        take(e, "rn");
        assign(e, operand(e, 0), to,
               text(e, "(u32)to_%s(%s) << 16 | to_%s(%s)", pair, source(e, 1, from), pair,
                    source(e, 2, from)));
    } else if (to->class == PTX_FLOAT || from->class == PTX_FLOAT) {
        convert_float(e, to, from);
    } else {
        convert_integer(e, to, from);
    }
}

static const char *take_comparison(struct emitter *e, const struct ptx_type *type)
{
    static const struct {
        const char *name, *test;
    } comparisons[] = {
        {"eq", "x1 == x2"},
        {"lt", "x1 < x2"},
        {"le", "x1 <= x2"},
        {"gt", "x1 > x2"},
        {"ge", "x1 >= x2"},
        {"lo", "x1 < x2"},
        {"ls", "x1 <= x2"},
        {"hi", "x1 > x2"},
        {"hs", "x1 >= x2"},
        {"equ", "!(x1 < x2 || x1 > x2)"},
        {"neu", "x1 != x2"},
        {"ltu", "!(x1 >= x2)"},
        {"leu", "!(x1 > x2)"},
        {"gtu", "!(x1 <= x2)"},
        {"geu", "!(x1 < x2)"},
        {"num", "x1 == x1 && x2 == x2"},
        {"nan", "x1 != x1 || x2 != x2"},
    };

    if (take(e, "ne"))
        return type->class == PTX_FLOAT ? "x1 < x2 || x1 > x2" : "x1 != x2";
    for (size_t i = 0; i < COUNT_OF(comparisons); i++)
        if (take(e, comparisons[i].name))
            return comparisons[i].test;
    refuse(e, "no comparison is named");
    return "0";
}

/* Declares the predicates `holds` and `fails`, each combined with the third source if any. */
static void compare(struct emitter *e, const struct ptx_type *type)
{
    struct float_mode mode = {.flush = take(e, "ftz")};
    const char *combine = take(e, "and") ? "&" : take(e, "or") ? "|" : take(e, "xor") ? "^" : NULL;

    if (type->class == PTX_PAIR)
        refuse(e, "softgpu lacks this instruction");
    declare_input(e, mode, 1, type);
    declare_input(e, mode, 2, type);
    emit(e, "_Bool holds = %s, fails = !holds;", take_comparison(e, type));
    if (combine) {
        declare_input(e, mode, 3, PREDICATE);
        emit(e, "holds %s= x3; fails %s= x3;", combine, combine);
    }
}

static void emit_set_predicate(struct emitter *e)
{
    const struct ptx_operand *to = operand(e, 0);

    compare(e, take_type(e));
    if (to->count == 2) {
        assign(e, to->items, PREDICATE, "holds");
        assign(e, to->items->next, PREDICATE, "fails");
    } else {
        assign(e, to, PREDICATE, "holds");
    }
}

static void emit_set(struct emitter *e)
{
    const struct ptx_type *type = take_type(e);

    compare(e, take_type(e));
    assign(e, operand(e, 0), type, type->class == PTX_FLOAT ? "holds" : "-holds");
}

const struct instruction convert_instructions[] = {
    {"mov", emit_move}, {"cvt", emit_convert}, {"setp", emit_set_predicate}, {"set", emit_set}, {0},
};
