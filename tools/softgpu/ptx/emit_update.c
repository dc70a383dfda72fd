/* Atomics and reductions. A vector's elements are updated one by one. */
#include "tools/softgpu/ptx/emit.h"

#include <string.h>

const char *take_update(struct emitter *e, const struct ptx_type *type)
{
    static const struct {
        const char *name, *value, *of_floats;
    } updates[] = {
        {"add", "old + x", NULL},
        {"and", "old & x", NULL},
        {"or", "old | x", NULL},
        {"xor", "old ^ x", NULL},
        {"min", "old < x ? old : x", "float_min(old, x)"},
        {"max", "old > x ? old : x", "float_max(old, x)"},
        {"inc", "old >= x ? 0 : old + 1", NULL},
        {"dec", "old == 0 || old > x ? x : old - 1", NULL},
        {"exch", "x", NULL},
        {"cas", "old == x ? y : old", NULL},
    };

    take(e, "noftz");
    for (size_t i = 0; i < COUNT_OF(updates); i++)
        if (take(e, updates[i].name))
            return type->class & (PTX_FLOAT | PTX_PAIR) && updates[i].of_floats
                       ? updates[i].of_floats
                       : updates[i].value;
    refuse(e, "softgpu lacks this instruction");
    return "old";
}

void emit_update(struct emitter *e, const char *update, const struct ptx_type *type, const char *at,
                 const char *x, const char *y)
{
    const struct ptx_type *half = ptx_half_of(type);

    if (type->bits == 128) {
        emit(e,
             strchr(update, 'y') ? "u128 seen = exchange_wide(b, %s, %s, ~(u128)0, %s);"
                                 : "u128 seen = store_wide(b, %s, %s);",
             at, x, y);
        return;
    }
    emit(e, "u%u *word = (void *)(%s), seen = *word, next; do {", type->bits, at);
    if (half) {
        update = for_each_half(e, half, update, (const char *[]){"old", "x", NULL},
                               (const char *[]){"seen", x});
    } else {
        emit(e, "%s old = %s, x = %s, y = %s;", type->c_name, from_bits(e, type, "seen"),
             from_bits(e, type, x), from_bits(e, type, y));
        update = to_bits(e, type, update);
    }
    emit(e, "next = %s; } while (!__atomic_compare_exchange_n(word, &seen, next, 1, %s));", update,
         "__ATOMIC_SEQ_CST, __ATOMIC_RELAXED");
}

static unsigned element_count(const struct ptx_operand *data)
{
    return data->kind == PTX_LIST ? data->count : 1;
}

/* The results, if there are any, are the operand before the address. */
static void emit_updates(struct emitter *e, unsigned address)
{
    const struct ptx_type *type = take_type(e), *bits = ptx_type_of(PTX_BITS, type->bits);
    const char *update = take_update(e, type);
    const struct ptx_operand *item = first_element(operand(e, address + 1));
    unsigned count = take_vector(e), bytes = type->bits / 8;

    take_hints(e);
    TAKE_ANY(e, "relaxed", "acquire", "release", "acq_rel");
    if (!bits || count * bytes > 16 || count != element_count(operand(e, address + 1)) ||
        (address && count != element_count(operand(e, 0)))) {
        refuse(e, "the operands do not fit the type");
        return;
    }
    emit(e, "u8 *p = atomic_at(b, stack, %s, %d); %s olds[%u];",
         generic_address_of(e, operand(e, address), take_space(e)), __builtin_ctz(count * bytes),
         bits->c_name, count);
    for (unsigned i = 0; i < count; i++, item = item->next) {
        emit(e, "{");
        emit_update(e, update, type, text(e, "p + %u", i * bytes), bits_of(e, item, type),
                    strchr(update, 'y') ? bits_of(e, operand(e, address + 2), type) : "0");
        emit(e, "olds[%u] = seen; }", i);
    }
    item = first_element(operand(e, 0));
    for (unsigned i = 0; address && i < count; i++, item = item->next)
        assign(e, item, bits, text(e, "olds[%u]", i));
}

static void emit_atomic(struct emitter *e)
{
    emit_updates(e, 1);
    emit_poll(e);
}

static void emit_reduction(struct emitter *e)
{
    emit_updates(e, 0);
}

const struct instruction update_instructions[] = {
    {"atom", emit_atomic},
    {"red", emit_reduction},
    {0},
};
