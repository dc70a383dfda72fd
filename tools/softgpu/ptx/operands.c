/* Operands as C expressions: registers, literals, special registers and the addresses of names. */
#include "tools/softgpu/ptx/emit.h"

#include <inttypes.h>
#include <string.h>

static const struct {
    const char *name, *value;
} special_registers[] = {
    {"%tid.x", "t->tid[0]"},
    {"%tid.y", "t->tid[1]"},
    {"%tid.z", "t->tid[2]"},
    {"%ntid.x", "b->ntid[0]"},
    {"%ntid.y", "b->ntid[1]"},
    {"%ntid.z", "b->ntid[2]"},
    {"%ctaid.x", "b->ctaid[0]"},
    {"%ctaid.y", "b->ctaid[1]"},
    {"%ctaid.z", "b->ctaid[2]"},
    {"%nctaid.x", "b->nctaid[0]"},
    {"%nctaid.y", "b->nctaid[1]"},
    {"%nctaid.z", "b->nctaid[2]"},
    {"%laneid", "lane_of(t)"},
    {"%warpid", "(t->index / WARP_LANES)"},
    {"%smid", "0"},
    {"%lanemask_eq", "(1u << lane_of(t))"},
    {"%lanemask_lt", "low_bits(lane_of(t))"},
    {"%lanemask_le", "low_bits(lane_of(t) + 1)"},
    {"%lanemask_gt", "~low_bits(lane_of(t) + 1)"},
    {"%lanemask_ge", "~low_bits(lane_of(t))"},
    {"%dynamic_smem_size", "(b->shared_bytes - STATIC_SHARED)"},
    {"%clock", "read_clock(t)"},
    {"%clock64", "read_clock(t)"},
    {"%globaltimer", "read_clock(t)"},
    {"%globaltimer_lo", "read_clock(t)"},
    {"%globaltimer_hi", "(read_clock(t) >> 32)"},
    {"WARP_SZ", "WARP_LANES"},
};

/* Whether a register of this type holds its value as such, rather than as bits. */
static bool holds_value(const struct ptx_type *type)
{
    return type->class == PTX_FLOAT && type->bits > 16;
}

const char *register_c_type(const struct ptx_type *type)
{
    if (holds_value(type) || type->class == PTX_PREDICATE)
        return type->c_name;
    return ptx_type_of(PTX_BITS, type->bits)->c_name;
}

const char *to_bits(struct emitter *e, const struct ptx_type *type, const char *value)
{
    if (type->class == PTX_FLOAT)
        return text(e, "to_%s(%s)", type->name, value);
    return text(e, "(%s)(%s)", type->c_name, value);
}

const char *from_bits(struct emitter *e, const struct ptx_type *type, const char *bits)
{
    if (type->class == PTX_FLOAT)
        return text(e, "from_%s(%s)", type->name, bits);
    return text(e, "(%s)%s", type->c_name, bits);
}

const struct ptx_variable *variable_of(struct emitter *e, const struct ptx_operand *named)
{
    const struct ptx_variable *variable =
        named->name ? ptx_find_variable(e->statement->scope, named->name, NULL) : NULL;

    return variable && variable->space != PTX_REGISTER ? variable : NULL;
}

/* Returns the register's type, or NULL if the operand is not a register. */
static const struct ptx_type *find_register(struct emitter *e, const struct ptx_operand *named,
                                            unsigned *id)
{
    const struct ptx_variable *variable =
        named->name ? ptx_find_variable(e->statement->scope, named->name, id) : NULL;

    if (!variable || variable->space != PTX_REGISTER)
        return NULL;
    return e->registers[*id] = variable->type;
}

/* A kernel has only the shared variables that it mentions. */
static const char *shared_address(struct emitter *e, const struct ptx_variable *variable)
{
    uint64_t *end = &e->shared_ends[variable->id];

    if (variable->external)
        return "STATIC_SHARED";
    if (!*end)
        *end = e->shared_bytes = round_up(e->shared_bytes, variable->alignment) + variable->bytes;
    return text(e, "%" PRIu64, *end - variable->bytes);
}

/* The address of a variable, in its own state space. */
static const char *variable_address(struct emitter *e, const struct ptx_variable *variable)
{
    switch (variable->space) {
    case PTX_SHARED:
        return shared_address(e, variable);
    case PTX_GLOBAL:
        if (variable->external)
            refuse(e, text(e, "%s is not defined", variable->name));
        return text(e, "(b->globals + %" PRIu64 ")", variable->offset);
    case PTX_KERNEL_PARAMETER:
        return text(e, "%" PRIu64, variable->offset);
    default:
        return text(e, "(base + %" PRIu64 ")", variable->offset);
    }
}

static const char *bits_of_name(struct emitter *e, const struct ptx_operand *named)
{
    unsigned id;
    const struct ptx_type *type = find_register(e, named, &id);
    if (type) {
        const char *name = text(e, "r%u", id);
        trace_add(&e->trace, EVENT_READ, id);
        return holds_value(type) ? to_bits(e, type, name) : name;
    }

    const struct ptx_variable *variable = variable_of(e, named);
    if (variable)
        return variable_address(e, variable);

    const struct ptx_function *function = ptx_find_function(e->module, named->name);
    if (function)
        return text(e, "%" PRIu64, ptx_function_address(function));

    for (size_t i = 0; i < COUNT_OF(special_registers); i++) {
        if (strcmp(special_registers[i].name, named->name) == 0) {
            e->polls += strstr(special_registers[i].value, "read_clock") != NULL;
            return special_registers[i].value;
        }
    }
    refuse(e, text(e, "%s is undeclared, or a register that softgpu lacks", named->name));
    return "0";
}

const char *bits_of(struct emitter *e, const struct ptx_operand *from, const struct ptx_type *as)
{
    if (from->kind == PTX_LIST)
        refuse(e, "an operand is a list");
    if (!from->name)
        return text(e, "%#" PRIx64 "ull", ptx_literal_bits(from, as));

    const char *bits = bits_of_name(e, from);
    if (from->negated)
        return text(e, "!%s", bits);
    return from->value ? text(e, "(%s + %#" PRIx64 "ull)", bits, from->value) : bits;
}

const char *value_of(struct emitter *e, const struct ptx_operand *from, const struct ptx_type *as)
{
    unsigned id;

    if (!holds_value(as) || find_register(e, from, &id) != as)
        return from_bits(e, as, bits_of(e, from, as));
    trace_add(&e->trace, EVENT_READ, id);
    return text(e, "r%u", id);
}

const char *source(struct emitter *e, unsigned index, const struct ptx_type *as)
{
    return value_of(e, operand(e, index), as);
}

void assign(struct emitter *e, const struct ptx_operand *to, const struct ptx_type *as,
            const char *value)
{
    if (to->name && strcmp(to->name, "_") == 0)
        return;

    unsigned id;
    const struct ptx_type *type = find_register(e, to, &id);
    if (!type) {
        refuse(e, "a result is not a register");
        return;
    }
    if (type != as || !holds_value(type)) {
        value = to_bits(e, as, value);
        value = holds_value(type) ? from_bits(e, type, value) : value;
    }
    emit(e, "r%u = %s;", id, value);
    if (!e->statement->guard)
        trace_add(&e->trace, EVENT_WRITE, id);
}
