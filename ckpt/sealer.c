#include "ckpt/sealer.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"
#include "ckpt/audit.h"

/* Epochs that are ready together share a disk's two syncs, up to these. */
#define GROUP_EPOCHS 256
#define GROUP_BYTES (32 * MIB)

/* What may wait in memory for a disk that has fallen behind. */
#define BACKLOG_EPOCHS 16384
#define BACKLOG_BYTES (256 * MIB)

/*
 * After an epoch the sealer looks again unasked, which spares the next commit its waking: soon, or
 * less soon while the threads that wait for their epochs seal them too.
 */
#define DOZE_NS (50 * NS_PER_US)
#define LONG_DOZE_NS NS_PER_MS

/* The most by which a seal is late, when a short step follows a long one. */
#define NAP_NS (4 * NS_PER_MS)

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

/*
 * A GPU cannot signal us, so this polls: hardly at all for most of the time that the last flight
 * took, then more rarely as the wait grows, and closely once somebody waits.
 */
static int await_flight(struct sealer *sealer, struct epoch *epoch)
{
    int status;
    uint64_t began_at = clock_now(), start = began_at;
    uint64_t due_at = began_at + sealer->flight_ns - sealer->flight_ns / 8;
    while ((status = lane_poll(&epoch->device->lane, epoch->flight)) == CONCORDIA_TIMEOUT) {
        uint64_t now = clock_now();
        uint64_t wake_at = max_u64(now + clock_pause(start), min_u64(due_at, now + NAP_NS));
        pthread_mutex_lock(&sealer->lock);
        if (wake_at > now && !sealer->hurried)
            condition_wait(&sealer->work, &sealer->lock, wake_at);
        if (sealer->hurried)
            start = due_at = clock_now();
        sealer->hurried = false;
        pthread_mutex_unlock(&sealer->lock);
    }
    sealer->flight_ns = clock_now() - began_at;
    return status;
}

/* Even an epoch that is void already waits for its flight, before its room is used again. */
static int land(struct sealer *sealer, struct epoch *epoch)
{
    struct flight *flight = epoch->flight;
    int status = await_flight(sealer, epoch);
    bool finished = status == CONCORDIA_OK;
    epoch->grant_at_risk = !finished;
    if (finished && !sealer->voiding)
        status = epoch_collect(epoch);

    bool kept = status == CONCORDIA_OK && !sealer->voiding;
    if (finished && !epoch->grant_trimmed)
        store_trim(sealer->store, &epoch->grant, kept ? flight->plan->payload_bytes : 0);
    if (kept)
        store_count(sealer->store,
                    flight->route == ROUTE_GATE ? COUNTER_RESIDENT_COMMITS : COUNTER_INLINE_COMMITS,
                    1);
    lane_release(&epoch->device->lane, flight);
    device_publish_counters(epoch->device);
    return status;
}

static int append(struct sealer *sealer, struct epoch *epoch)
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
    if (fault->kind == FAULT_KILL_COMMIT && fault->at == epoch->ticket) {
        store_seal(sealer->store);
        store_publish(sealer->store);
        kill(getpid(), SIGKILL);
    }
    store_end_epoch(sealer->store, epoch->step);
    return CONCORDIA_OK;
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

/* With the lock. */
static bool next_joins_group(const struct sealer *sealer)
{
    const struct store *store = sealer->store;
    const struct epoch *next = sealer->first;
    return next && !store->medium.base && store->batch.epochs < GROUP_EPOCHS &&
           store->batch.payload_bytes < GROUP_BYTES &&
           (!next->flight || lane_has_landed(&next->device->lane, next->flight));
}

/* With the lock, which it lets go meanwhile. Only the last epoch of a group can have failed. */
static int gather_group(struct sealer *sealer, struct epoch **group, uint64_t *last)
{
    int status;
    do {
        struct epoch *epoch = *group = sealer->first;
        sealer->first = epoch->next;
        epoch->next = NULL;
        group = &epoch->next;
        *last = epoch->ticket;
        pthread_mutex_unlock(&sealer->lock);
        status = append(sealer, epoch);
        pthread_mutex_lock(&sealer->lock);
    } while (!status && next_joins_group(sealer));
    return status;
}

