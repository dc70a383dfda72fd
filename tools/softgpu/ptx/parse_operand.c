/* Parses operands: names, literals, addresses and lists of them. */
#include "tools/softgpu/ptx/parser.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_MAX (1u << 30)

static void parse_literal(struct parser *parser, struct ptx_operand *literal)
{
    bool negative = lexer_accept(&parser->lexer, "-");
    const char *text = lexer_take(&parser->lexer, TOKEN_NUMBER);
    int prefix = text[0] == '0' ? tolower((unsigned char)text[1]) : 0;
    char *end;

    if (prefix == 'f' || prefix == 'd') {
        literal->kind = prefix == 'f' ? PTX_SINGLE : PTX_DOUBLE;
        literal->value = strtoull(text + 2, &end, 16);
    } else if (strchr(text, '.')) {
        double value = strtod(text, &end);
        literal->kind = PTX_DOUBLE;
        memcpy(&literal->value, &value, sizeof(value));
    } else {
        literal->kind = PTX_INTEGER;
        literal->value = strtoull(text, &end, 0);
        end += *end == 'U';
    }
    if (*end)
        lexer_fail(&parser->lexer, "a valid number");
    if (negative && literal->kind == PTX_INTEGER)
        literal->value = -literal->value;
    else if (negative)
        literal->value ^= UINT64_C(1) << (literal->kind == PTX_SINGLE ? 31 : 63);
}

unsigned parse_quantity(struct parser *parser)
{
    struct ptx_operand literal = {0};

    parse_literal(parser, &literal);
    if (literal.kind == PTX_INTEGER && literal.value <= COUNT_MAX)
        return (unsigned)literal.value;
    lexer_fail(&parser->lexer, "a count of at most 2^30");
    return 0;
}

/* The offset in bytes that follows an array's name, as in table[3]. */
static uint64_t parse_index(struct parser *parser, const char *name)
{
    const struct ptx_variable *array = ptx_find_variable(parser->scope, name, NULL);
    uint64_t index = parse_quantity(parser);

    if (!array || array->space == PTX_REGISTER)
        lexer_fail(&parser->lexer, "an array before the index");
    lexer_expect(&parser->lexer, "]");
    return array ? index * array->type->bits / 8 : 0;
}

struct ptx_operand *parse_scalar(struct parser *parser)
{
    struct lexer *lexer = &parser->lexer;
    struct ptx_operand *operand = NEW(parser, struct ptx_operand);

    if (lexer->kind == TOKEN_NUMBER || lexer_at(lexer, "-")) {
        parse_literal(parser, operand);
        return operand;
    }
    operand->negated = lexer_accept(lexer, "!");
    operand->name = lexer_take(lexer, TOKEN_NAME);
    if (lexer->kind == TOKEN_DIRECTIVE)
        operand->name =
            arena_print(lexer->arena, "%s.%s", operand->name, lexer_take(lexer, TOKEN_DIRECTIVE));
    if (lexer_accept(lexer, "["))
        operand->value = parse_index(parser, operand->name);
    else if (lexer_accept(lexer, "+") || lexer_at(lexer, "-"))
        parse_literal(parser, operand);
    operand->kind = PTX_NAME;
    return operand;
}

struct ptx_operand *parse_list(struct parser *parser, const char *closer)
{
    struct ptx_operand *list = NEW(parser, struct ptx_operand);

    list->kind = PTX_LIST;
    for (struct ptx_operand **end = &list->items; lexer_before(&parser->lexer, closer);) {
        if (list->count++)
            lexer_expect(&parser->lexer, ",");
        *end = parse_scalar(parser);
        end = &(*end)->next;
    }
    return list;
}

struct ptx_operand *parse_operand(struct parser *parser)
{
    struct lexer *lexer = &parser->lexer;

    if (lexer_accept(lexer, "{"))
        return parse_list(parser, "}");
    if (lexer_accept(lexer, "("))
        return parse_list(parser, ")");

    bool is_address = lexer_accept(lexer, "[");
    struct ptx_operand *operand = parse_scalar(parser);
    if (is_address) {
        operand->kind = PTX_ADDRESS;
        lexer_expect(lexer, "]");
    } else if (lexer_accept(lexer, "|")) {
        struct ptx_operand *pair = NEW(parser, struct ptx_operand);
        operand->next = parse_scalar(parser);
        *pair = (struct ptx_operand){.kind = PTX_LIST, .items = operand, .count = 2};
        return pair;
    }
    return operand;
}
