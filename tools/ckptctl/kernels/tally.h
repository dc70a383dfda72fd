/* How many kernels are opaque for each reason. */
#ifndef CKPTCTL_KERNELS_TALLY_H
#define CKPTCTL_KERNELS_TALLY_H

#include <stddef.h>
#include <stdint.h>

struct tally {
    struct tally_row {
        char *reason;
        uint64_t count;
    } * rows; /* the commonest first */
    size_t row_count, capacity;
};

/* Leaves out the detail in parentheses, which would make every reason unique. */
int tally_add(struct tally *tally, const char *reason);
void tally_free(struct tally *tally);

/* Writes the commonest reasons to standard output, and counts the others together. */
void tally_print(const struct tally *tally);

#endif
