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

static bool gets_hold(const struct function *function, const struct site *site)
{
    if (function->traits & TRAIT_PIPELINED || is_unsplittable(function, site))
        return false;
    /* Lanes that sleep in a loop could be left behind by those that wait beyond it. */
    return site->kind == SITE_BARRIER ||
           (site->kind == SITE_BACK_EDGE && !(function->traits & TRAIT_WARP_SYNCHRONOUS));
}

/* setmaxnreg shares out the registers that the kernel starts with, so that count must stay. */
static void put_register_limit(struct output *out, const struct function *kernel, uint32_t limit)
{
    uint32_t own;

    if (limit == 0 || kernel->traits & TRAIT_SETS_REGISTERS)
        return;
    limit = (uint32_t)min_u64(limit, REGISTERS_MAX);
    if (!kernel->maximum.length) {
        copy_to(out, kernel->brace);
        put(out, " .maxnreg # ", limit);
    } else if (span_integer(kernel->maximum, &own) && limit < own) {
        copy_to(out, kernel->maximum.start);
        put(out, "#", limit);
        out->copied += kernel->maximum.length;
    }
}

static void put_body(struct output *out, const struct function *function)
{
    const struct site *sites = out->module->sites.items;
    uint32_t end = function->first_site + function->site_count;
    bool marks = false, holds = function->kernel != NONE;

    for (uint32_t i = function->first_site; i < end; i++) {
        marks |= gets_marks(function, &sites[i]);
        holds |= gets_hold(function, &sites[i]);
    }
    copy_to(out, function->brace + 1);
    if (marks)
        put_mark_registers(out);
    if (holds)
        put_hold_registers(out);
    if (function->kernel != NONE)
        put_entry_hold(out);
    for (uint32_t i = function->first_site; i < end; i++) {
        copy_to(out, sites[i].start);
        if (gets_marks(function, &sites[i]))
            put_marks(out, &sites[i], is_unsplittable(function, &sites[i]));
        else if (gets_hold(function, &sites[i]))
            put_counted_hold(out, &sites[i]);
    }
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

    copy_to(out, module->header_end);
    if (!module->has_hooks)
        put(out, module->version >= PTX_VERSION(3, 1) ? " .weak " HOOKS_DECLARATION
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
    copy_to(&out, module->text.start + module->text.length);
    if (out.status) {
        free(out.text);
        return out.status;
    }
    *text = out.text;
    *length = out.length;
    return CONCORDIA_OK;
}
