/* A module's life, and its outline. */
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/text.h"
#include "interpose/ptx/parser.h"

const char *keep_string(struct parser *parser, struct excerpt text)
{
    char *copy = parser->lexer.status ? NULL : strndup(text.start, text.length);

    if (!copy && !parser->lexer.status)
        lexer_stop(&parser->lexer, fail_memory());
    if (LIST_ADD(&parser->lexer, parser->module->strings, copy))
        return copy;
    free(copy);
    return NULL;
}

/*
 * A module that has been instrumented declares the hooks as we do, and otherwise only loads from
 * them. Nothing else in it is trusted: it is instrumented afresh.
 */
static void look_for_hooks(struct ptx_module *module)
{
    struct excerpt name = EXCERPT_OF(DEVICE_HOOKS_SYMBOL);
    struct excerpt rest =
        excerpt_between(module->header_end, module->text.start + module->text.length);
    struct lexer lexer;

    if (!memmem(rest.start, rest.length, name.start, name.length))
        return;
    lexer_start(&lexer, rest);
    lexer_accept(&lexer, ".weak");
    module->has_hooks =
        excerpt_begins(excerpt_between(lexer.token.start, lexer.end), HOOKS_DECLARATION);
    if (module->has_hooks) {
        skip_through(&lexer, ";");
        module->header_end = lexer.previous_end;
    }
    for (bool in_address = false; lexer.kind != TOKEN_END; lexer_advance(&lexer)) {
        if (lexer_at(&lexer, DEVICE_HOOKS_SYMBOL) && !(module->has_hooks && in_address))
            module->refusal = "the module has its own use for the name " DEVICE_HOOKS_SYMBOL;
        in_address = lexer_at(&lexer, "[");
    }
}

static const char *explain(struct parser *parser, const struct function *kernel)
{
    static const char *const clauses[] = {
        [OBSTACLE_UNKNOWN] = "it has an instruction that may write anywhere",
        [OBSTACLE_TENSOR_MAP] = "it stores through a tensor map",
        [OBSTACLE_SURFACE] = "it stores to a surface",
        [OBSTACLE_MULTIMEM] = "it stores to several devices at once",
        [OBSTACLE_POINTER] = "it calls through a pointer, with no list of targets",
        [OBSTACLE_EXTERNAL] = "it calls a function outside its module",
        [OBSTACLE_LAUNCH] = "it launches work from the device",
        [OBSTACLE_UNSPLITTABLE] = "a loop of marks could change how a product is rounded",
    };
    const struct function *culprit = &parser->module->functions.items[kernel->culprit];
    const struct cause *cause = &culprit->cause;
    char line[32] = "", within[256] = "", reason[640];

    if (cause->line)
        snprintf(line, sizeof line, " at line %u", cause->line);
    if (culprit != kernel)
        snprintf(within, sizeof within, " in %.*s", EXCERPT_SHOWN(culprit->name));
    int length = snprintf(reason, sizeof reason, "%s (%.*s%s%s)", clauses[cause->obstacle],
                          EXCERPT_SHOWN(cause->what), line, within);
    return keep_string(parser, (struct excerpt){reason, (uint32_t)length});
}

static void draw_outline(struct parser *parser)
{
    struct ptx_module *module = parser->module;

    for (uint32_t i = 0; i < module->functions.count; i++) {
        const struct function *function = &module->functions.items[i];
        if (function->kernel != NONE)
            module->kernels.items[function->kernel].opaque =
                function->traits & TRAIT_OPAQUE ? explain(parser, function) : module->refusal;
    }
    module->outline.kernels = module->kernels.items;
    module->outline.kernel_count = module->kernels.count;
    module->outline.variables = module->variables.items;
    module->outline.variable_count = module->variables.count;
}

int ptx_read(const char *text, size_t length, struct ptx_module **module)
{
    length = length ? strnlen(text, length) : 0;
    if (length > PTX_BYTES_MAX)
        return fail(CONCORDIA_UNSUPPORTED, "the PTX is longer than %s",
                    size_text(PTX_BYTES_MAX).text);
    struct parser parser = {.module = calloc(1, sizeof **module)};
    if (!parser.module)
        return fail_memory();

    parser.module->text = (struct excerpt){length ? text : "", (uint32_t)length};
    lexer_start(&parser.lexer, parser.module->text);
    vocabulary_fill(&parser.vocabulary, &parser.lexer);
    parse_module(&parser);
    if (!parser.lexer.status) {
        look_for_hooks(parser.module);
        follow_calls(&parser);
        choose_hold_points(parser.module);
        draw_outline(&parser);
    }
    names_free(&parser.symbols);
    vocabulary_free(&parser.vocabulary);
    labels_free(&parser.labels);
    fusion_free(&parser.fusion);
    free(parser.loop_body.items);
    if (parser.lexer.status)
        ptx_free(parser.module);
    else
        *module = parser.module;
    return parser.lexer.status;
}

void ptx_free(struct ptx_module *module)
{
    if (!module)
        return;
    for (uint32_t i = 0; i < module->strings.count; i++)
        free(module->strings.items[i]);
    free(module->strings.items);
    free(module->variables.items);
    free(module->kernels.items);
    free(module->calls.items);
    free(module->loops.items);
    free(module->sites.items);
    free(module->bodies.items);
    free(module->functions.items);
    free(module);
}

const struct ptx_outline *ptx_outline(const struct ptx_module *module)
{
    return &module->outline;
}
