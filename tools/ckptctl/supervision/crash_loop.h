/* Telling when the state in a store is what makes a program fail, and starting without it. */
#ifndef CKPTCTL_CRASH_LOOP_H
#define CKPTCTL_CRASH_LOOP_H

#include "tools/ckptctl/supervision/watch.h"

/* Zeroed, there has been no failure. */
struct crash_loop {
    uint64_t epoch, failures;
};

/* For each life that has failed by itself. After the third at one epoch, the next starts cold,
 * which this then says by returning true. */
bool crash_loop_count(struct crash_loop *loop, const struct watch *watch, const char *program);

#endif
