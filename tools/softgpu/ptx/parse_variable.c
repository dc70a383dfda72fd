/* Parses declarations of registers, variables and parameters, and gives each its place. */
#include "tools/softgpu/ptx/parser.h"

#define REGISTERS_MAX (1u << 20)
#define VARIABLE_BYTES_MAX (UINT64_C(1) << 32)

static const struct {
    const char *directive;
    enum ptx_space space;
} spaces[] = {
    {".reg", PTX_REGISTER},  {".global", PTX_GLOBAL}, {".const", PTX_GLOBAL},
    {".shared", PTX_SHARED}, {".local", PTX_LOCAL},   {".param", PTX_CALL_PARAMETER},
};

/* Reads the type and alignment, which all the names of one declaration share. */
static struct ptx_variable parse_attributes(struct parser *parser, enum ptx_space space)
{
    struct lexer *lexer = &parser->lexer;
    struct ptx_variable common = {.space = space, .alignment = 1};
    bool of_pointee = false;

    while (lexer->kind == TOKEN_DIRECTIVE) {
        if (lexer_accept(lexer, ".align")) {
            unsigned alignment = parse_quantity(parser);
            if (!of_pointee && alignment)
                common.alignment = alignment;
        } else if (lexer_accept(lexer, ".ptr") || lexer_accept(lexer, ".global")) {
            of_pointee = true;
        } else if (common.type || !(common.type = ptx_type_named(lexer_peek(lexer)))) {
            lexer_fail(lexer, "a type that softgpu has");
        } else {
            lexer_advance(lexer);
        }
    }
    if (!common.type) {
        lexer_fail(lexer, "a type");
        common.type = ptx_type_named("b8");
    }
    common.bytes = round_up(common.type->bits, 8) / 8;
    if (common.alignment < common.bytes)
        common.alignment = common.bytes;
    return common;
}

static uint64_t reserve(uint64_t *used, uint64_t bytes, uint64_t alignment)
{
    uint64_t offset = round_up(*used, alignment);

    *used = offset + bytes;
    return offset;
}

static void place(struct parser *parser, struct ptx_variable *variable)
{
    struct ptx_module *module = parser->module;
    struct ptx_function *function = parser->function;

    if (variable->space == PTX_GLOBAL) {
        variable->offset = reserve(&module->global_bytes, variable->bytes, variable->alignment);
    } else if (variable->space == PTX_SHARED) {
        variable->id = module->shared_count++;
    } else if (!function) {
        lexer_fail(&parser->lexer, "a function around this declaration");
    } else if (variable->space == PTX_REGISTER) {
        variable->id = function->register_count;
        function->register_count += variable->range ? variable->range : 1;
        if (function->register_count > REGISTERS_MAX)
            lexer_fail(&parser->lexer, "fewer registers");
    } else if (variable->space == PTX_KERNEL_PARAMETER) {
        variable->offset =
            reserve(&function->parameter_bytes, variable->bytes, variable->alignment);
    } else {
        variable->offset = reserve(&function->frame_bytes, variable->bytes, PTX_FRAME_ALIGNMENT);
    }
}

static struct ptx_variable *parse_name(struct parser *parser, const struct ptx_variable *common)
{
    struct lexer *lexer = &parser->lexer;
    struct ptx_variable *variable = NEW(parser, struct ptx_variable);

    *variable = *common;
    variable->name = lexer_take(lexer, TOKEN_NAME);
    if (variable->space == PTX_REGISTER && lexer_accept(lexer, "<")) {
        variable->range = parse_quantity(parser);
        lexer_expect(lexer, ">");
    }
    while (lexer_accept(lexer, "[")) {
        variable->bytes *= lexer_at(lexer, "]") ? 0 : parse_quantity(parser);
        if (variable->bytes > VARIABLE_BYTES_MAX)
            lexer_fail(lexer, "a smaller array");
        lexer_expect(lexer, "]");
    }
    place(parser, variable);
    variable->next = parser->scope->variables;
    parser->scope->variables = variable;
    return variable;
}

static void resolve_address(struct parser *parser, struct ptx_datum *datum, const char *name)
{
    struct ptx_function *function = ptx_find_function(parser->module, name);

    if (function) {
        function->address_taken = true;
        datum->value += ptx_function_address(function);
        return;
    }
    datum->symbol = ptx_find_variable(parser->scope, name, NULL);
    if (!datum->symbol || datum->symbol->space != PTX_GLOBAL)
        lexer_fail(&parser->lexer, "the address of a global");
}

static void parse_datum(struct parser *parser, const struct ptx_variable *variable, uint64_t at)
{
    struct lexer *lexer = &parser->lexer;
    struct ptx_datum *datum = NEW(parser, struct ptx_datum);
    bool generic = lexer_accept(lexer, "generic") && lexer_accept(lexer, "(");
    const struct ptx_operand *operand = parse_scalar(parser);

    datum->offset = variable->offset + at;
    datum->bytes = variable->type->bits / 8;
    datum->value = ptx_literal_bits(operand, variable->type);
    if (generic) {
        lexer_expect(lexer, ")");
        datum->value += lexer_accept(lexer, "+") ? parse_quantity(parser) : 0;
    }
    if (operand->kind == PTX_NAME)
        resolve_address(parser, datum, operand->name);
    if (variable->space != PTX_GLOBAL || at + datum->bytes > variable->bytes)
        lexer_fail(lexer, "an initial value that fits a global");
    datum->next = parser->module->data;
    parser->module->data = datum;
}

static void parse_initializer(struct parser *parser, const struct ptx_variable *variable)
{
    bool is_list = lexer_accept(&parser->lexer, "{");
    uint64_t at = 0;

    do {
        parse_datum(parser, variable, at);
        at += variable->type->bits / 8;
    } while (is_list && lexer_accept(&parser->lexer, ","));
    if (is_list)
        lexer_expect(&parser->lexer, "}");
}

bool parse_declaration(struct parser *parser, bool external)
{
    size_t i = 0;

    while (!lexer_accept(&parser->lexer, spaces[i].directive))
        if (++i == COUNT_OF(spaces))
            return false;

    struct ptx_variable common = parse_attributes(parser, spaces[i].space);
    common.external = external;
    do {
        const struct ptx_variable *variable = parse_name(parser, &common);
        if (lexer_accept(&parser->lexer, "="))
            parse_initializer(parser, variable);
    } while (lexer_accept(&parser->lexer, ","));
    lexer_expect(&parser->lexer, ";");
    return true;
}

/* A parameter that is a register travels through a place in the frame, like any other. */
struct ptx_variable *parse_parameter(struct parser *parser)
{
    struct ptx_function *function = parser->function;
    enum ptx_space space = function->is_kernel ? PTX_KERNEL_PARAMETER : PTX_CALL_PARAMETER;

    if (!function->is_kernel && lexer_accept(&parser->lexer, ".reg"))
        space = PTX_REGISTER;
    else
        lexer_expect(&parser->lexer, ".param");

    struct ptx_variable common = parse_attributes(parser, space);
    struct ptx_variable *parameter = parse_name(parser, &common);
    if (space == PTX_REGISTER)
        parameter->offset = reserve(&function->frame_bytes, parameter->bytes, PTX_FRAME_ALIGNMENT);
    function->parameters = parameter;
    function->parameter_count++;
    return parameter;
}
