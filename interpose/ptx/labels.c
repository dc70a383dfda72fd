#include "interpose/ptx/labels.h"

#include <stdlib.h>

#include "base/error.h"
#include "interpose/ptx/ptx.h"

void labels_clear(struct labels *labels)
{
    names_clear(&labels->names);
    labels->list.count = labels->references.count = labels->outer_blocks.count = 0;
    labels->block = NONE;
    labels->depth = 0;
}

void labels_free(struct labels *labels)
{
    names_free(&labels->names);
    free(labels->list.items);
    free(labels->references.items);
    free(labels->outer_blocks.items);
}

void labels_open_block(struct labels *labels, struct lexer *lexer)
{
    if (labels->depth == PTX_DEPTH_MAX)
        lexer_exceeded(lexer, PTX_DEPTH_MAX, "nested blocks");
    if (!LIST_ADD(lexer, labels->outer_blocks, labels->block))
        return;
    labels->block = labels->outer_blocks.count - 1;
    labels->depth++;
}

void labels_close_block(struct labels *labels)
{
    labels->block = labels->outer_blocks.items[labels->block];
    labels->depth--;
}

uint32_t labels_define(struct labels *labels, struct lexer *lexer, struct excerpt name,
                       struct label label)
{
    uint32_t number = names_enter(&labels->names, lexer, labels->block, name);
    if (number < labels->list.count)
        lexer_stop(lexer, fail(CONCORDIA_INVALID, "line %u: the label %.*s is defined twice",
                               lexer->line, EXCERPT_SHOWN(name)));
    return LIST_ADD(lexer, labels->list, label) ? number : NONE;
}

void labels_refer(struct labels *labels, struct lexer *lexer, struct reference reference)
{
    reference.block = labels->block;
    (void)LIST_ADD(lexer, labels->references, reference);
}

const struct label *labels_resolve(const struct labels *labels, const struct reference *reference)
{
    for (uint32_t at = reference->block; at != NONE; at = labels->outer_blocks.items[at]) {
        uint32_t number = names_find(&labels->names, at, reference->name);
        if (number != NONE)
            return &labels->list.items[number];
    }
    return NULL;
}
