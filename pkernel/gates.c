#include "pkernel/gates.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/thread.h"

/* Numbers start just short of the wrap, so that every run crosses it early instead of rarely. */
#define FIRST_GATE (UINT32_MAX - 40)

/* The watchdog counts its own wake-ups, so time in which the process was stopped is not held
 * against the executor. */
#define TICKS_PER_TIMEOUT 8

static struct gate_words *words_of(const struct gates *gates, uint32_t number)
{
    return &gates->spot->control->gates[number % GATES];
}

static enum gate_state state_of(const struct gates *gates, const struct gate_record *record)
{
    if (words_of(gates, record->number)->cancelled == record->number)
        return GATE_CANCELLED;
    return ring_passed(&gates->spot->control->ring, record->end) ? GATE_SERVED : GATE_PENDING;
}

static bool is_owed(const struct gates *gates, const struct gate_record *record)
{
    return record->held && state_of(gates, record) == GATE_PENDING;
}

static bool stream_is_waiting(const struct gates *gates)
{
    for (const struct gate_record *record = gates->records; record < gates->records + GATES;
         record++)
        if (is_owed(gates, record) && words_of(gates, record->number)->doorbell == record->number)
            return true;
    return false;
}

static void trip(struct gates *gates)
{
    /* Void before open: what the executor reads once the stream runs on must never be sealed. */
    for (const struct gate_record *record = gates->records; record < gates->records + GATES;
         record++)
        if (is_owed(gates, record)) {
            words_of(gates, record->number)->cancelled = record->number;
            words_of(gates, record->number)->open = record->number;
        }
    /* Only this launch can have missed the cancellations. */
    gates->spot->control->dismissed[EXIT_WATCHDOG] = gates->spot->launch;
    gates->trips++;
}

static void *watch(void *argument)
{
    struct gates *gates = argument;
    uint64_t last_head = 0;
    unsigned stalled_ticks = 0;
    pthread_mutex_lock(&gates->lock);
    while (gates->watching) {
        condition_wait(&gates->wake, &gates->lock,
                       clock_now() + gates->timeout_ns / TICKS_PER_TIMEOUT);
        uint64_t head = gates->spot->control->ring.head;
        stalled_ticks = head == last_head && stream_is_waiting(gates) ? stalled_ticks + 1 : 0;
        last_head = head;
        if (stalled_ticks > TICKS_PER_TIMEOUT)
            trip(gates);
    }
    pthread_mutex_unlock(&gates->lock);
    return NULL;
}

int gates_start(struct gates *gates, struct parking_spot *spot, uint64_t timeout_ns)
{
    *gates = (struct gates){.spot = spot,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .next = FIRST_GATE,
                            .timeout_ns = timeout_ns,
                            .watching = true};
    for (uint32_t number = FIRST_GATE - GATES; number != FIRST_GATE; number++)
        words_of(gates, number)->doorbell = words_of(gates, number)->open = number;
    condition_init(&gates->wake);
    int status = thread_start(&gates->watchdog, "concordia-watch", watch, gates);
    if (status)
        gates->watching = false;
    return status;
}

void gates_stop(struct gates *gates)
{
    if (!gates->watching)
        return;
    pthread_mutex_lock(&gates->lock);
    gates->watching = false;
    pthread_cond_signal(&gates->wake);
    pthread_mutex_unlock(&gates->lock);
    pthread_join(gates->watchdog, NULL);
}

bool gates_next(struct gates *gates, const void *owner, uint32_t *number)
{
    struct ring *ring = &gates->spot->control->ring;
    pthread_mutex_lock(&gates->lock);
    *number = gates->next;
    const struct gate_record *last = &gates->records[*number % GATES];
    /* Neither the last user's stream nor a late executor may store an older number after ours. */
    bool available = !last->held && words_of(gates, *number)->doorbell == *number - GATES &&
                     ring_passed(ring, last->end);
    if (owner != gates->owner && !ring_passed(ring, gates->end))
        available = false;
    if (available) {
        words_of(gates, *number)->cancelled = *number - 1;
        gates->owner = owner;
    }
    pthread_mutex_unlock(&gates->lock);
    return available;
}

static void pass(struct gates *gates)
{
    words_of(gates, gates->next)->open = gates->next;
    gates->next++;
}

void gates_pass(struct gates *gates)
{
    pthread_mutex_lock(&gates->lock);
    pass(gates);
    pthread_mutex_unlock(&gates->lock);
}

bool gates_accept(struct gates *gates, const struct task *tasks, unsigned count)
{
    struct control *control = gates->spot->control;
    pthread_mutex_lock(&gates->lock);
    control->gates_accepted++; /* a full fence; pairs with start_draining on the device */
    uint64_t launch = gates->spot->launch, end = 0;
    if (control->state == executor_state(launch, PHASE_RUNNING) &&
        control->dismissed[EXIT_WATCHDOG] != launch)
        end = ring_push(&control->ring, tasks, count);
    if (end) {
        gates->records[gates->next % GATES] = (struct gate_record){gates->next, true, end};
        gates->end = end;
        gates->next++;
    } else {
        control->gates_accepted--;
        pass(gates);
    }
    pthread_mutex_unlock(&gates->lock);
    return end != 0;
}

enum gate_state gates_state(struct gates *gates, uint32_t number)
{
    pthread_mutex_lock(&gates->lock);
    enum gate_state state = state_of(gates, &gates->records[number % GATES]);
    pthread_mutex_unlock(&gates->lock);
    return state;
}

enum gate_state gates_release(struct gates *gates, uint32_t number, bool cancel)
{
    struct gate_record *record = &gates->records[number % GATES];
    pthread_mutex_lock(&gates->lock);
    if (cancel && is_owed(gates, record))
        trip(gates);
    enum gate_state state = state_of(gates, record);
    record->held = false;
    pthread_mutex_unlock(&gates->lock);
    return state;
}
