/* Stores on each real medium, through the public API. */
#ifndef TESTS_STORE_MEDIA_H
#define TESTS_STORE_MEDIA_H

#include "api/handle.h"
#include "tests/core/fixture.h"

#define MEDIA 3 /* in the order of enum medium_kind */

/* Chooses the medium for this test. False, with a visible skip, if the machine lacks it. */
bool use_medium(enum medium_kind kind);
const char *medium_path(void);

concordia_store *open_writer(uint64_t capacity);
int try_reader(uint64_t epoch, concordia_store **reader);

static inline struct store *log_of(concordia_store *store)
{
    return store->checkpoint.store;
}

/* Writes and seals. After a refusal it acknowledges, and returns the status of that. */
int put(concordia_store *store, const char *name, uint64_t offset, const void *bytes,
        size_t length);

/* The same, trying again until the cleaner has made room. */
void put_patiently(concordia_store *store, const char *name, uint64_t offset, const void *bytes,
                   size_t length);

/* Runs the cleaner here, until it finds nothing to do. */
void finish_cleaning(concordia_store *store);

#endif
