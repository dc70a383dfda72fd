/* Checking every retained byte of a store, and going back to the last epoch that is whole. */
#ifndef STORE_VERIFY_H
#define STORE_VERIFY_H

#include "store/store.h"

struct damage {
    char *name;
    struct extent extent;
    bool in_newest; /* rather than only in earlier epochs */
};

struct verification {
    uint64_t oldest_epoch;
    uint64_t promised_epoch; /* the newest that is known to have been sealed */
    struct seal newest;      /* the last that can be read */
    struct seal good;        /* the last whose bytes all verify; zero if there is none */
    uint64_t checked_bytes;

    char *journal_damage; /* what is wrong with it, or NULL */
    struct damage *damage;
    size_t damage_count, damage_capacity;
    bool spare_anchor_damaged; /* as a loss of power may leave it; any writer mends that */

    bool repaired;
    uint64_t history; /* after a repair */
};

/*
 * Damage is no failure: it is in the result, which is to be freed whatever the outcome. With
 * STORE_MAINTAIN the store is repaired if it can be. `report` may be NULL.
 */
int store_verify(const struct store_request *request, progress_report *report,
                 struct verification *result);
void verification_free(struct verification *result);

static inline bool verification_is_clean(const struct verification *result)
{
    return !result->journal_damage && result->damage_count == 0;
}

#endif
