#include "ckpt/sealer.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "ckpt/audit.h"

/* With the lock. The host program runs on, so each kind of trouble is mentioned once. */
static void record_failure(struct sealer *sealer, int status)
{
    if (status == CONCORDIA_FULL)
        store_count(sealer->store, COUNTER_REFUSED_FULL, 1);
    if (sealer->settings->strict)
        die_strictly();
    if (!(sealer->mentioned & 1U << status))
        notice("a step was not checkpointed: %s", error_message());
    sealer->mentioned |= 1U << status;
    snprintf(sealer->reason, sizeof sealer->reason, "%s", error_message());
    sealer->failed = true;
}

/* A GPU cannot signal us, so this polls: rarely during a long step, closely once somebody waits. */
static int await_flight(struct sealer *sealer, struct epoch *epoch)
{
    int status;
    for (uint64_t start = clock_now();
         (status = lane_poll(&epoch->device->lane, epoch->flight)) == CONCORDIA_TIMEOUT;) {
        uint64_t pause = clock_pause(start);
        pthread_mutex_lock(&sealer->lock);
        if (pause && !sealer->hurried)
            condition_wait(&sealer->work, &sealer->lock, clock_now() + pause);
        if (sealer->hurried)
            start = clock_now();
        sealer->hurried = false;
        pthread_mutex_unlock(&sealer->lock);
    }
    return status;
}

/* Even an epoch that is void already waits for its flight, before its room is used again. */
static int land(struct sealer *sealer, struct epoch *epoch)
{
    struct flight *flight = epoch->flight;
    int status = await_flight(sealer, epoch);
    bool finished = status == CONCORDIA_OK;
    if (finished && !sealer->voiding)
        status = epoch_collect(epoch);

    bool kept = status == CONCORDIA_OK && !sealer->voiding;
    if (finished && !epoch->grant_trimmed)
        space_trim(&sealer->store->space, &epoch->grant, kept ? flight->plan->payload_bytes : 0);
    if (kept)
        store_count(sealer->store,
                    flight->route == ROUTE_GATE ? COUNTER_RESIDENT_COMMITS : COUNTER_INLINE_COMMITS,
                    1);
    lane_release(&epoch->device->lane, flight);
    device_publish_counters(epoch->device);
    return status;
}

static int seal(struct sealer *sealer, struct epoch *epoch)
{
    int status = epoch->flight ? land(sealer, epoch) : CONCORDIA_OK;
    if (sealer->voiding)
        return CONCORDIA_VOID;
    if (!status && sealer->settings->audit)
        status = audit_judge(epoch, sealer->store, sealer->settings);
    if (!status)
        status = epoch_append(epoch, sealer->store);
    if (status)
        return status;
    const struct fault *fault = &sealer->settings->fault;
    if (fault->kind == FAULT_KILL_COMMIT && fault->at == epoch->ticket)
        kill(getpid(), SIGKILL);
    return store_seal(sealer->store, epoch->step);
}

/* With the lock. */
static void resolve(struct sealer *sealer, uint64_t ticket, int status)
{
    if (status == CONCORDIA_OK) {
        sealer->sealed = ticket;
    } else {
        store_count(sealer->store, COUNTER_VOIDED, 1);
        if (!sealer->voiding)
            record_failure(sealer, status);
        sealer->voiding = true;
        /* Cannot fail: see reserve_void_range. */
        struct ranges *tickets = &sealer->void_tickets;
        if (tickets->count == 0 || tickets->items[tickets->count - 1].end != ticket)
            tickets->items[tickets->count++].start = ticket;
        tickets->items[tickets->count - 1].end = ticket + 1;
    }
    sealer->resolved = ticket;
    pthread_cond_broadcast(&sealer->progress);
}

static void *run(void *argument)
{
    struct sealer *sealer = argument;
    prctl(PR_SET_TIMERSLACK, 1000UL); /* the default adds 50 microseconds to every pause */
    pthread_mutex_lock(&sealer->lock);
    while (sealer->running || sealer->first) {
        struct epoch *epoch = sealer->first;
        if (!epoch) {
            condition_wait(&sealer->work, &sealer->lock, NEVER);
            continue;
        }
        sealer->first = epoch->next;
        pthread_mutex_unlock(&sealer->lock);

        uint64_t ticket = epoch->ticket;
        int status = seal(sealer, epoch);
        epoch_clear(epoch);
        free(epoch);

        pthread_mutex_lock(&sealer->lock);
        resolve(sealer, ticket, status);
    }
    pthread_mutex_unlock(&sealer->lock);
    return NULL;
}

