/* Where an object may differ between two states of a store. Too much is allowed; too little is not.
 */
#ifndef STORE_FOLLOW_DIFFERENCE_H
#define STORE_FOLLOW_DIFFERENCE_H

#include "store/catalog.h"

struct change_listener {
    void *context;
    /* Its own handle for an object, or NULL if that is of no interest. */
    void *(*find)(void *context, const char *name);
    /* These bytes may have been written, or become a hole. */
    int (*changed)(void *object, uint64_t start, uint64_t end);
};

/* An amendment's writes only move bytes, but its drops are real. */
int difference_of_group(const struct records *group, bool is_amendment,
                        const struct change_listener *listener);

int difference_of_catalogs(const struct catalog *before, const struct catalog *after,
                           const struct change_listener *listener);

#endif
