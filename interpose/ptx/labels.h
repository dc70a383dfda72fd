/* One function's labels. They are visible throughout their block, so uses are resolved last. */
#ifndef INTERPOSE_PTX_LABELS_H
#define INTERPOSE_PTX_LABELS_H

#include "interpose/ptx/tables.h"

enum label_kind {
    LABEL_PLACE,
    LABEL_BRANCH_TARGETS,
    LABEL_CALL_TARGETS,
    LABEL_PROTOTYPE,
};

struct label {
    enum label_kind kind;
    uint32_t value; /* a place's point, the least point of branch targets, or call targets' node */
    const char *start; /* of a place */
};

/* A name that a site uses, or else a list of branch targets. */
struct reference {
    struct excerpt name;
    uint32_t block;
    uint32_t site, list; /* one is NONE */
};

struct labels {
    struct names names; /* each block is a space */
    LIST_OF(struct label) list;
    LIST_OF(struct reference) references;
    LIST_OF(uint32_t) outer_blocks;
    uint32_t block, depth;
};

void labels_clear(struct labels *labels);
void labels_free(struct labels *labels);

void labels_open_block(struct labels *labels, struct lexer *lexer);
void labels_close_block(struct labels *labels);

/* Returns its number. */
uint32_t labels_define(struct labels *labels, struct lexer *lexer, struct excerpt name,
                       struct label label);
void labels_refer(struct labels *labels, struct lexer *lexer, struct reference reference);

/* After the function's end. NULL: no label of that name is visible there. */
const struct label *labels_resolve(const struct labels *labels, const struct reference *reference);

#endif
