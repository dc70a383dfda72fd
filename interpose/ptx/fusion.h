/*
 * Finds where a function's basic blocks must not be split.
 *
 * ptxas fuses a multiplication and an addition that name no rounding, and so rounds once instead
 * of twice, but only within a basic block. A branch ends a block, and so does a predicated load or
 * store. Adding one between the two would change the program's results.
 *
 * The analysis errs towards "unsplittable". It takes no branch of the program's for certain, since
 * ptxas unrolls loops and inlines calls first, and it takes all registers of one name for one.
 *
 * A point is the count of the sites and labels that come before.
 */
#ifndef INTERPOSE_PTX_FUSION_H
#define INTERPOSE_PTX_FUSION_H

#include "interpose/ptx/instruction.h"

/* Of places, which are a point and then a count of instructions. Empty if first > last. */
struct range {
    uint64_t first, last;
};

struct value {
    struct range made;  /* where products that reach it are made */
    struct range added; /* where it is a term of a sum */
};

struct move {
    uint32_t from, to;
};

struct tally {
    int32_t open; /* products that are on their way to a sum at this point */
    uint32_t carries_begun, carries_ended; /* stretches from a sum to a later product, so far */
    int32_t loops;                         /* around this point, which either kind enters */
};

struct fusion {
    struct names names;
    LIST_OF(struct value) values;
    LIST_OF(struct move) moves;
    LIST_OF(struct tally) tallies;
    uint32_t instructions;
    bool in_kernel, has_called;
};

void fusion_begin(struct fusion *fusion, bool in_kernel);
void fusion_free(struct fusion *fusion);

/* These four are called in this order. */
void fusion_note(struct fusion *fusion, struct lexer *lexer, const struct instruction *instruction,
                 uint32_t point);
void fusion_trace(struct fusion *fusion, struct lexer *lexer, uint32_t points);
void fusion_add_loop(struct fusion *fusion, uint32_t head, uint32_t back_edge);
void fusion_end(struct fusion *fusion);

bool fusion_spans(const struct fusion *fusion, uint32_t point);

#endif
