#include "interpose/program/trace.h"

#include <pthread.h>
#include <stdio.h>

#include "base/error.h"
#include "base/util.h"
#include "interpose/program/bindings.h"
#include "pkernel/cards.h"

/* One store's claim on one context's cards. Never freed, so that launches can look with no lock. */
struct tracer {
    const struct checkpoint *_Atomic owner; /* NULL: it is spare */
    const struct context *_Atomic context;
    atomic_bool is_opaque;
    struct sightings seen;
    struct tracer *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct tracer *_Atomic tracers;
static atomic_bool memory_is_shared;
static char given_up[OPAQUE_REASON_BYTES];
static void (*hears_of_giving_up)(const char *why);

/* With the lock. The first reason stands. */
static void make_opaque(struct tracer *tracer, const char *what)
{
    if (!tracer->is_opaque)
        snprintf(tracer->seen.opaque, sizeof tracer->seen.opaque, "%s", what);
    tracer->is_opaque = true;
}

static void blind(struct tracer *tracer, const char *what)
{
    if (!tracer->owner || tracer->is_opaque)
        return;
    pthread_mutex_lock(&lock);
    make_opaque(tracer, what);
    pthread_mutex_unlock(&lock);
}

void trace_opaque(const char *what)
{
    for (struct tracer *tracer = tracers; tracer; tracer = tracer->next)
        blind(tracer, what);
}

void trace_marked(const struct context *context)
{
    for (struct tracer *tracer = memory_is_shared ? tracers : NULL; tracer; tracer = tracer->next)
        if (tracer->context != context)
            blind(tracer, "a kernel of another context, which may reach this one's memory");
}

void trace_share_memory(void)
{
    memory_is_shared = true;
}

/* With the lock. */
static void add_range(struct tracer *tracer, uint64_t start, uint64_t end)
{
    struct ranges *written = &tracer->seen.written;
    if (written->count == 2 * TRACE_RANGES_MAX) {
        ranges_merge(written);
        if (written->count > TRACE_RANGES_MAX)
            make_opaque(tracer, "more copies to separate places than can be listed");
    }
    if (!tracer->is_opaque && ranges_add(written, start, end) != CONCORDIA_OK)
        make_opaque(tracer, "a copy that there was no memory to list");
}

void trace_wrote(CUdeviceptr address, uint64_t bytes)
{
    if (bytes >= (uint64_t)CARD_COUNT * CARD_BYTES || address > UINT64_MAX - CARD_BYTES - bytes) {
        trace_opaque("a write to more memory than the card table covers");
        return;
    }
    for (struct tracer *tracer = bytes ? tracers : NULL; tracer; tracer = tracer->next) {
        if (!tracer->owner || tracer->is_opaque)
            continue;
        pthread_mutex_lock(&lock);
        add_range(tracer, address - address % CARD_BYTES, round_up(address + bytes, CARD_BYTES));
        pthread_mutex_unlock(&lock);
    }
}

static void hash_for_good(const char *why)
{
    pthread_mutex_lock(&lock);
    if (!given_up[0])
        snprintf(given_up, sizeof given_up, "%s", why);
    pthread_mutex_unlock(&lock);
}

void trace_give_up(const char *why)
{
    hash_for_good(why);
    if (hears_of_giving_up)
        hears_of_giving_up(why);
}

void trace_on_give_up(void (*listener)(const char *why))
{
    hears_of_giving_up = listener;
}

/* With the lock. NULL finds a spare one. */
static struct tracer *owned_by(const struct checkpoint *owner)
{
    struct tracer *tracer = tracers;
    while (tracer && tracer->owner != owner)
        tracer = tracer->next;
    return tracer;
}

/* With the lock. A commit clears the cards, so one store at most can rely on them. */
static struct tracer *reserve(const struct checkpoint *owner, const struct context *context)
{
    for (const struct tracer *other = tracers; other; other = other->next)
        if (other->owner && other->context == context)
            return NULL;
    struct tracer *tracer = owned_by(NULL);
    if (!tracer && (tracer = calloc(1, sizeof *tracer))) {
        tracer->next = tracers;
        tracers = tracer;
    }
    if (tracer) {
        tracer->seen.cards = tracer->seen.written.count = 0;
        tracer->is_opaque = false;
        make_opaque(tracer, "kernels queued before tracing began");
        tracer->context = context;
        tracer->owner = owner;
    }
    return tracer;
}

void trace_claim(const struct checkpoint *owner)
{
    struct context *context = context_current();
    pthread_mutex_lock(&lock);
    struct tracer *tracer = context ? reserve(owner, context) : NULL;
    pthread_mutex_unlock(&lock);
    CUdeviceptr cards = 0;
    if (tracer && bindings_cards(context, &cards) != CONCORDIA_OK) {
        notice("traced regions will be hashed: %s", error_message());
        hash_for_good("there is no card table");
    } else if (tracer) {
        tracer->seen.cards = cards;
    }
}

void trace_release(const struct checkpoint *owner)
{
    pthread_mutex_lock(&lock);
    struct tracer *tracer = owned_by(owner);
    if (tracer)
        tracer->owner = NULL;
    pthread_mutex_unlock(&lock);
}

void trace_take(const struct checkpoint *owner, struct sightings *sightings)
{
    static bool mentioned;
    struct ranges emptied = sightings->written;
    emptied.count = 0;

    pthread_mutex_lock(&lock);
    struct tracer *tracer = owned_by(owner);
    if (tracer) {
        *sightings = tracer->seen;
        tracer->seen = (struct sightings){.cards = sightings->cards, .written = emptied};
        tracer->is_opaque = false;
    } else {
        *sightings = (struct sightings){.written = emptied,
                                        .opaque = "another store is tracing this context"};
    }
    if (given_up[0]) {
        memcpy(sightings->opaque, given_up, sizeof given_up);
        if (!mentioned)
            notice("from now on, traced regions are hashed: %s", given_up);
        mentioned = true;
    }
    pthread_mutex_unlock(&lock);
    ranges_merge(&sightings->written);
}
