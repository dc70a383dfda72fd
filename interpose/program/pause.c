/*
 * Two threads. The listener reads requests and never calls the driver, so it can release kernels
 * even while the program waits for them inside the driver's lock. The holder lives for one pause.
 */
#include "interpose/program/pause.h"

#include "base/clock.h"
#include "base/thread.h"
#include "ckpt/checkpoint.h"
#include "interpose/loader/strangers.h"
#include "interpose/program/bindings.h"
#include "interpose/program/streams.h"
#include "interpose/program/turnstile.h"
#include "store/pause.h"

#define LISTEN_NS (50 * NS_PER_MS)
#define HOLD_POLL_NS (2 * NS_PER_MS)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct listened {
    struct checkpoint *checkpoint;
    struct pause_request request; /* as last read: a newer one has not been acted on */
} * stores;
static size_t store_total, store_capacity;
static bool has_listener;
static bool (*_Atomic commit_now)(void);

static struct {
    uint32_t number;
    uint64_t hold_at; /* when queued work has had its chance to finish */
    pthread_t holder;
    bool has_holder;
    atomic_bool wanted;
    _Atomic enum pause_state state;
} current = {.state = PAUSE_RUNNING};

static bool program_is_idle(void)
{
    if (strangers_first_called())
        streams_suspect_all();
    return turnstile_is_empty() && streams_are_idle();
}

static void *hold(void *unused)
{
    bool kernels_told = false;
    turnstile_close();
    while (current.wanted && !program_is_idle()) {
        if (!kernels_told && clock_now() >= current.hold_at) {
            bindings_hold(current.number);
            kernels_told = true;
        }
        clock_sleep(HOLD_POLL_NS);
    }
    if (current.wanted)
        current.state = commit_now && commit_now() ? PAUSE_COMMITTED : PAUSE_IDLE;
    while (current.wanted)
        clock_sleep(HOLD_POLL_NS);
    if (kernels_told)
        bindings_hold(0);
    turnstile_open();
    return unused;
}

static void begin_pause(uint32_t grace_ms)
{
    current.number++;
    current.hold_at = clock_now() + grace_ms * NS_PER_MS;
    current.wanted = true;
    current.state = PAUSE_DRAINING;
    current.has_holder =
        thread_start(&current.holder, "concordia-hold", hold, NULL) == CONCORDIA_OK;
}

/* A holder that is stuck in the driver is left there, and looked at again next time. */
static void end_pause(void)
{
    current.wanted = false;
    bindings_release(current.number);
    if (pthread_tryjoin_np(current.holder, NULL) == 0) {
        current.has_holder = false;
        current.state = PAUSE_RUNNING;
    }
}

/* With the lock. */
static bool commits_are_resolved(void)
{
    for (size_t i = 0; i < store_total; i++)
        if (!sealer_is_idle(&stores[i].checkpoint->sealer))
            return false;
    return true;
}

static enum pause_state state_now(void)
{
    enum pause_state state = current.has_holder ? current.state : PAUSE_RUNNING;
    if (state == PAUSE_DRAINING && bindings_are_holding(current.number))
        return PAUSE_HELD;
    return state == PAUSE_IDLE && !commits_are_resolved() ? PAUSE_DRAINING : state;
}

/* With the lock. */
static void serve_requests(void)
{
    struct pause_request strongest = {0};
    for (size_t i = 0; i < store_total; i++) {
        stores[i].request = store_pause_request(stores[i].checkpoint->store);
        if (stores[i].request.serial % 2 == 1)
            strongest = stores[i].request;
    }
    bool wanted = strongest.serial % 2 == 1;
    if (current.has_holder && !(wanted && current.wanted))
        end_pause();
    if (!current.has_holder && wanted)
        begin_pause(strongest.grace_ms);

    /* A request is answered once the pause is heading its way, or another store's keeps it. */
    enum pause_state state = state_now();
    for (size_t i = 0; i < store_total; i++) {
        uint32_t serial = stores[i].request.serial;
        if (serial % 2 == 1 ? current.has_holder && current.wanted
                            : !current.has_holder || current.wanted)
            store_answer_pause(stores[i].checkpoint->store, serial, state);
    }
}

static void *listen_for_requests(void *unused)
{
    pthread_mutex_lock(&lock);
    while (store_total > 0 || current.has_holder) {
        serve_requests();
        pthread_mutex_unlock(&lock);
        clock_sleep(current.has_holder ? HOLD_POLL_NS : LISTEN_NS);
        pthread_mutex_lock(&lock);
    }
    has_listener = false;
    pthread_mutex_unlock(&lock);
    return unused;
}

/* A store that cannot be listened to goes on saying that it is deaf. */
void pause_listen(struct checkpoint *checkpoint)
{
    pthread_t listener;
    pthread_mutex_lock(&lock);
    if (!has_listener &&
        thread_start(&listener, "concordia-pause", listen_for_requests, NULL) == CONCORDIA_OK)
        has_listener = pthread_detach(listener) == 0;
    if (has_listener && array_reserve(&stores, &store_capacity, store_total + 1, sizeof *stores)) {
        stores[store_total++] = (struct listened){.checkpoint = checkpoint};
        store_answer_pause(checkpoint->store, 0, PAUSE_RUNNING);
    }
    pthread_mutex_unlock(&lock);
}

void pause_stop_listening(struct checkpoint *checkpoint)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < store_total; i++)
        if (stores[i].checkpoint == checkpoint) {
            stores[i] = stores[--store_total];
            store_answer_pause(checkpoint->store, 0, PAUSE_DEAF);
        }
    pthread_mutex_unlock(&lock);
}

void pause_commit_with(bool (*commit)(void))
{
    commit_now = commit;
}

bool pause_is_wanted(void)
{
    return current.wanted;
}
