#include "store/inspect.h"

#include <string.h>

#include "store/header.h"
#include "store/medium/lock.h"
#include "store/store.h"

static int read_activity(struct medium *medium, const struct superblock *superblock,
                         struct store_activity *activity)
{
    /* The signature first: a writer resets the counters before it signs them. */
    struct activity signature, page;
    uint64_t offset = offsetof(struct header, activity);
    int status = medium_read(medium, offset, &signature, offsetof(struct activity, pause_answer));
    activity->writer_alive = medium_has_writer(medium);
    if (!status)
        status = medium_read(medium, offset, &page, sizeof page);
    if (!status)
        status = run_note_read(medium, &activity->note);
    if (status)
        return status;
    activity->capacity = superblock->capacity;
    activity->is_automatic = strcmp(superblock->identity, AUTOMATIC_IDENTITY) == 0;
    activity->medium = medium->traits;
    activity->generation = signature.generation;
    activity->writer_pid = (int)signature.pid;
    activity->pause = activity->writer_alive ? pause_state_in(page.pause_answer) : PAUSE_DEAF;
    memcpy(activity->opaque_reason, page.opaque_reason, OPAQUE_REASON_BYTES - 1);
    activity->opaque_reason[OPAQUE_REASON_BYTES - 1] = '\0';
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        activity->counters[i] = page.counters[i];
    return CONCORDIA_OK;
}

int store_peek(const char *path, struct store_activity *activity)
{
    struct medium medium;
    struct superblock superblock;
    int status = header_peek(path, MEDIUM_READ, &medium, &superblock);
    if (!status)
        status = read_activity(&medium, &superblock, activity);
    medium_close(&medium, false);
    return status;
}

int store_summarise(struct store *store, struct store_summary *summary)
{
    const struct catalog *catalog = &store->catalog;
    *summary = (struct store_summary){.format_version = store->superblock.version,
                                      .used_bytes = store_used_bytes(store),
                                      .live_bytes = catalog->usage.live_bytes,
                                      .cache_bytes = catalog->cache_bytes,
                                      .object_count = catalog->objects.count,
                                      .object_limit = store_object_limit(store),
                                      .sealed = store_sealed(store),
                                      .sealed_wall_ns = catalog->sealed.wall_ns,
                                      .oldest_epoch = store->oldest_epoch};
    memcpy(summary->identity, store->superblock.identity, sizeof summary->identity);
    return read_activity(&store->medium, &store->superblock, &summary->activity);
}

int store_inspect(const char *path, struct store_summary *summary)
{
    struct store *store;
    int status = store_open(&(struct store_request){path, .mode = STORE_READ}, &store);
    if (status)
        return status;
    status = store_summarise(store, summary);
    store_close(store, true);
    return status;
}

int store_walk(struct store *store, store_visitor *visit, void *context)
{
    struct journal_reader reader;
    reader_begin(&reader, &store->medium, &store->superblock, &store->anchor);
    uint64_t newest = store->catalog.sealed.sequence;
    int status = CONCORDIA_OK;
    for (uint64_t last_epoch = 0; !status && reader.seal.sequence < newest && reader_next(&reader);
         last_epoch = reader.seal.epoch)
        if (reader.seal.epoch > last_epoch && reader.seal.epoch >= store->oldest_epoch)
            status = visit(context, &reader.seal,
                           reader.seal.sequence == store->base_sequence ? NULL : &reader.group);
    if (!status)
        status = reader_check(&reader, newest);
    if (status == CONCORDIA_DAMAGED && store_check_expiry(store, newest, true) == CONCORDIA_EXPIRED)
        status = CONCORDIA_EXPIRED;
    reader_free(&reader);
    return status;
}

bool store_is_automatic(const char *path)
{
    struct store_activity activity;
    return store_peek(path, &activity) == CONCORDIA_OK && activity.is_automatic;
}
