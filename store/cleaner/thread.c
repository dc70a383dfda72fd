/* The cleaner's thread, and what wakes it. */
#include "base/thread.h"
#include "base/clock.h"
#include "base/error.h"
#include "store/store.h"

/* For what sends no signal: a reader that leaves, a lease that ends, a counter to publish. */
#define TICK_NS (50 * NS_PER_MS)

#define DEMAND_DECAY 16 /* epochs, about */

void cleaner_init(struct cleaner *cleaner, uint64_t hold_ns)
{
    pthread_mutex_init(&cleaner->compacting, NULL);
    pthread_mutex_init(&cleaner->working, NULL);
    pthread_mutex_init(&cleaner->lock, NULL);
    condition_init(&cleaner->wake);
    cleaner->kept_epoch = UINT64_MAX;
    cleaner->holds.patience_ns = hold_ns;
}

int cleaner_prepare(struct store *store)
{
    free(store->cleaner.ranking);
    store->cleaner.ranking = calloc(store->superblock.segment_count, sizeof(struct ranked_segment));
    return store->cleaner.ranking ? CONCORDIA_OK : fail_memory();
}

static void wake(struct cleaner *cleaner)
{
    pthread_mutex_lock(&cleaner->lock);
    cleaner->wanted = true;
    pthread_cond_signal(&cleaner->wake);
    pthread_mutex_unlock(&cleaner->lock);
}

/* A store that is simply full is not worth a look after every small epoch. */
void cleaner_hear_seal(struct store *store, uint64_t bytes)
{
    struct cleaner *cleaner = &store->cleaner;
    cleaner->demand = max_u64(bytes, cleaner->demand - divide_up(cleaner->demand, DEMAND_DECAY));
    uint64_t written = store->activity->counters[COUNTER_WRITTEN_BYTES];
    if (written - cleaner->woken_at_bytes < segment_bytes(&store->superblock) / 4 ||
        !cleaner_is_due(store))
        return;
    cleaner->woken_at_bytes = written;
    wake(cleaner);
}

void cleaner_hear_refusal(struct store *store, uint64_t bytes)
{
    store->cleaner.refused_bytes = bytes;
    wake(&store->cleaner);
}

/* Running out of room is no error of the cleaner's: the commits that are refused say so. */
static void mention(struct store *store, int status, uint32_t *mentioned)
{
    if (status == CONCORDIA_OK || status == CONCORDIA_FULL)
        return;
    store_count(store, COUNTER_CLEANER_ERRORS, 1);
    if (!(*mentioned & 1U << status))
        notice("some room could not be reclaimed: %s", error_message());
    *mentioned |= 1U << status;
}

static void *run(void *argument)
{
    struct store *store = argument;
    struct cleaner *cleaner = &store->cleaner;
    thread_take_io();
    /* A failed medium ends the writer, whose next commit reports it. */
    for (uint32_t mentioned = 0; !cleaner->stopping && !store->medium.error;) {
        bool worked;
        int status = cleaner_pass(store, &worked);
        if (!store->medium.error)
            mention(store, status, &mentioned);
        store_publish(store);

        pthread_mutex_lock(&cleaner->lock);
        if (!worked && !cleaner->wanted)
            condition_wait(&cleaner->wake, &cleaner->lock, clock_now() + TICK_NS);
        cleaner->wanted = false;
        pthread_mutex_unlock(&cleaner->lock);
    }
    return NULL;
}

int cleaner_start(struct store *store)
{
    int status = thread_start(&store->cleaner.thread, "concordia-clean", run, store);
    store->cleaner.running = status == CONCORDIA_OK;
    return status;
}

void cleaner_stop(struct store *store)
{
    struct cleaner *cleaner = &store->cleaner;
    cleaner->stopping = true;
    if (cleaner->running) {
        wake(cleaner);
        pthread_join(cleaner->thread, NULL);
    }
    free(cleaner->ranking);
}
