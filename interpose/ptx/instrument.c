/* Decides what each site gets, and writes the module. */
#include "base/error.h"
#include "base/util.h"
#include "interpose/ptx/output.h"

#define REGISTERS_MAX 255

static bool gets_marks(const struct function *function, const struct site *site)
{
    /* Whatever an opaque kernel marks, everything is hashed after it. */
    return site->kind <= SITE_MATRIX && !(function->traits & TRAIT_OPAQUE);
}

/* For the back-edge of a counted loop. */
static bool gets_twin(const struct function *function, const struct site *site)
{
    return site->holds && !site->stands_in && !(function->traits & TRAIT_IN_STEP);
}

/* setmaxnreg shares out the registers that the kernel starts with, so that count must stay. */
static void put_register_limit(struct output *out, const struct function *kernel, uint32_t limit)
{
    uint32_t own;

    if (limit == 0 || kernel->traits & TRAIT_SETS_REGISTERS)
        return;
    limit = (uint32_t)min_u64(limit, REGISTERS_MAX);
    if (!kernel->maximum.length) {
        output_copy_to(out, kernel->brace);
        output_code(out, " .maxnreg # ", limit);
    } else if (excerpt_integer(kernel->maximum, &own) && limit < own) {
        output_copy_to(out, kernel->maximum.start);
        output_code(out, "#", limit);
        out->copied += kernel->maximum.length;
    }
}

/*
 * A counted loop runs as a twin without the hold point whenever it is sure to be short. The twin is
 * a block, whose labels hide those of the original. Returns the number of the label after both.
 */
static unsigned put_twin(struct output *out, const struct function *function,
                         const struct counted_loop *loop)
{
    const struct site *sites = out->module->sites.items;
    unsigned label = out->labels++;

    output_copy_to(out, loop->text.start);
    put_length_test(out, loop, label);
    output_code(out, "{ ");
    out->repeating = true;
    for (uint32_t i = loop->first_site; i < loop->back_edge; i++) {
        if (gets_marks(function, &sites[i])) {
            output_copy_to(out, sites[i].start);
            put_marks(out, function, &sites[i]);
        }
    }
    output_copy_to(out, loop->text.start + loop->text.length);
    out->repeating = false;
    out->copied = loop->text.start;
    output_code(out, "} ");
    put_long_entry(out, &sites[loop->back_edge], label);
    return label;
}

static void put_sites(struct output *out, const struct function *function, uint32_t first,
                      uint32_t end)
{
    for (uint32_t i = first; i < end; i++) {
        const struct site *site = &out->module->sites.items[i];
        output_copy_to(out, site->start);
        if (gets_marks(function, site))
            put_marks(out, function, site);
        else if (site->holds)
            put_counted_hold(out, function, site);
    }
}

static void put_statements(struct output *out, const struct function *function)
{
    const struct ptx_module *module = out->module;
    uint32_t next = function->first_site, end = next + function->site_count;

    for (; out->next_loop < module->loops.count; out->next_loop++) {
        const struct counted_loop *loop = &module->loops.items[out->next_loop];
        if (loop->back_edge >= end)
            break;
        if (!gets_twin(function, &module->sites.items[loop->back_edge]))
            continue;
        put_sites(out, function, next, loop->first_site);
        unsigned label = put_twin(out, function, loop);
        next = loop->back_edge + 1;
        put_sites(out, function, loop->first_site, next);
        output_copy_to(out, loop->text.start + loop->text.length);
        output_code(out, " ~ended#: ", label);
    }
    put_sites(out, function, next, end);
}

static void put_body(struct output *out, const struct function *function)
{
    bool marks = false, holds = function->kernel != NONE;

    for (uint32_t i = 0; i < function->site_count; i++) {
        const struct site *site = &out->module->sites.items[function->first_site + i];
        marks |= gets_marks(function, site);
        holds |= site->holds;
    }
    output_copy_to(out, function->brace + 1);
    if (marks)
        put_mark_registers(out);
    if (holds)
        put_hold_registers(out);
    if (function->kernel != NONE)
        put_entry_hold(out);
    put_statements(out, function);
}

static bool needs_sink(const struct ptx_module *module)
{
    for (uint32_t i = 0; i < module->functions.count; i++) {
        const struct function *function = &module->functions.items[i];
        for (uint32_t j = 0; j < function->site_count; j++) {
            const struct site *site = &module->sites.items[function->first_site + j];
            if (gets_marks(function, site) && is_unsplittable(function, site))
                return true;
        }
    }
    return false;
}

/* The hooks are weak, so that modules which are linked together share them. */
static void put_variables(struct output *out)
{
    const struct ptx_module *module = out->module;

    output_copy_to(out, module->header_end);
    if (!module->has_hooks)
        output_code(out, module->version >= PTX_VERSION(3, 1) ? " .weak " HOOKS_DECLARATION
                                                              : " " HOOKS_DECLARATION);
    if (needs_sink(module))
        put_sink(out);
}

int ptx_instrument(const struct ptx_module *module, const uint32_t *register_limits, char **text,
                   size_t *length)
{
    struct output out;

    if (module->refusal)
        return fail(CONCORDIA_UNSUPPORTED, "cannot instrument the PTX: %s", module->refusal);
    output_start(&out, module);
    put_variables(&out);
    for (uint32_t i = 0; i < module->bodies.count; i++) {
        const struct function *function = &module->functions.items[module->bodies.items[i]];
        if (register_limits && function->kernel != NONE)
            put_register_limit(&out, function, register_limits[function->kernel]);
        put_body(&out, function);
    }
    output_copy_to(&out, module->text.start + module->text.length);
    if (out.status) {
        free(out.text);
        return out.status;
    }
    *text = out.text;
    *length = out.length;
    return CONCORDIA_OK;
}
