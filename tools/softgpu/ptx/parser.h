/* What the parser's files share. */
#ifndef SOFTGPU_PTX_PARSER_H
#define SOFTGPU_PTX_PARSER_H

#include "tools/softgpu/ptx/lexer.h"
#include "tools/softgpu/ptx/module.h"

struct parser {
    struct lexer lexer;
    struct ptx_module *module;
    struct ptx_function *function;
    struct ptx_scope *scope;
};

#define NEW(parser, type) ((type *)arena_allocate(&(parser)->module->arena, sizeof(type)))

/* parse_operand.c */
struct ptx_operand *parse_operand(struct parser *parser);
struct ptx_operand *parse_list(struct parser *parser, const char *closer);
struct ptx_operand *parse_scalar(struct parser *parser);
unsigned parse_quantity(struct parser *parser);

/* parse_variable.c: a whole declaration, or false if none starts here; and one parameter. */
bool parse_declaration(struct parser *parser, bool external);
struct ptx_variable *parse_parameter(struct parser *parser);

#endif
