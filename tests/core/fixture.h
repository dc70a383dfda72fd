/* Short ways to use the public API in a test. */
#ifndef TESTS_CORE_FIXTURE_H
#define TESTS_CORE_FIXTURE_H

#include <concordia.h>
#include <stdbool.h>
#include <stdio.h>

#include "base/util.h"
#include "tests/support/support.h"

#define IDENTITY "test model"

void expect_status(int status, int wanted, const char *words, const char *call, int line);

#define OK(call) expect_status(call, CONCORDIA_OK, "", #call, __LINE__)

/* The call fails with this status, and its message has these words. */
#define FAILS(call, status, words) expect_status(call, status, words, #call, __LINE__)

struct concordia_options store_options(const char *name, uint64_t capacity, uint64_t flags);
concordia_store *open_store(const char *name, uint64_t capacity);
concordia_store *open_reader(const char *name);

/* `count` contiguous entries. `base` must outlive the view. */
struct concordia_view flat_view(enum concordia_memory memory, const concordia_address *base,
                                uint64_t entry_bytes, uint64_t count);

int try_region(concordia_store *store, const char *name, struct concordia_view view,
               enum concordia_tracker tracker, uint32_t granule, concordia_region **region);
concordia_region *open_region(concordia_store *store, const char *name, struct concordia_view view,
                              enum concordia_tracker tracker, uint32_t granule);

/* Commits, waits, and returns the first failure of the two. */
int commit_and_wait(concordia_store *store, uint64_t step, concordia_stream stream);

uint64_t counter(concordia_store *store, const char *name);
struct concordia_point sealed(concordia_store *store);

/* The object holds exactly these bytes. */
void expect_object(concordia_store *store, const char *name, const void *bytes, size_t length);

void fill_random(void *bytes, size_t length, uint64_t *seed);

/* Waits for a child, and returns its exit status, or minus the signal that ended it. */
int reap(int pid);

#endif
