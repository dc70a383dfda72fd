/* Parses a module's outline: its header, its functions and their statements. */
#include "tools/softgpu/ptx/parser.h"

#include <stdlib.h>
#include <string.h>

static void open_scope(struct parser *parser)
{
    struct ptx_scope *scope = NEW(parser, struct ptx_scope);

    scope->outer = parser->scope;
    parser->scope = scope;
}

static void skip_through(struct lexer *lexer, const char *closer)
{
    while (lexer_before(lexer, closer))
        lexer_advance(lexer);
}

/* It has no terminator, and an instruction may follow on its line. */
static void skip_location(struct lexer *lexer)
{
    while (lexer_accept(lexer, "function_name") || lexer->kind == TOKEN_NUMBER ||
           lexer_at(lexer, ",") || lexer_at(lexer, "+") || lexer_at(lexer, "inlined_at"))
        lexer_advance(lexer);
}

/* Debugging information and hints to the optimiser. */
static bool skip_annotation(struct lexer *lexer)
{
    if (lexer_accept(lexer, ".loc"))
        skip_location(lexer);
    else if (lexer_at(lexer, ".file"))
        lexer_skip_line(lexer);
    else if (lexer_at(lexer, ".pragma"))
        skip_through(lexer, ";");
    else if (lexer_at(lexer, ".section"))
        skip_through(lexer, "}");
    else
        return false;
    return true;
}

static const struct ptx_label *parse_label(struct parser *parser, const char *name)
{
    struct ptx_label *label = NEW(parser, struct ptx_label);

    label->name = name;
    label->id = parser->function->label_count++;
    label->next = parser->scope->labels;
    parser->scope->labels = label;
    if (lexer_accept(&parser->lexer, ".branchtargets"))
        label->targets = parse_list(parser, ";");
    else if (lexer_at(&parser->lexer, ".callprototype") || lexer_at(&parser->lexer, ".calltargets"))
        skip_through(&parser->lexer, ";");
    return label;
}

static void note_function_address(struct parser *parser, const struct ptx_operand *operand)
{
    struct ptx_function *function =
        operand->kind == PTX_NAME ? ptx_find_function(parser->module, operand->name) : NULL;

    if (function)
        function->address_taken = true;
}

static void parse_instruction(struct parser *parser, struct ptx_statement *statement)
{
    struct lexer *lexer = &parser->lexer;

    while (lexer->kind == TOKEN_DIRECTIVE && statement->modifier_count < PTX_MODIFIERS_MAX)
        statement->modifiers[statement->modifier_count++] = lexer_take(lexer, TOKEN_DIRECTIVE);
    if (!lexer_at(lexer, ";")) {
        do {
            const struct ptx_operand *operand = parse_operand(parser);
            statement->operands[statement->operand_count++] = operand;
            if (strcmp(statement->opcode, "call") != 0)
                note_function_address(parser, operand);
        } while (statement->operand_count < PTX_OPERANDS_MAX && lexer_accept(lexer, ","));
    }
    lexer_expect(lexer, ";");
}

static struct ptx_statement *parse_statement(struct parser *parser)
{
    struct lexer *lexer = &parser->lexer;
    struct ptx_statement *statement = NEW(parser, struct ptx_statement);

    statement->scope = parser->scope;
    statement->line = lexer->line;
    if (lexer_accept(lexer, "@"))
        statement->guard = parse_scalar(parser);
    statement->opcode = lexer_take(lexer, TOKEN_NAME);
    if (lexer_accept(lexer, ":"))
        statement->label = parse_label(parser, statement->opcode);
    else
        parse_instruction(parser, statement);
    return statement;
}

static void parse_body(struct parser *parser)
{
    struct lexer *lexer = &parser->lexer;
    struct ptx_statement **end = &parser->function->body;
    const struct ptx_scope *outside = parser->scope;

    lexer_expect(lexer, "{");
    open_scope(parser);
    while (parser->scope != outside && !lexer->failed) {
        if (lexer_accept(lexer, "{")) {
            open_scope(parser);
        } else if (lexer_accept(lexer, "}")) {
            parser->scope = parser->scope->outer;
        } else if (!skip_annotation(lexer) && !parse_declaration(parser, false)) {
            *end = parse_statement(parser);
            end = &(*end)->next;
        }
    }
}