/* One failure voids one run of tickets. Its room is found beforehand, so that none is forgotten. */
static int reserve_void_range(struct sealer *sealer)
{
    struct ranges *tickets = &sealer->void_tickets;
    return array_reserve(&tickets->items, &tickets->capacity, tickets->count + 1,
                         sizeof *tickets->items)
               ? CONCORDIA_OK
               : fail_memory();
}

int sealer_start(struct sealer *sealer, struct store *store, const struct settings *settings)
{
    *sealer = (struct sealer){
        .store = store, .settings = settings, .lock = PTHREAD_MUTEX_INITIALIZER, .running = true};
    condition_init(&sealer->work);
    condition_init(&sealer->progress);
    int status = reserve_void_range(sealer);
    if (!status)
        status = thread_start(&sealer->thread, "concordia-seal", run, sealer);
    if (status)
        free(sealer->void_tickets.items);
    return status;
}

void sealer_stop(struct sealer *sealer)
{
    pthread_mutex_lock(&sealer->lock);
    sealer->running = false;
    pthread_cond_signal(&sealer->work);
    pthread_mutex_unlock(&sealer->lock);
    pthread_join(sealer->thread, NULL);
    free(sealer->void_tickets.items);
}

void sealer_submit(struct sealer *sealer, struct epoch *epoch)
{
    pthread_mutex_lock(&sealer->lock);
    *(sealer->first ? &sealer->last->next : &sealer->first) = epoch;
    sealer->last = epoch;
    sealer->submitted = epoch->ticket;
    pthread_cond_signal(&sealer->work);
    pthread_mutex_unlock(&sealer->lock);
}

/* With the lock. */
static bool await_resolution(struct sealer *sealer, uint64_t ticket, uint64_t deadline)
{
    if (sealer->resolved < ticket && clock_now() < deadline) {
        sealer->hurried = true;
        pthread_cond_signal(&sealer->work);
        while (sealer->resolved < ticket &&
               condition_wait(&sealer->progress, &sealer->lock, deadline))
            continue;
    }
    return sealer->resolved >= ticket;
}

static int verdict(const struct sealer *sealer, uint64_t ticket)
{
    const struct ranges *tickets = &sealer->void_tickets;
    size_t after = tickets->count;
    while (after > 0 && tickets->items[after - 1].start > ticket)
        after--;
    if (after == 0 || ticket >= tickets->items[after - 1].end)
        return CONCORDIA_OK;
    return fail(CONCORDIA_VOID, "ticket %" PRIu64 " is void: %s", ticket,
                after == tickets->count && sealer->voiding ? sealer->reason
                                                           : "as was acknowledged");
}

int sealer_wait(struct sealer *sealer, uint64_t ticket, uint64_t deadline)
{
    int status;
    pthread_mutex_lock(&sealer->lock);
    if (ticket == 0 || ticket > sealer->submitted)
        status = fail(CONCORDIA_INVALID, "ticket %" PRIu64 " was never issued", ticket);
    else if (!await_resolution(sealer, ticket, deadline))
        status = fail(CONCORDIA_TIMEOUT, "ticket %" PRIu64 " is still in flight", ticket);
    else
        status = verdict(sealer, ticket);
    pthread_mutex_unlock(&sealer->lock);
    return status;
}

void sealer_drain(struct sealer *sealer)
{
    pthread_mutex_lock(&sealer->lock);
    await_resolution(sealer, sealer->submitted, NEVER);
    pthread_mutex_unlock(&sealer->lock);
}

bool sealer_is_idle(struct sealer *sealer)
{
    pthread_mutex_lock(&sealer->lock);
    bool idle = sealer->resolved == sealer->submitted;
    pthread_mutex_unlock(&sealer->lock);
    return idle;
}

int sealer_refuse(struct sealer *sealer, int status)
{
    store_count(sealer->store, COUNTER_REFUSED, 1);
    pthread_mutex_lock(&sealer->lock);
    record_failure(sealer, status);
    pthread_mutex_unlock(&sealer->lock);
    return status;
}

int sealer_check(struct sealer *sealer)
{
    if (!sealer->failed)
        return CONCORDIA_OK;
    pthread_mutex_lock(&sealer->lock);
    int status =
        fail(CONCORDIA_VOID, "an epoch has failed, and was not acknowledged: %s", sealer->reason);
    pthread_mutex_unlock(&sealer->lock);
    return status;
}

int sealer_acknowledge(struct sealer *sealer)
{
    pthread_mutex_lock(&sealer->lock);
    int status = reserve_void_range(sealer);
    if (!status)
        sealer->failed = sealer->voiding = false;
    pthread_mutex_unlock(&sealer->lock);
    return status;
}
