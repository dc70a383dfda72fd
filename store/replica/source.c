#include "store/replica/source.h"

#include <errno.h>
#include <sys/file.h>

#include "base/error.h"
#include "store/header.h"
#include "store/inspect.h"
#include "store/replica/index.h"

int source_open(struct source *source, const char *path)
{
    memset(source, 0, sizeof *source);
    struct store *store = source->fetcher.store = &source->store;
    int status = header_peek(path, MEDIUM_READ, &store->medium, &store->superblock);
    if (status)
        return status;
    if (strcmp(store->superblock.identity, AUTOMATIC_IDENTITY) == 0)
        return fail(CONCORDIA_UNSUPPORTED,
                    "%s is an automatic store, which cannot be replicated: only this machine is "
                    "sure to repeat its calls",
                    path);
    /* Such a lock meets neither the writer's nor the readers'. */
    if (flock(store->medium.fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return fail(CONCORDIA_LOCKED, "the store %s has another pusher", path);
    return CONCORDIA_OK;
}

void source_close(struct source *source)
{
    fetcher_free(&source->fetcher);
    reader_free(&source->reader);
    catalog_free(&source->store.catalog);
    if (source->store.medium.path)
        flock(source->store.medium.fd, LOCK_UN); /* a child may have a copy of the descriptor */
    medium_close(&source->store.medium, false);
    memset(source, 0, sizeof *source);
}

bool source_has_gone(struct source *source)
{
    struct medium *medium = &source->store.medium;
    uint64_t id = 0;
    return medium_check_path(medium) != 0 ||
           medium_read(medium, offsetof(struct superblock, store_id), &id, sizeof id) != 0 ||
           id != source->store.superblock.store_id;
}

static int read_anchor(struct source *source, struct anchor *anchor)
{
    return header_read_anchors(&source->store.medium, &source->store.superblock, 1, anchor);
}

static int fail_overtaken(const struct source *source)
{
    return fail(CONCORDIA_EXPIRED, "the writer of %s reuses its room faster than it can be read",
                source->store.medium.path);
}

/* After the last group, which had to be `promised` or a later one. */
static int check_end(struct source *source, uint64_t promised)
{
    struct anchor now;
    int status = read_anchor(source, &now);
    if (!status && now.journal_seed != source->store.anchor.journal_seed)
        return fail_overtaken(source);
    return status ? status : reader_check(&source->reader, promised);
}

static void begin_reader(struct source *source)
{
    struct store *store = &source->store;
    reader_free(&source->reader);
    reader_begin(&source->reader, &store->medium, &store->superblock, &store->anchor);
}

static int look_through(struct source *source, const struct seal *known, uint64_t budget,
                        struct survey *survey)
{
    struct journal_reader *reader = &source->reader;
    uint64_t *costs = NULL; /* of each group after the floor */
    size_t count = 0, capacity = 0;
    *survey = (struct survey){0};
    while (reader_next(reader)) {
        if (!array_reserve(&costs, &capacity, count + 1, sizeof *costs)) {
            free(costs);
            return fail_memory();
        }
        /* Nothing comes before a journal's first group, and an amendment is not sent. */
        if (survey->newest.epoch > 0 && reader->seal.sequence > source->store.anchor.floor)
            costs[count++] =
                reader->seal.epoch == survey->newest.epoch ? 0 : group_cost(&reader->group);
        if (survey->first == 0)
            survey->first = reader->seal.sequence;
        if (known->epoch > 0 && same_commit(known, &reader->seal))
            survey->known = reader->seal.sequence;
        survey->newest = reader->seal;
    }
    for (survey->start = survey->newest.sequence; count > 0 && costs[count - 1] <= budget;
         survey->start--)
        budget -= costs[--count];
    free(costs);
    return check_end(source, source->store.anchor.durable);
}

int source_rewind(struct source *source, const struct seal *known, uint64_t budget,
                  struct survey *survey)
{
    struct store *store = &source->store;
    int status = read_anchor(source, &store->anchor);
    if (status)
        return status;
    begin_reader(source);
    status = look_through(source, known, budget, survey);
    begin_reader(source);
    catalog_free(&store->catalog);
    return status ? status : catalog_init(&store->catalog, &store->superblock);
}

int source_reached(struct source *source, uint64_t *sequence)
{
    struct anchor now = {0};
    int status = read_anchor(source, &now);
    *sequence = now.durable;
    return status;
}

int source_next(struct source *source, bool *moved)
{
    struct journal_reader *reader = &source->reader;
    *moved = reader_next(reader);
    if (!*moved) {
        uint64_t promised;
        int status = source_reached(source, &promised);
        if (status)
            return status;
        reader_rewind(reader);
        *moved = reader_next(reader);
        if (!*moved) {
            status = check_end(source, promised);
            reader_rewind(reader);
            return status;
        }
    }
    return catalog_apply(&source->store.catalog, &reader->group, source->store.medium.path);
}

static int explain_damage(struct source *source)
{
    struct anchor now;
    if (read_anchor(source, &now) == CONCORDIA_OK &&
        now.floor > source->store.catalog.sealed.sequence)
        return fail_overtaken(source);
    return CONCORDIA_DAMAGED;
}

int source_read(struct source *source, const struct object *object, uint64_t start, uint64_t *end,
                unsigned char *bytes)
{
    uint64_t at = start;
    while (at < *end) {
        const struct extent *extent = extents_find(&object->extents, at);
        if (!extent || extent_start(extent) > at)
            break;
        struct extent part = extent_part(*extent, at, *end);
        const unsigned char *fetched;
        int status = fetcher_get(&source->fetcher, object->name, &part, &fetched);
        if (status)
            return status == CONCORDIA_DAMAGED ? explain_damage(source) : status;
        memcpy(bytes + (at - start), fetched, extent_end(&part) - at);
        at = extent_end(&part);
    }
    *end = at;
    return CONCORDIA_OK;
}

uint32_t source_ranks(struct source *source)
{
    return (uint32_t)header_read_counter(&source->store.medium, COUNTER_RANKS);
}
