/*
 * A writer whose changes follow from a seed and the step alone, and a checker that works them out
 * again without Concordia.
 *
 *     scribe write STORE SHAPE SEED SIZE LAST_STEP PAUSE_US    (SIGTERM ends it early)
 *     scribe check STORE SHAPE SEED                            (prints the steps that it checked)
 *
 * The identity is $IDENTITY. With WORLD_SIZE set, the writer is a rank.
 */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "store/store.h"

#define PLAIN_OBJECTS 6
#define OBJECTS 12 /* the rest are cache */
#define OBJECT_BYTES (8 * MIB)
#define EARLIER_EPOCHS_CHECKED 8

enum shape {
    MIXED,   /* every kind of change */
    GROWING, /* 16 KiB more at each step, in conversations of 8 MiB */
    SPARSE,  /* 8 MiB, and then 256 bytes here and there */
    HOT      /* 2 MiB, all of it at each step */
};

struct change {
    enum record_type type;
    unsigned object;
    uint64_t offset, length; /* a truncate's size and a mark are in `offset` */
};

static enum shape shape;
static uint64_t seed;
static unsigned char buffer[OBJECT_BYTES];
static volatile sig_atomic_t stopping;

static uint64_t draw(uint64_t *state, uint64_t bound)
{
    *state = hash64(state, sizeof *state, seed);
    return *state % bound;
}

static size_t plan_mixed(uint64_t *state, struct change *changes)
{
    size_t count = 0;
    for (uint64_t left = draw(state, 4); left > 0; left--) {
        unsigned object = (unsigned)draw(state, PLAIN_OBJECTS);
        uint64_t kind = draw(state, 100), offset = draw(state, 200 * KIB);
        if (kind < 80) {
            uint64_t length = 1 + draw(state, kind < 70 ? 3 * KIB : 80 * KIB);
            changes[count++] = (struct change){RECORD_WRITE, object, offset, length};
            continue;
        }
        if (kind >= 86) /* written whole, since it may have been evicted */
            object += PLAIN_OBJECTS;
        changes[count++] = kind < 85 ? (struct change){RECORD_TRUNCATE, object, offset, 0}
                                     : (struct change){RECORD_DROP, .object = object};
        if (kind > 86) {
            changes[count++] = (struct change){RECORD_WRITE, object, 0, 1 + offset / 32};
            changes[count++] = (struct change){RECORD_CACHE, object, kind < 98, 0};
        }
    }
    return count;
}

static size_t plan(uint64_t step, struct change changes[static 16])
{
    uint64_t state = step, turn = (step - 1) % 512;
    unsigned conversation = (unsigned)((step - 1) / 512 % 2);
    switch (shape) {
    case MIXED:
        return plan_mixed(&state, changes);
    case GROWING:
        changes[0] = (struct change){RECORD_WRITE, conversation, turn * 16 * KIB, 16 * KIB};
        changes[1] = (struct change){RECORD_TRUNCATE, conversation, 16 * KIB, 0};
        return turn == 0 ? 2 : 1;
    case SPARSE:
        changes[0] = step == 1
                         ? (struct change){RECORD_WRITE, .length = 8 * MIB}
                         : (struct change){RECORD_WRITE, 0, draw(&state, 32 * KIB) * 256, 256};
        return 1;
    default:
        changes[0] = (struct change){RECORD_WRITE, .length = 2 * MIB};
        return 1;
    }
}

static const unsigned char *contents(uint64_t step, const struct change *change)
{
    uint64_t word =
        hash64(change, sizeof change->type + sizeof change->object, seed + (step << 20));
    for (uint64_t at = 0; at < change->length; at += sizeof word, word += 0x9e3779b97f4a7c15)
        memcpy(buffer + at, &word, sizeof word);
    return buffer;
}

static const char *name_of(unsigned object)
{
    static char name[32];
    snprintf(name, sizeof name, "object/%u", object);
    return name;
}

static void insist(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "scribe: %s\n", what);
    exit(EXIT_FAILURE);
}

static int make_step(concordia_store *store, uint64_t step, uint64_t *changed)
{
    struct change changes[16];
    int status = CONCORDIA_OK;
    for (size_t i = 0, count = plan(step, changes); i < count && !status; i++) {
        const struct change *change = &changes[i];
        const char *name = name_of(change->object);
        *changed += change->length;
        if (change->type == RECORD_WRITE)
            status = concordia_write(store, name, change->offset, contents(step, change),
                                     change->length);
        else if (change->type == RECORD_TRUNCATE)
            status = concordia_truncate(store, name, change->offset);
        else if (change->type == RECORD_CACHE)
            status = concordia_set_cache(store, name, (int)change->offset);
        else if ((status = concordia_drop(store, name)) == CONCORDIA_NOT_FOUND)
            status = CONCORDIA_OK;
    }
    concordia_ticket ticket;
    int committed = concordia_commit(store, step, NULL, 0, &ticket);
    status = status ? status : committed;
    return status ? status : concordia_wait(store, ticket, CONCORDIA_FOREVER);
}

static void stop(int number)
{
    stopping = number;
}

static void print_counter(concordia_store *store, const char *name)
{
    uint64_t value;
    insist(concordia_counter(store, name, &value) == CONCORDIA_OK, name);
    printf(", \"%s\": %" PRIu64, name, value);
}

