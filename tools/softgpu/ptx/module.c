#include "tools/softgpu/ptx/module.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Halves are computed in double precision and rounded when they are stored. */
static const struct ptx_type types[] = {
    {"pred", PTX_PREDICATE, 1, "_Bool"}, {"b8", PTX_BITS, 8, "u8"},
    {"b16", PTX_BITS, 16, "u16"},        {"b32", PTX_BITS, 32, "u32"},
    {"b64", PTX_BITS, 64, "u64"},        {"u8", PTX_UNSIGNED, 8, "u8"},
    {"u16", PTX_UNSIGNED, 16, "u16"},    {"u32", PTX_UNSIGNED, 32, "u32"},
    {"u64", PTX_UNSIGNED, 64, "u64"},    {"s8", PTX_SIGNED, 8, "s8"},
    {"s16", PTX_SIGNED, 16, "s16"},      {"s32", PTX_SIGNED, 32, "s32"},
    {"s64", PTX_SIGNED, 64, "s64"},      {"f16", PTX_FLOAT, 16, "f64"},
    {"bf16", PTX_FLOAT, 16, "f64"},      {"f32", PTX_FLOAT, 32, "f32"},
    {"f64", PTX_FLOAT, 64, "f64"},       {"b128", PTX_BITS, 128, "u128"},
    {"f16x2", PTX_PAIR, 32, "u32"},      {"bf16x2", PTX_PAIR, 32, "u32"},
};

const struct ptx_type *ptx_type_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (strcmp(types[i].name, name) == 0)
            return &types[i];
    return NULL;
}

const struct ptx_type *ptx_type_of(enum ptx_class class, unsigned bits)
{
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i].class == class && types[i].bits == bits)
            return &types[i];
    return NULL;
}

const struct ptx_type *ptx_half_of(const struct ptx_type *pair)
{
    return pair->class == PTX_PAIR ? ptx_type_named(pair->name[0] == 'b' ? "bf16" : "f16") : NULL;
}

struct ptx_function *ptx_find_function(const struct ptx_module *module, const char *name)
{
    struct ptx_function *function = module->functions;

    while (function && strcmp(function->name, name) != 0)
        function = function->next;
    return function;
}

const struct ptx_label *ptx_find_label(const struct ptx_scope *scope, const char *name)
{
    for (; scope; scope = scope->outer)
        for (const struct ptx_label *label = scope->labels; label; label = label->next)
            if (strcmp(label->name, name) == 0)
                return label;
    return NULL;
}

static bool declares(const struct ptx_variable *variable, const char *name, unsigned *id)
{
    *id = variable->id;
    if (!variable->range)
        return strcmp(variable->name, name) == 0;

    size_t length = strlen(variable->name);
    if (strncmp(variable->name, name, length) != 0 || !isdigit((unsigned char)name[length]))
        return false;

    char *end;
    unsigned long index = strtoul(name + length, &end, 10);
    *id += (unsigned)index;
    return !*end && index < variable->range;
}

const struct ptx_variable *ptx_find_variable(const struct ptx_scope *scope, const char *name,
                                             unsigned *id)
{
    unsigned unwanted;

    for (; scope; scope = scope->outer)
        for (const struct ptx_variable *found = scope->variables; found; found = found->next)
            if (declares(found, name, id ? id : &unwanted))
                return found;
    return NULL;
}

uint64_t ptx_function_address(const struct ptx_function *function)
{
    return (function->id + UINT64_C(1)) * 0x80;
}

uint64_t ptx_literal_bits(const struct ptx_operand *literal, const struct ptx_type *type)
{
    union {
        uint64_t bits;
        double value;
    } wide = {.bits = literal->value};
    union {
        uint32_t bits;
        float value;
    } single = {.bits = (uint32_t)literal->value};

    if (type->class != PTX_FLOAT || type->bits == 16 ||
        literal->kind == (type->bits == 32 ? PTX_SINGLE : PTX_DOUBLE))
        return literal->value;
    if (literal->kind == PTX_INTEGER)
        wide.value = (double)(int64_t)literal->value;
    if (literal->kind == PTX_SINGLE)
        wide.value = single.value;
    single.value = (float)wide.value;
    return type->bits == 32 ? single.bits : wide.bits;
}

void ptx_module_free(struct ptx_module *module)
{
    if (module)
        arena_free(&module->arena);
    free(module);
}
