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

#define NEIGHBOURS_OPEN_MAX 4

/* A site of stores that later ones may still join, and the offsets that it spans. */
struct neighbours {
    uint32_t site;
    int64_t lowest, highest;
};

struct parser {
    struct lexer lexer;
    struct ptx_module *module;
    struct names symbols; /* numbered as the module's functions */
    struct vocabulary vocabulary;

    /* Of the body that is being read. */
    uint32_t function;
    uint32_t points;
    uint32_t meeting; /* as in a site */
    struct neighbours neighbours[NEIGHBOURS_OPEN_MAX];
    unsigned neighbours_count;
    LIST_OF(struct instruction) loop_body;
    struct labels labels;
    struct fusion fusion;
};

static inline struct function *current_function(const struct parser *parser)
{
    return &parser->module->functions.items[parser->function];
}

/* module.c. A copy that lasts as long as the module; NULL: the reading has failed. */
const char *keep_string(struct parser *parser, struct excerpt text);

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

/* neighbours.c. Stores at nearby offsets from one register share a site. */
bool join_neighbours(struct parser *parser, const struct site *site);
void await_neighbours(struct parser *parser, uint32_t site);
void close_neighbours(struct parser *parser, const struct instruction *instruction);

/* loops.c. Lists the loop from `head` to a back-edge if it is a counted one. */
void note_loop(struct parser *parser, const char *head, uint32_t back_edge);

/* hold_points.c. After the calls have been followed. */
void choose_hold_points(struct ptx_module *module);

/* calls.c */
uint32_t function_named(struct parser *parser, uint32_t space, struct excerpt name); /* or NONE */
void add_call(struct parser *parser, uint32_t caller, uint32_t callee, uint32_t site);
void add_member(struct parser *parser, uint32_t alias_or_table, struct excerpt name);
void add_cause(struct function *function, struct cause cause);
void follow_calls(struct parser *parser);

#endif
