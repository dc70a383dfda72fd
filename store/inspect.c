#include "store/inspect.h"

#include <string.h>

#include "store/header.h"
#include "store/store.h"

static void read_activity(const struct medium *medium, struct store_activity *activity)
{
    struct activity *shared = &header_of(medium)->activity;
    activity->generation = shared->generation;
    activity->writer_alive = medium_has_writer(medium);
    activity->writer_pid = (int)shared->pid;
    activity->pause = activity->writer_alive ? pause_state_in(shared->pause_answer) : PAUSE_DEAF;
    memcpy(activity->opaque_reason, shared->opaque_reason, OPAQUE_REASON_BYTES - 1);
    activity->opaque_reason[OPAQUE_REASON_BYTES - 1] = '\0';
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        activity->counters[i] = shared->counters[i];
}

int store_peek(const char *path, struct store_activity *activity)
{
    struct medium medium;
    struct superblock superblock;
    int status = header_peek(path, &medium, &superblock);
    if (!status)
        read_activity(&medium, activity);
    medium_close(&medium);
    return status;
}

int store_inspect(const char *path, struct store_summary *summary)
{
    struct store *store;
    int status = store_open(path, NULL, 0, STORE_READ, &store);
    if (status)
        return status;
    *summary = (struct store_summary){.format_version = store->superblock.version,
                                      .in_memory = medium_is_memory(&store->medium),
                                      .capacity = store->superblock.capacity,
                                      .used_bytes = space_used_bytes(&store->space),
                                      .object_count = store->catalog.objects.count,
                                      .sealed = store_sealed(store),
                                      .sealed_wall_ns = store->catalog.sealed.wall_ns};
    memcpy(summary->identity, store->superblock.identity, sizeof summary->identity);
    for (const struct object *object = NULL; (object = catalog_next(&store->catalog, object));)
        summary->live_bytes += object_live_bytes(object);
    read_activity(&store->medium, &summary->activity);
    store_close(store, true);
    return CONCORDIA_OK;
}

bool store_is_automatic(const char *path)
{
    struct medium medium;
    struct superblock superblock;
    bool automatic = header_peek(path, &medium, &superblock) == CONCORDIA_OK &&
                     strcmp(superblock.identity, AUTOMATIC_IDENTITY) == 0;
    medium_close(&medium);
    return automatic;
}
