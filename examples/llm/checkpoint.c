#include "checkpoint.h"

#include <unistd.h>

#include "messages.h"

#define DECLARE(c, name, tracker, memory, ...)                                                \
    concordia_region_open((c)->store, #name,                                                  \
                          CONCORDIA_ROWS(CONCORDIA_MEMORY_##memory, __VA_ARGS__), tracker, 0, \
                          &(c)->name)

static void give_up(struct checkpoint *c)
{
    if (c->in_group)
        die("a rank cannot run without its checkpoints: %s", concordia_error());
    say("running on without checkpoints: %s", concordia_error());
    concordia_close(c->store);
    c->store = NULL;
}

uint64_t checkpoint_resume(struct checkpoint *c, const char *identity, const struct model *m,
                           struct scheduler *s)
{
    c->in_group = m->share->ranks > 1;
    struct concordia_group group = {sizeof group, .rank = m->share->rank, .size = m->share->ranks};
    struct concordia_options options = {sizeof options, .identity = identity,
                                        .group = c->in_group ? &group : NULL};
    struct concordia_point point = {0};
    concordia_address lengths = (uintptr_t)s->lengths, tables = (uintptr_t)s->tables;
    size_t requests = s->request_count, slots = (size_t)s->block_count * BLOCK_SLOTS;
    const enum concordia_tracker marked = CONCORDIA_TRACK_DECLARED;
    c->stream = m->gpu->stream;
    if (concordia_open(&options, &c->store) ||
        DECLARE(c, kv, c->traces_kv ? CONCORDIA_TRACK_TRACED : marked, DEVICE, m->kv,
                2 * m->share->layers, config_kv_row_bytes(s->config), slots) ||
        DECLARE(c, generated, marked, DEVICE, &m->generated, 1, sizeof(int),
                requests * s->token_limit) ||
        DECLARE(c, lengths, marked, HOST, &lengths, 1, sizeof(int), requests) ||
        DECLARE(c, tables, marked, HOST, &tables, 1, sizeof(int), requests * s->table_size) ||
        concordia_restore(c->store, c->stream, &point) ||
        (c->in_group && concordia_counter(c->store, "history", &c->history)))
        give_up(c);
    return point.step;
}

void checkpoint_commit(struct checkpoint *c, uint64_t step, const struct scheduler *s,
                       const struct batch *batch)
{
    if (!c->store)
        return;
    int failed = 0;
    for (const struct row *row = batch->rows; row < batch->rows + batch->row_count; row++) {
        if (!c->traces_kv)
            failed |= concordia_mark(c->kv, row->slot, 1);
        failed |= concordia_mark(c->lengths, row->request, 1);
        if (scheduler_opened_block(s, row) >= 0)
            failed |= concordia_mark(c->tables, scheduler_opened_block(s, row), 1);
    }
    for (int i = 0; i < batch->sample_count; i++)
        failed |= concordia_mark(c->generated, batch->samples[i].entry, 1);
    if (failed || concordia_commit(c->store, step, &c->stream, 1, &c->ticket))
        give_up(c);
}

bool checkpoint_confirm(struct checkpoint *c)
{
    if (!c->store || !c->ticket || !concordia_wait(c->store, c->ticket, CONCORDIA_FOREVER))
        return true;
    if (concordia_acknowledge(c->store, NULL))
        give_up(c);
    return !c->store;
}

void checkpoint_wait(struct checkpoint *c, uint64_t step)
{
    if (!checkpoint_confirm(c) && (concordia_commit(c->store, step, &c->stream, 1, &c->ticket) ||
                                   concordia_wait(c->store, c->ticket, CONCORDIA_FOREVER)))
        give_up(c);

    /* A failure takes all ranks back to the newest step that every one of them has sealed. */
    for (struct concordia_point cut; c->in_group; usleep(50)) {
        if (concordia_cut(c->store, &cut))
            give_up(c);
        if (cut.step >= step)
            break;
    }
}
