/*
 * Concordia keeps the state of a running model in a log, so that a new process can carry on from
 * the last step. docs/api.md is the manual.
 *
 * A store holds objects: named, sparse byte arrays. Changes to them become visible together, as one
 * epoch, when a commit is sealed. A region binds an object to live memory, so that every commit
 * logs what changed there:
 *
 *     open, region_open..., restore, then for each step: mark..., commit, wait
 *
 * Every function that returns int returns a concordia_status, and concordia_error() then says what
 * went wrong. CONCORDIA_INVALID changes nothing. Any thread may use a handle, but not across fork;
 * all threads add to the same next epoch, and an acknowledgement by one speaks for all.
 *
 * Later releases only add: functions, flags, statuses, and fields at the end of a struct that
 * starts with struct_size. Zero such a struct, and set that field to its sizeof. A release refuses
 * a flag that it does not know, and a field that it does not know unless that is zero.
 */
#ifndef CONCORDIA_H
#define CONCORDIA_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum concordia_status {
    CONCORDIA_OK = 0,
    CONCORDIA_SYSTEM = 1,       /* the operating system refused: memory, permissions, I/O */
    CONCORDIA_INVALID = 2,      /* a bad argument or setting, or a call out of order */
    CONCORDIA_NOT_FOUND = 3,    /* no such store, object or counter */
    CONCORDIA_IDENTITY = 4,     /* the store belongs to another identity */
    CONCORDIA_DAMAGED = 5,      /* sealed bytes fail their checksum */
    CONCORDIA_LOCKED = 6,       /* the store has another writer */
    CONCORDIA_FULL = 7,         /* the store has no room for the epoch */
    CONCORDIA_VOID = 8,         /* an epoch was not sealed; see concordia_acknowledge */
    CONCORDIA_TIMEOUT = 9,      /* not finished yet */
    CONCORDIA_BUSY = 10,        /* too much is in flight */
    CONCORDIA_DEVICE = 11,      /* the driver failed or the GPU faulted */
    CONCORDIA_UNSUPPORTED = 12, /* no driver, no NVRTC, or a later release's store or field */
    CONCORDIA_EXPIRED = 13      /* the writer has reused the room of the epoch being read */
};

#define CONCORDIA_FOREVER (-1) /* as a timeout */
#define CONCORDIA_NAME_MAX 255
#define CONCORDIA_IDENTITY_MAX 2047

/* The library's version, as "major.minor.patch". */
const char *concordia_version(void);

/* Describes this thread's last failure. The text lasts until its next call into the library. */
const char *concordia_error(void);

/* ---- Stores ---- */

typedef struct concordia_store concordia_store;

enum concordia_open_flags {
    CONCORDIA_OPEN_READ_ONLY = 1, /* see the store as it is now, beside its writer if it has one */
    CONCORDIA_OPEN_FRESH = 2      /* replace the store at this path, whatever its identity */
};

/*
 * A model that is split over several processes has one store for each rank, in the folder that
 * `path` names. Opening them is collective, and takes all back to their cut: the newest step that
 * every rank sealed. All ranks commit the same steps, each higher than the last. A rank whose
 * opening or restore fails must not run on, since the others may have resumed.
 */
struct concordia_group {
    size_t struct_size;
    uint32_t rank, size; /* a size of 0: both from the variables of torchrun, Open MPI or Slurm */
    uint64_t timeout_ms; /* for ranks to arrive, if `gather` is NULL; 0: $CONCORDIA_GROUP_MS */

    /*
     * The engine's own all-gather, which fills `all` with every rank's `bytes`, in order of rank,
     * and returns 0. NULL: the ranks meet in the folder, which they must all see.
     */
    int (*gather)(void *context, const void *mine, void *all, size_t bytes);
    void *context;
};

struct concordia_options {
    size_t struct_size;
    const char *path;     /* NULL: $CONCORDIA_STORE, or else a path for this user and command */
    const char *identity; /* text naming all that gives the bytes meaning; a reader may pass NULL */
    uint64_t capacity;    /* bytes of a new store; 0: $CONCORDIA_SIZE, or else up to 1 GiB */
    uint64_t flags;
    uint64_t epoch; /* for a reader: an earlier one, if it is still retained; 0: the newest */
    uint64_t keep;  /* for a writer: as by concordia_keep from the start, as far back as it has */
    const struct concordia_group *group; /* for a writer that is one rank of several; or NULL */
};

/* A sealed epoch. All zero in a store that has none. */
struct concordia_point {
    uint64_t epoch;   /* counts sealed commits from 1 */
    uint64_t step;    /* as given to concordia_commit */
    uint64_t history; /* changes when the store is rolled back, or its group starts again */
};

/* Opens a store. A writer creates it if need be, and excludes other writers. */
int concordia_open(const struct concordia_options *options, concordia_store **store);

