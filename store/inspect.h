/* Looking at a store from outside: no lock, no CUDA, and safe beside its writer. */
#ifndef STORE_INSPECT_H
#define STORE_INSPECT_H

#include <concordia.h>
#include <stdbool.h>

#include "store/counters.h"
#include "store/medium/medium.h"
#include "store/pause.h"
#include "store/run_note.h"

struct records;
struct seal;

struct store_activity {
    uint64_t capacity;
    struct medium_traits medium;
    uint64_t generation; /* writers that have opened the store; the counters are the last one's */
    bool writer_alive;
    int writer_pid; /* the last writer's */
    enum pause_state pause;
    bool is_automatic;
    struct run_note note;
    char opaque_reason[OPAQUE_REASON_BYTES];
    uint64_t counters[COUNTER_COUNT];
};

struct store_summary {
    char identity[CONCORDIA_IDENTITY_MAX + 1];
    uint32_t format_version;
    uint64_t used_bytes, live_bytes, cache_bytes, object_count, object_limit;
    struct concordia_point sealed;
    uint64_t sealed_wall_ns, oldest_epoch;
    struct store_activity activity;
};

/* Reads the header alone, so it is cheap enough to poll. CONCORDIA_NOT_FOUND: no store yet. */
int store_peek(const char *path, struct store_activity *activity);

/* Also reads and checks the journal. */
int store_inspect(const char *path, struct store_summary *summary);

/* The same for a store that is open for reading. */
int store_summarise(struct store *store, struct store_summary *summary);

/* Visits a reader's retained epochs in order. `changes` is NULL if only their effect is left. */
typedef int store_visitor(void *context, const struct seal *seal, const struct records *changes);
int store_walk(struct store *store, store_visitor *visit, void *context);

/* Of the stores that the preload library keeps for programs that do not call the API. */
#define AUTOMATIC_IDENTITY "automatic: the device allocations of an unmodified program"
bool store_is_automatic(const char *path);

/* This user's private folder for stores, which is made if need be. */
#define DEFAULT_FOLDER_BYTES 64
int store_default_folder(char folder[static DEFAULT_FOLDER_BYTES]);

/* This user's store for a command (NULL: our own) run from this folder. The caller frees `path`. */
int store_default_path(char *const argv[], char **path);

#define STORE_DEFAULT_ROOT "/dev/shm"
#define STORE_DEFAULT_CAPACITY (UINT64_C(1) << 30) /* or half the free room, if that is less */

#endif
