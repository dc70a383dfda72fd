/* The call graph, along which traits pass from function to function. */
#include <stdlib.h>

#include "base/error.h"
#include "interpose/ptx/parser.h"

uint32_t function_named(struct parser *parser, uint32_t space, struct excerpt name)
{
    struct function blank = {.name = name, .kernel = NONE, .calls = NONE, .callers = NONE};
    uint32_t number = names_enter(&parser->symbols, &parser->lexer, space, name);

    if (number == parser->module->functions.count &&
        !LIST_ADD(&parser->lexer, parser->module->functions, blank))
        return NONE;
    return number;
}

void add_call(struct parser *parser, uint32_t caller, uint32_t callee, uint32_t site)
{
    struct ptx_module *module = parser->module;
    struct function *functions = module->functions.items;

    if (!LIST_ADD(&parser->lexer, module->calls,
                  (struct call){caller, callee, functions[caller].calls, functions[callee].callers,
                                site}))
        return;
    functions[caller].calls = functions[callee].callers = module->calls.count - 1;
}

void add_member(struct parser *parser, uint32_t alias_or_table, struct excerpt name)
{
    add_call(parser, alias_or_table, function_named(parser, SYMBOL_FUNCTION, name), NONE);
    if (!parser->lexer.status)
        parser->module->functions.items[alias_or_table].defined = true;
}

void add_cause(struct function *function, struct cause cause)
{
    if (function->cause.obstacle == OBSTACLE_NONE)
        function->cause = cause;
}

static enum obstacle obstacle_of_external(struct excerpt name)
{
    /* These write only to the driver's own buffers. */
    if (excerpt_is(name, "vprintf") || excerpt_is(name, "__assertfail"))
        return OBSTACLE_NONE;
    if (excerpt_begins(name, "cudaLaunch") || excerpt_begins(name, "__cudaCDP2Launch") ||
        excerpt_begins(name, "cudaGraphLaunch"))
        return OBSTACLE_LAUNCH;
    return OBSTACLE_EXTERNAL;
}

/* Gives `trait` to all that those who have it call, or are called by. */
static void spread(struct ptx_module *module, uint32_t *queue, enum trait trait, bool to_callers)
{
    struct function *functions = module->functions.items;
    uint32_t queued = 0;

    for (uint32_t i = 0; i < module->functions.count; i++)
        if (functions[i].traits & trait)
            queue[queued++] = i;
    for (uint32_t i = 0; i < queued; i++) {
        const struct function *from = &functions[queue[i]];
        for (uint32_t at = to_callers ? from->callers : from->calls; at != NONE;) {
            const struct call *call = &module->calls.items[at];
            uint32_t to = to_callers ? call->caller : call->callee;
            if (!(functions[to].traits & trait)) {
                functions[to].traits |= trait;
                if (trait == TRAIT_OPAQUE)
                    functions[to].culprit = from->culprit;
                queue[queued++] = to;
            }
            at = to_callers ? call->next_of_callee : call->next_of_caller;
        }
    }
}

static void judge_call(struct ptx_module *module, const struct call *call)
{
    const struct site *site = call->site == NONE ? NULL : &module->sites.items[call->site];
    struct function *callee = &module->functions.items[call->callee];

    if (site && site->unsplittable) /* ptxas may inline it */
        callee->traits |= TRAIT_UNSPLITTABLE;
    if (!callee->defined)
        add_cause(&module->functions.items[call->caller],
                  (struct cause){obstacle_of_external(callee->name), callee->name,
                                 site ? site->line : 0});
}

static void judge_function(struct ptx_module *module, uint32_t number)
{
    struct function *function = &module->functions.items[number];

    for (uint32_t i = 0; i < function->site_count; i++) {
        const struct site *site = &module->sites.items[function->first_site + i];
        if (site->kind == SITE_BULK && is_unsplittable(function, site))
            add_cause(function,
                      (struct cause){OBSTACLE_UNSPLITTABLE, EXCERPT_OF("a bulk copy"), site->line});
    }
    if (function->cause.obstacle != OBSTACLE_NONE) {
        function->traits |= TRAIT_OPAQUE;
        function->culprit = number;
    }
}

void follow_calls(struct parser *parser)
{
    struct ptx_module *module = parser->module;
    uint32_t *queue = calloc(module->functions.count + 1, sizeof *queue);

    if (!queue) {
        lexer_stop(&parser->lexer, fail_memory());
        return;
    }
    for (uint32_t i = 0; i < module->calls.count; i++)
        judge_call(module, &module->calls.items[i]);
    spread(module, queue, TRAIT_UNSPLITTABLE, false);
    spread(module, queue, TRAIT_WARP_SYNCHRONOUS, false);
    spread(module, queue, TRAIT_PIPELINED, false);
    spread(module, queue, TRAIT_IN_STEP, true);
    spread(module, queue, TRAIT_IN_STEP, false);
    for (uint32_t i = 0; i < module->functions.count; i++)
        judge_function(module, i);
    spread(module, queue, TRAIT_OPAQUE, true);
    spread(module, queue, TRAIT_SETS_REGISTERS, true);
    free(queue);
}