static void parse_parameters(struct parser *parser, bool are_results)
{
    if (!lexer_accept(&parser->lexer, "("))
        return;
    for (bool first = true; lexer_before(&parser->lexer, ")"); first = false) {
        if (!first)
            lexer_expect(&parser->lexer, ",");
        parse_parameter(parser)->is_result = are_results;
    }
}

/* Of the tuning directives, only a bound on the block's size changes what a launch does. */
static void parse_tuning(struct parser *parser)
{
    struct lexer *lexer = &parser->lexer;

    for (;;) {
        if (lexer_accept(lexer, ".maxntid") || lexer_accept(lexer, ".reqntid")) {
            parser->function->max_threads = parse_quantity(parser);
            while (lexer_accept(lexer, ","))
                parser->function->max_threads *= parse_quantity(parser);
        } else if (lexer_accept(lexer, ".minnctapersm") || lexer_accept(lexer, ".maxnreg")) {
            parse_quantity(parser);
        } else if (!lexer_accept(lexer, ".noreturn") && !skip_annotation(lexer)) {
            return;
        }
    }
}

/* A definition takes over the entry that its prototype made. */
static struct ptx_function *enter_function(struct ptx_module *module, struct ptx_function *parsed)
{
    struct ptx_function *known = ptx_find_function(module, parsed->name);

    if (!known) {
        parsed->id = module->function_count++;
        parsed->next = module->functions;
        return module->functions = parsed;
    }
    if (known->defined)
        return parsed;
    parsed->id = known->id;
    parsed->next = known->next;
    parsed->address_taken = known->address_taken;
    *known = *parsed;
    return known;
}

static void parse_function(struct parser *parser, bool is_kernel)
{
    parser->function = NEW(parser, struct ptx_function);
    parser->function->is_kernel = is_kernel;
    parser->function->frame_bytes = PTX_FRAME_HEADER;
    open_scope(parser);
    if (!is_kernel)
        parse_parameters(parser, true);
    parser->function->name = lexer_take(&parser->lexer, TOKEN_NAME);
    parse_parameters(parser, false);
    parse_tuning(parser);
    parser->function = enter_function(parser->module, parser->function);
    if (!lexer_accept(&parser->lexer, ";")) {
        parser->function->defined = true;
        parse_body(parser);
    }
    parser->function = NULL;
    parser->scope = &parser->module->scope;
}

static void parse_header(struct parser *parser)
{
    struct lexer *lexer = &parser->lexer;

    lexer_expect(lexer, ".version");
    lexer_take(lexer, TOKEN_NUMBER);
    lexer_expect(lexer, ".target");
    do {
        const char *target = lexer_take(lexer, TOKEN_NAME);
        if (strncmp(target, "sm_", 3) == 0)
            parser->module->target = (unsigned)strtoul(target + 3, NULL, 10);
    } while (lexer_accept(lexer, ","));
    lexer_expect(lexer, ".address_size");
    lexer_expect(lexer, "64");
}

static void parse_definition(struct parser *parser)
{
    struct lexer *lexer = &parser->lexer;
    bool external = lexer_accept(lexer, ".extern");

    if (lexer_at(lexer, ".visible") || lexer_at(lexer, ".weak") || lexer_at(lexer, ".common"))
        lexer_advance(lexer);
    if (lexer_accept(lexer, ".entry"))
        parse_function(parser, true);
    else if (lexer_accept(lexer, ".func"))
        parse_function(parser, false);
    else if (!parse_declaration(parser, external))
        lexer_fail(lexer, "a function or a variable");
}

int ptx_parse(const char *text, struct ptx_module **module)
{
    struct parser parser = {.module = allocate(sizeof(struct ptx_module))};

    parser.scope = &parser.module->scope;
    lexer_start(&parser.lexer, &parser.module->arena, text);
    parse_header(&parser);
    while (parser.lexer.kind != TOKEN_END)
        if (!skip_annotation(&parser.lexer))
            parse_definition(&parser);
    if (parser.lexer.failed) {
        ptx_module_free(parser.module);
        return CONCORDIA_INVALID;
    }
    *module = parser.module;
    return CONCORDIA_OK;
}