/*
 * Waits for the commits in flight, then frees the handle and its regions. Reports a void epoch that
 * was never acknowledged. Call it before destroying the CUDA context. NULL is ignored.
 */
int concordia_close(concordia_store *store);

/* The newest epoch sealed so far. */
int concordia_sealed(concordia_store *store, struct concordia_point *point);

/*
 * The newest epoch that no failure can take back: in a group, this rank's at the newest step that
 * all have sealed. With a `gather` this is collective, and no later epoch's room is reclaimed until
 * the next call. Without, it waits for nobody.
 */
int concordia_cut(concordia_store *store, struct concordia_point *point);

/* Reads one of this handle's counters, which docs/operations.md lists. */
int concordia_counter(concordia_store *store, const char *name, uint64_t *value);

/* ---- Views: where an object's bytes lie in live memory ---- */

typedef unsigned long long concordia_address; /* a CUdeviceptr, or a host pointer as an integer */
typedef struct CUstream_st *concordia_stream; /* a CUstream or cudaStream_t */

enum concordia_memory {
    CONCORDIA_MEMORY_HOST = 1,
    CONCORDIA_MEMORY_DEVICE = 2 /* of the current context; a store serves one context */
};

#define CONCORDIA_VIEW_DIMS 3

/*
 * A view is a sequence of entries, usually one per token. The object holds them back to back,
 * however they are scattered in memory:
 *
 *     for e < entry_count, for each base, for i < dims[0].count, j < dims[1].count, k < ...:
 *         row_bytes bytes at base + place(e) + i * dims[0].stride + j * dims[1].stride + ...
 *
 *     place(e) = e * entry_stride                               if block_entries is 0
 *              = block(e / block_entries) * block_stride + e % block_entries * entry_stride
 *     block(b) = blocks ? blocks[b] : b
 *
 * Strides are in bytes. The arrays are in host memory, and are copied by the call that takes them.
 */
struct concordia_view {
    size_t struct_size;
    uint32_t memory; /* enum concordia_memory */
    uint32_t base_count;
    const concordia_address *bases; /* say, the K and V tensors of each layer */
    uint64_t row_bytes;
    uint64_t entry_count;
    uint64_t entry_stride; /* 0: row_bytes */
    struct {
        uint64_t count; /* 0: unused */
        uint64_t stride;
    } dims[CONCORDIA_VIEW_DIMS];
    uint64_t block_entries;
    uint64_t block_stride;
    const int32_t *blocks; /* a block table, or NULL */
};

/* In C, the commonest view: `count` entries, each one row of `bytes` in every base. */
#define CONCORDIA_ROWS(where, base_array, base_array_length, bytes, count)  \
    (&(struct concordia_view){.struct_size = sizeof(struct concordia_view), \
                              .memory = (where),                            \
                              .base_count = (base_array_length),            \
                              .bases = (base_array),                        \
                              .row_bytes = (bytes),                         \
                              .entry_count = (count)})

/* ---- Regions: objects that follow memory ---- */

typedef struct concordia_region concordia_region;

enum concordia_tracker {
    CONCORDIA_TRACK_DECLARED = 1,  /* logs the entries that you mark */
    CONCORDIA_TRACK_HASHED = 2,    /* finds changed granules by a keyed hash of each */
    CONCORDIA_TRACK_SHADOW = 3,    /* finds them by comparing with a copy */
    CONCORDIA_TRACK_IMMUTABLE = 4, /* logs everything once */
    CONCORDIA_TRACK_TRACED = 5 /* as hashed, but reads only where the preload library saw writes */
};

/*
 * Declares a region. Call concordia_restore before the next commit. `granule` is for hashed, shadow
 * and traced regions: a power of two from 256 to 65536, or 0 to have one picked. `region` may be
 * NULL.
 */
int concordia_region_open(concordia_store *store, const char *name,
                          const struct concordia_view *view, enum concordia_tracker tracker,
                          uint32_t granule, concordia_region **region);

/*
 * Waits for the commits in flight and frees the region; the object stays. NULL is ignored.
 * CONCORDIA_VOID: the region had changes that are now lost, which fails the next epoch.
 * Acknowledge, then write or drop the object.
 */
int concordia_region_close(concordia_region *region);

/*
 * Fills every region declared since the last restore from the newest sealed epoch, which it reports
 * in `point` unless that is NULL. Memory for which nothing was logged is left alone. Device writes
 * follow the work in `stream`, and are complete on return. After a failure the regions' memory is
 * unspecified, and they cannot be committed.
 */
int concordia_restore(concordia_store *store, concordia_stream stream,
                      struct concordia_point *point);

/* Names entries of a declared region for the next commit to log. */
int concordia_mark(concordia_region *region, uint64_t first_entry, uint64_t count);

