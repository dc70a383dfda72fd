/* The reader's parts. It makes one pass, without recursion, and stops at the first failure. */
#ifndef INTERPOSE_PTX_PARSER_H
#define INTERPOSE_PTX_PARSER_H

#include "interpose/ptx/fusion.h"
#include "interpose/ptx/instruction.h"
#include "interpose/ptx/labels.h"
#include "interpose/ptx/module.h"

/* A table may have the name of a function, if it is declared inside another. */
enum symbol_space {
    SYMBOL_FUNCTION,
    SYMBOL_TABLE,
    SYMBOL_TARGETS, /* and up: one space for each .calltargets */
};

struct parser {
    struct lexer lexer;
    struct ptx_module *module;
    struct names symbols; /* numbered as the module's functions */
    struct vocabulary vocabulary;

    /* Of the body that is being read. */
    uint32_t function;
    uint32_t points;
    struct labels labels;
    struct fusion fusion;
};

static inline struct function *current_function(const struct parser *parser)
{
    return &parser->module->functions.items[parser->function];
}

/* module.c. A copy that lasts as long as the module; NULL: the reading has failed. */
const char *keep_string(struct parser *parser, struct span text);

/* parse_module.c */
void parse_module(struct parser *parser);
void skip_through(struct lexer *lexer, const char *closer);
bool parse_annotation(struct lexer *lexer);
bool parse_variables(struct parser *parser, bool external);

/* parse_body.c */
void parse_body(struct parser *parser);

/* writers.c. Describes the global memory that the instruction writes. False: there is none. */
bool describe_write(const struct instruction *instruction, struct site *site,
                    enum obstacle *obstacle);

/* calls.c */
uint32_t function_named(struct parser *parser, uint32_t space, struct span name); /* or NONE */
void add_call(struct parser *parser, uint32_t caller, uint32_t callee, uint32_t site);
void add_member(struct parser *parser, uint32_t alias_or_table, struct span name);
void add_cause(struct function *function, struct cause cause);
void follow_calls(struct parser *parser);

#endif
