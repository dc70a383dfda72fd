/* Putting a plan together on the host. Zeroed, a builder is empty. */
#ifndef PKERNEL_PLAN_BUILDER_H
#define PKERNEL_PLAN_BUILDER_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/uio.h>

#include "pkernel/plan.h"

#define LANDINGS_MAX 32

/* A shape at its addresses. */
struct layout {
    struct shape shape;
    uint64_t bytes;
    uint64_t span; /* how far it reaches beyond each base */
    uint64_t *bases;
    size_t base_count;
    int32_t *block_table;
    size_t block_count;
};

struct plan_builder {
    struct plan head;
    struct job *jobs;
    size_t job_capacity;
    char *data;
    size_t data_bytes, data_capacity;
    size_t scratch_bytes;

    uint64_t certain_bytes;  /* payload that the jobs must be granted, lists included */
    uint64_t likely_bytes;   /* that they may well need besides */
    uint64_t possible_bytes; /* and that they may need at most */
    uint64_t scanned_bytes;  /* that their scans are sure to read */
    bool scans, scans_any_shape, selects;

    /* The payload's place as the host sees it. A count beyond the array: in too many pieces. */
    struct iovec landings[LANDINGS_MAX];
    size_t landing_count;
};

void plan_reset(struct plan_builder *builder);
void plan_free(struct plan_builder *builder);

/* Each of these adds one job, whose number is then head.job_count - 1. */
int plan_add_runs(struct plan_builder *builder, const struct layout *layout, uint32_t handler);
int plan_add_index(struct plan_builder *builder, const struct layout *layout, uint32_t handler,
                   uint64_t index, uint32_t count, uint32_t width);
int plan_add_scan(struct plan_builder *builder, const struct layout *layout, uint32_t handler,
                  enum job_kind kind, const struct scan_state *state, uint64_t resend_after);

/* Adds to the last job, which is of runs. The run lies at the old head.payload_bytes. */
int plan_add_run(struct plan_builder *builder, uint64_t offset, uint64_t length);

/* Has the device set the cards of head.cards under these addresses. Comes before any job. */
int plan_add_written(struct plan_builder *builder, uint64_t start, uint64_t end);

/* Makes room for the addresses of the payload's segments, for the caller to fill in. */
int plan_add_segments(struct plan_builder *builder, size_t count, uint64_t **addresses);

/* Adds the next piece of the payload's place, which must lie within one registration. */
void plan_add_landing(struct plan_builder *builder, void *host, size_t bytes, bool may_join);

/* The size of the finished plan, without its scratch. */
size_t plan_bytes(const struct plan_builder *builder);
void plan_write(const struct plan_builder *builder, struct plan *plan);

#endif