/* With the lock, which it lets go meanwhile. */
static void seal_group(struct sealer *sealer)
{
    struct epoch *group;
    uint64_t first = sealer->first->ticket, last;
    sealer->busy = true;
    int last_status = gather_group(sealer, &group, &last);
    pthread_mutex_unlock(&sealer->lock);

    char last_reason[ERROR_MESSAGE_MAX];
    snprintf(last_reason, sizeof last_reason, "%s", last_status ? error_message() : "");
    int status = sealer->store->batch.epochs ? store_seal(sealer->store) : CONCORDIA_OK;
    uint64_t staged_bytes = 0;
    for (struct epoch *epoch = group, *next; epoch; epoch = next) {
        next = epoch->next;
        staged_bytes += epoch->staged_bytes;
        epoch_clear(epoch, sealer->store);
        free(epoch);
    }

    pthread_mutex_lock(&sealer->lock);
    for (uint64_t ticket = first; ticket < last; ticket++)
        resolve(sealer, ticket, status);
    resolve(sealer, last, last_status ? fail(last_status, "%s", last_reason) : status);
    sealer->staged_bytes -= staged_bytes;
    sealer->busy = false;
}

static void *run(void *argument)
{
    struct sealer *sealer = argument;
    prctl(PR_SET_TIMERSLACK, 1000UL); /* the default adds 50 microseconds to every pause */
    thread_take_io();
    pthread_mutex_lock(&sealer->lock);
    for (uint64_t seen = 0; sealer->running || sealer->first;) {
        sealer->doze_ns = seen != sealer->submitted ? LONG_DOZE_NS : 0;
        for (; sealer->first && !sealer->busy; sealer->doze_ns = DOZE_NS)
            seal_group(sealer);
        seen = sealer->submitted;
        if (sealer->running || sealer->first)
            condition_wait(&sealer->work, &sealer->lock,
                           sealer->doze_ns ? clock_now() + sealer->doze_ns : NEVER);
    }
    pthread_mutex_unlock(&sealer->lock);
    return NULL;
}

/* With the lock: has the next epoch looked at within about `patience_ns`. */
static void rouse(struct sealer *sealer, uint64_t patience_ns)
{
    const struct epoch *next = sealer->first;
    if (next && (sealer->doze_ns == 0 || sealer->doze_ns > patience_ns || next->flight ||
                 !sealer->store->medium.base))
        pthread_cond_signal(&sealer->work);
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
    epoch->staged_bytes = epoch_staged_bytes(epoch);
    sealer->staged_bytes += epoch->staged_bytes;
    rouse(sealer, LONG_DOZE_NS);
    pthread_mutex_unlock(&sealer->lock);
}

/*
 * With the lock. An epoch that needs neither a GPU nor a disk is sealed sooner by the thread that
 * would wait for it, and whose cache still has its bytes, than by waking another.
 */
static void lend_a_hand(struct sealer *sealer, uint64_t ticket)
{
    while (sealer->resolved < ticket && !sealer->busy && !sealer->first->flight &&
           sealer->store->medium.base)
        seal_group(sealer);
    rouse(sealer, DOZE_NS);
}

/* With the lock. */
static bool await_resolution(struct sealer *sealer, uint64_t ticket, uint64_t deadline)
{
    if (deadline == NEVER)
        lend_a_hand(sealer, ticket);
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
    /* Its records may have reached the disk before the failure. */
    if (after == tickets->count && medium_check(&sealer->store->medium))
        return fail(CONCORDIA_SYSTEM, "ticket %" PRIu64 " may not be sealed: %s", ticket,
                    error_message());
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

int sealer_check_backlog(struct sealer *sealer)
{
    if (sealer->store->medium.base)
        return CONCORDIA_OK;
    pthread_mutex_lock(&sealer->lock);
    uint64_t epochs = sealer->submitted - sealer->resolved, bytes = sealer->staged_bytes;
    pthread_mutex_unlock(&sealer->lock);
    if (epochs >= BACKLOG_EPOCHS || bytes >= BACKLOG_BYTES)
        return fail(CONCORDIA_BUSY, "%s in %" PRIu64 " commits are waiting for the disk already",
                    size_text(bytes).text, epochs);
    return CONCORDIA_OK;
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