static int write_steps(const char *path, uint64_t size, uint64_t last, uint64_t pause_ns)
{
    const char *identity = getenv("IDENTITY");
    struct concordia_group group = {.struct_size = sizeof group};
    struct concordia_options options = {sizeof options, path, identity ? identity : "scribe", size,
                                        .group = getenv("WORLD_SIZE") ? &group : NULL};
    concordia_store *store;
    struct concordia_point point;
    signal(SIGTERM, stop);
    if (concordia_open(&options, &store))
        insist(false, concordia_error());
    concordia_sealed(store, &point);
    uint64_t began_at = clock_now(), changed = 0, step = point.step;
    while (step < last && !stopping) {
        int status = make_step(store, step + 1, &changed);
        insist(!status || status == CONCORDIA_FULL || status == CONCORDIA_VOID, concordia_error());
        if (status)
            concordia_acknowledge(store, NULL);
        step += !status;
        if (pause_ns || status)
            clock_sleep(status ? NS_PER_MS : pause_ns);
    }
    printf("{\"first_step\": %" PRIu64 ", \"step\": %" PRIu64 ", \"changed_bytes\": %" PRIu64
           ", \"ns\": %" PRIu64,
           point.step + 1, step, changed, clock_now() - began_at);
    const char *const counters[] = {"refused_full", "holds_expired", "moved_bytes",
                                    "journal_rewrites"};
    for (size_t i = 0; i < COUNT_OF(counters); i++)
        print_counter(store, counters[i]);
    puts("}");
    return concordia_close(store);
}

static struct model {
    bool exists, is_cache;
    uint64_t size, marked_at;
    unsigned char bytes[OBJECT_BYTES], is_written[OBJECT_BYTES];
} models[OBJECTS];

static void imitate(uint64_t step, const struct change *change)
{
    static uint64_t marks;
    struct model *model = &models[change->object];
    if (change->type == RECORD_WRITE) {
        memcpy(model->bytes + change->offset, contents(step, change), change->length);
        memset(model->is_written + change->offset, 1, change->length);
        model->size = max_u64(model->size, change->offset + change->length);
    } else if (change->type == RECORD_CACHE) {
        model->is_cache = change->offset;
        model->marked_at = ++marks;
    } else {
        if (change->offset < model->size)
            memset(model->is_written + change->offset, 0, model->size - change->offset);
        model->size = change->offset;
    }
    model->exists = change->type != RECORD_DROP;
    model->is_cache &= model->exists;
}

static int compare_bytes(void *context, uint64_t offset, const void *bytes, uint64_t length)
{
    const struct model *model = context;
    insist(!memchr(model->is_written + offset, 0, length), "a hole has bytes");
    insist(memcmp(model->bytes + offset, bytes, length) == 0, "the bytes differ");
    return CONCORDIA_OK;
}

static void compare_store(struct store *store)
{
    uint64_t present = 0, last_mark = 0;
    const struct object *object;
    TAILQ_FOREACH (object, &store->catalog.cache, queue) {
        uint64_t mark = models[strtoul(strchr(object->name, '/') + 1, NULL, 10)].marked_at;
        insist(mark > last_mark, "the order of eviction differs");
        last_mark = mark;
    }
    for (unsigned i = 0; i < OBJECTS; i++) {
        struct model *model = &models[i];
        struct object_facts facts;
        if (store_stat(store, name_of(i), &facts)) {
            insist(!model->exists || (model->is_cache && getenv("MAY_EVICT")), "one is missing");
            continue;
        }
        present++;
        uint64_t written = 0;
        for (uint64_t at = 0; at < model->size; at++)
            written += model->is_written[at];
        insist(model->exists && facts.size == model->size, "a size differs");
        insist(facts.live_bytes == written, "the holes differ");
        insist(facts.is_cache == model->is_cache, "a mark differs");
        insist(store_read(store, name_of(i), 0, facts.size, compare_bytes, model) == CONCORDIA_OK,
               error_message());
    }
    insist(store_object_count(store) == present, "there is another object");
}

static struct store *open_at(const char *path, uint64_t epoch)
{
    struct store *store;
    insist(store_open(&(struct store_request){path, STORE_READ, .epoch = epoch}, &store) == 0,
           error_message());
    return store;
}

/* The oldest, the newest, and some between them. */
static int check_epochs(const char *path)
{
    struct store *store = open_at(path, 0);
    uint64_t oldest = store->oldest_epoch, newest = store_sealed(store).epoch, step = 0;
    store_close(store, true);
    uint64_t stride = divide_up(newest - oldest + 1, EARLIER_EPOCHS_CHECKED);
    for (uint64_t epoch = oldest, last = 0; last < newest;
         last = epoch, epoch = min_u64(epoch + stride, newest)) {
        store = open_at(path, epoch);
        if (shape == HOT)
            step = store_sealed(store).step - 1;
        while (step < store_sealed(store).step) {
            struct change changes[16];
            for (size_t i = 0, count = plan(++step, changes); i < count; i++)
                imitate(step, &changes[i]);
        }
        compare_store(store);
        printf("%" PRIu64 "\n", step);
        store_close(store, true);
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    static const char *const shapes[] = {"mixed", "growing", "sparse", "hot"};
    uint64_t size = 0, last = 0, pause_us = 0;
    insist(argc >= 5 && parse_count(argv[4], &seed), "wrong arguments");
    while (shape < HOT && strcmp(argv[3], shapes[shape]) != 0)
        shape++;
    if (strcmp(argv[1], "check") == 0)
        return check_epochs(argv[2]);
    insist(argc == 8 && parse_size(argv[5], &size) && parse_count(argv[6], &last) &&
               parse_count(argv[7], &pause_us),
           "wrong arguments");
    return write_steps(argv[2], size, last, pause_us * NS_PER_US);
}
