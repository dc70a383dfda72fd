/*
 * A plan is the device's part of one commit or one restore batch. The host writes it in pinned
 * memory, the executor copies it to the device, and results come back in the host's copy.
 * Shared by host and device.
 *
 * A commit's payload holds, each 16-byte aligned: the runs, where the host placed them; the units
 * that each other job selected; and those jobs' lists of unit numbers, which the log does not keep.
 */
#ifndef PKERNEL_PLAN_H
#define PKERNEL_PLAN_H

#include "jit/shape.h"

#define WORD_BYTES 16   /* what a thread moves at once */
#define TILE_BYTES 2048 /* what a warp has in flight */
#define GRANULE_MIN 256
#define GRANULE_MAX 65536
#define BATCH_UNITS 8192 /* what the threads of a block select from at once */
#define NO_RESEND (~0ull)
#define ONE_SEGMENT 62 /* as a segment shift */

PORTABLE uint64_t whole_words(uint64_t bytes)
{
    return (bytes + WORD_BYTES - 1) / WORD_BYTES * WORD_BYTES;
}

enum job_kind {
    JOB_RUNS,   /* move the runs that the host lists */
    JOB_INDEX,  /* stage the units that a device array names */
    JOB_SCAN,   /* stage the units that differ from last time */
    JOB_WHOLE,  /* a scan that takes every unit for changed */
    JOB_TRACED, /* a scan of only the units under set cards */
    JOB_AUDIT,  /* a scan that lists the units, and stages none */
    JOB_PRIME   /* a scan that takes none, and only learns the contents */
};

struct plan_run {
    uint64_t offset; /* in the view */
    uint64_t position;
    uint64_t length;
    uint64_t first_tile;
};

struct address_range {
    uint64_t start, end;
};

/* A scanned region's memory on the device. */
struct scan_state {
    uint64_t contents; /* a 128-bit hash per unit, or the shadow copy */
    uint64_t found;    /* per unit, a u64: the last ticket that selected it */
    uint64_t bitmap;   /* the units selected now; all zero between commits */
    uint64_t batches;  /* per BATCH_UNITS, a u32 that is set if any is selected; likewise zero */
    uint64_t list;     /* the selected units, as u32 numbers */
};

struct job {
    struct shape shape;
    uint64_t bytes; /* of the view */
    uint64_t span;
    uint64_t base_count;
    uint32_t kind;    /* enum job_kind */
    uint32_t handler; /* see handlers_find_shape */

    /* Offsets into the plan's data. */
    uint32_t bases;
    uint32_t block_table;
    uint32_t runs;
    uint32_t run_count;

    uint64_t index; /* JOB_INDEX: the array */
    uint32_t index_count;
    uint32_t index_width;
    uint64_t index_list; /* offset into the plan's scratch */

    struct scan_state scan;
    uint64_t resend_after; /* units found by later tickets than this were never sealed */

    /* The host fills in `tiles` for JOB_RUNS; for the rest, selection fills in all four. */
    uint64_t tiles;
    uint64_t units;
    uint64_t position;
    uint64_t list_position;
};

enum plan_outcome {
    OUTCOME_STAGED,
    OUTCOME_NO_ROOM,  /* `total_bytes` exceeds `capacity` */
    OUTCOME_BAD_INDEX /* a device array names a unit beyond its view */
};

/* Followed by the jobs, then the data; on the device also by the scratch. */
struct plan {
    uint64_t ticket;
    uint64_t hash_key; /* GRANULE_MAX random bytes on the device */
    uint64_t staging;  /* device memory: the resident executor's stopover, or a restore's source */
    uint64_t stall_ns; /* a drill's hung executor */
    uint32_t job_count;
    uint32_t data;
    uint32_t scratch;
    uint32_t warp_sums[8]; /* selection's, which spares it shared memory */

    /* For traced regions: the card table or 0, and an offset into the data, of address ranges. */
    uint64_t cards;
    uint32_t written;
    uint32_t written_count;

    /* Where the payload goes: `segments` is an offset into the data, of u64 addresses. */
    uint32_t segments;
    uint32_t segment_shift;
    uint64_t skew;
    uint64_t capacity;

    /* The host sets both sizes to the bytes of the runs, and selection adds to them. */
    uint64_t payload_bytes;
    uint64_t total_bytes; /* with the lists */
    uint32_t outcome;
    SHARED(uint32_t) finished; /* by an inline launch; for the resident one, see the ring's head */
};

PORTABLE struct job *plan_jobs(const struct plan *plan)
{
    return (struct job *)(plan + 1);
}

PORTABLE char *plan_data(const struct plan *plan, uint32_t offset)
{
    return (char *)plan + plan->data + offset;
}

/* The arguments of a built-in task, and of the inline kernel. */
struct plan_call {
    uint64_t host_plan;
    uint64_t device_plan;
    uint64_t blocks_done; /* a u32 on the device, which is zero between launches */
    uint32_t plan_bytes;
    uint32_t gate;
};

/* What one launch of the inline kernel does, in this order. */
enum inline_step {
    STEP_FETCH = 1,
    STEP_SCAN = 2,
    STEP_SELECT = 4, /* by the last block to get there; so it ends a launch */
    STEP_STAGE = 8,
    STEP_STAGE_ASIDE = 16, /* into staging, for the copy engine to take to the log */
    STEP_APPLY = 32,
    STEP_FINISH = 64,
    STEP_FAULT = 128 /* a drill's device error */
};

#endif