/*
 * The same for a device region, from a device array of `count` signed integers, each of `width` (4
 * or 8) bytes. It is read at the commit's place in stream order. Negative elements are padding.
 */
int concordia_mark_device(concordia_region *region, concordia_address entries, uint64_t count,
                          uint32_t width);

/* ---- Explicit changes, to objects that are not regions ---- */

#define CONCORDIA_APPEND UINT64_MAX /* as an offset: the end, counting changes not yet sealed */

/*
 * These join the next commit, in order. Writing creates the object. Host memory is copied before
 * the call returns; device memory is read at the commit's place in stream order.
 */
int concordia_write(concordia_store *store, const char *name, uint64_t offset, const void *bytes,
                    size_t length);
int concordia_write_view(concordia_store *store, const char *name, uint64_t offset,
                         const struct concordia_view *view);
int concordia_truncate(concordia_store *store, const char *name, uint64_t size);
int concordia_drop(concordia_store *store, const char *name);

/*
 * Makes an object a cache object, or takes it back, with the next commit. When room runs out, cache
 * objects are dropped whole, least recently read or marked first. One cannot be changed, only
 * dropped. Taking it back waits for the commits in flight; unless that finds it gone, it stays.
 */
int concordia_set_cache(concordia_store *store, const char *name, int evictable);

/*
 * These wait for the commits in flight and see the newest sealed epoch. Holes read as zeros; to
 * read past the end is an error. A device view is written as by concordia_restore.
 * After a failure the memory is unspecified.
 */
int concordia_read(concordia_store *store, const char *name, uint64_t offset, void *bytes,
                   size_t length);
int concordia_read_view(concordia_store *store, const char *name, uint64_t offset,
                        const struct concordia_view *view, concordia_stream stream);
int concordia_size(concordia_store *store, const char *name, uint64_t *size);

/* Visits the objects in byte order of their names, until `visit` returns non-zero. */
int concordia_list(concordia_store *store,
                   int (*visit)(void *context, const char *name, uint64_t size), void *context);

/* ---- Commits ---- */

typedef uint64_t concordia_ticket;

/*
 * Starts an epoch without waiting for the GPU. `step` never decreases. `streams` lists every stream
 * that writes the memory concerned (none: the legacy stream): the epoch holds their earlier work
 * and none of their later work. `ticket` may be NULL.
 */
int concordia_commit(concordia_store *store, uint64_t step, const concordia_stream *streams,
                     size_t stream_count, concordia_ticket *ticket);

/*
 * CONCORDIA_OK: the epoch is sealed. CONCORDIA_VOID: it never will be. CONCORDIA_SYSTEM: the disk
 * has failed, and only opening the store again will tell.
 */
int concordia_wait(concordia_store *store, concordia_ticket ticket, int timeout_ms);

/*
 * Once an epoch is void or refused, so is every later one until this call, which otherwise does
 * nothing. It discards the explicit changes made since the epoch it reports in `point` (which may
 * be NULL): make them again. Open regions need nothing; what changed in them is still pending.
 */
int concordia_acknowledge(concordia_store *store, struct concordia_point *point);

/* ---- Room. A background thread reclaims it, and needs neither of these. ---- */

/*
 * Keeps `epoch` and all later ones readable, even if commits must be refused for it, until the next
 * call or the handle's closing. 0 lets them go.
 */
int concordia_keep(concordia_store *store, uint64_t epoch);

enum concordia_compact_flags {
    CONCORDIA_COMPACT_ERASE = 1 /* also zero every byte that was dropped, cut off or overwritten */
};

/* Gives up the earlier epochs, and reclaims their room now. Other threads may go on committing. */
int concordia_compact(concordia_store *store, uint64_t flags);

/* ---- Compute operators: your own code in the persistent kernel ---- */

typedef struct concordia_executor concordia_executor;

#define CONCORDIA_ARGUMENT_MAX 48

/* The executor of the current CUDA context. Closing waits for its tasks; NULL is ignored. */
int concordia_executor_open(concordia_executor **executor);
void concordia_executor_close(concordia_executor *executor);

/*
 * Compiles CUDA C `source`, which defines `__device__ void NAME(const void *arguments)`, and swaps
 * it in. Every thread of the executor's block calls it. Defining a name again keeps its slot.
 */
int concordia_operator_define(concordia_executor *executor, const char *name, const char *source,
                              uint32_t *slot);

/* Queues one call. Tasks run one at a time, in order, and are not ordered with any stream. */
int concordia_task_submit(concordia_executor *executor, uint32_t slot, const void *arguments,
                          size_t length, uint64_t *task);
int concordia_task_wait(concordia_executor *executor, uint64_t task, int timeout_ms);

#ifdef __cplusplus
}
#endif

#endif
