#include "checkpoint.h"

#include "util.h"

#define ATTEMPTS 3 /* at sealing one step */

/* Takes a call's status, and tells whether the engine is still protected. */
static bool ok(struct checkpoint *c, int status)
{
    if (c->active && status != CONCORDIA_OK)
        say("running on without checkpoints: %s", concordia_error());
    return c->active &= status == CONCORDIA_OK;
}

/* A region of `entries` entries, each a row of `row_bytes` in every one of the bases. */
static concordia_region *declare(struct checkpoint *c, const char *name, uint32_t memory,
                                 const concordia_address *bases, int base_count, size_t row_bytes,
                                 int entries)
{
    struct concordia_view view = {.struct_size = sizeof view,
                                  .memory = memory,
                                  .bases = bases,
                                  .base_count = base_count,
                                  .row_bytes = row_bytes,
                                  .entry_count = entries};
    struct concordia_region_options options = {.struct_size = sizeof options,
                                               .name = name,
                                               .view = &view,
                                               .tracker = CONCORDIA_TRACK_DECLARED};
    concordia_region *region = NULL;
    if (c->active)
        ok(c, concordia_region_open(c->store, &options, &region));
    return region;
}

uint64_t checkpoint_resume(struct checkpoint *c, const char *identity, const struct model *model,
                           struct scheduler *s)
{
    *c = (struct checkpoint){.stream = model->gpu->stream, .active = true};
    struct concordia_options options = {.struct_size = sizeof options, .identity = identity};
    ok(c, concordia_open(&options, &c->store));

    concordia_address lengths = (uintptr_t)s->lengths, tables = (uintptr_t)s->tables;
    c->kv = declare(c, "kv", CONCORDIA_MEMORY_DEVICE, model->kv, 2 * s->config->layers,
                    config_kv_row_bytes(s->config), s->block_count * BLOCK_SLOTS);
    c->generated = declare(c, "generated", CONCORDIA_MEMORY_DEVICE, &model->generated, 1,
                           sizeof(int), s->request_count * s->token_limit);
    c->lengths =
        declare(c, "lengths", CONCORDIA_MEMORY_HOST, &lengths, 1, sizeof(int), s->request_count);
    c->tables = declare(c, "tables", CONCORDIA_MEMORY_HOST, &tables, 1, sizeof(int),
                        s->request_count * s->table_size);

    struct concordia_point point;
    return c->active && ok(c, concordia_restore(c->store, c->stream, &point)) ? point.step : 0;
}

void checkpoint_commit(struct checkpoint *c, uint64_t step, const struct scheduler *scheduler,
                       const struct batch *batch)
{
    for (const struct row *row = batch->rows; c->active && row < batch->rows + batch->row_count;
         row++) {
        ok(c, concordia_mark(c->kv, row->slot, 1));
        ok(c, concordia_mark(c->lengths, row->request, 1));
        if (scheduler_opened_block(scheduler, row) >= 0)
            ok(c, concordia_mark(c->tables, scheduler_opened_block(scheduler, row), 1));
    }
    for (int i = 0; c->active && i < batch->sample_count; i++)
        ok(c, concordia_mark(c->generated, batch->samples[i].entry, 1));
    if (c->active)
        ok(c, concordia_commit(c->store, step, &c->stream, 1, &c->ticket));
}

void checkpoint_wait(struct checkpoint *c, uint64_t step)
{
    for (int attempt = 1; c->active; attempt++) {
        int status = concordia_wait(c->store, c->ticket, CONCORDIA_FOREVER);
        if (status != CONCORDIA_VOID || attempt == ATTEMPTS) {
            ok(c, status);
            return;
        }
        /* What was marked is still pending, so another commit covers it. */
        if (ok(c, concordia_acknowledge(c->store, NULL)))
            ok(c, concordia_commit(c->store, step, &c->stream, 1, &c->ticket));
    }
}

void checkpoint_close(struct checkpoint *c)
{
    ok(c, concordia_close(c->store));
}
