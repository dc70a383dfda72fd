#include "tools/softgpu/machine/queues.h"

#include <fenv.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "base/thread.h"
#include "tools/softgpu/machine/pages.h"
#include "tools/softgpu/machine/settings.h"
#include "tools/softgpu/support.h"

struct operation {
    struct operation *next;
    struct work *work;
    struct operation **predecessors;
    unsigned predecessor_count;
    _Atomic unsigned references;
    _Atomic uint64_t finished;
    bool awaited;
};

struct queue {
    struct operation *head, *tail;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work_finished;
static struct queue queues[QUEUES_MAX + 1]; /* errands come after the last real queue */
static unsigned unfinished, idle_workers;
static bool watched; /* an idle worker is polling for work that is not ready */
static _Atomic CUresult sticky_error;
static _Thread_local bool is_worker;

void *work_create(size_t size, void (*run)(const struct work *work))
{
    struct work *work = allocate(size);

    *work = (struct work){.size = size, .run = run};
    return work;
}

struct work *work_copy(const struct work *work)
{
    return memcpy(allocate(work->size), work, work->size);
}

struct operation *operation_create(struct work *work)
{
    struct operation *operation = allocate(sizeof *operation);

    operation->work = work;
    operation->references = 1;
    return operation;
}

void operation_follow(struct operation *operation, struct operation *predecessor)
{
    if (operation_finished(predecessor))
        return;
    operation->predecessors = must_have(
        reallocarray(operation->predecessors, operation->predecessor_count + 1, sizeof(void *)));
    operation->predecessors[operation->predecessor_count++] = operation_hold(predecessor);
}

struct operation *operation_hold(struct operation *operation)
{
    if (operation)
        operation->references++;
    return operation;
}

void operation_release(struct operation *operation)
{
    if (operation && --operation->references == 0) {
        free(operation->predecessors);
        free(operation);
    }
}

uint64_t operation_finished(const struct operation *operation)
{
    return operation ? operation->finished : 1;
}

static bool predecessors_finished(struct operation *operation)
{
    for (; operation->predecessor_count; operation->predecessor_count--) {
        struct operation *last = operation->predecessors[operation->predecessor_count - 1];
        if (!last->finished)
            return false;
        operation_release(last);
    }
    return true;
}

/* A queue whose head can be issued, or NULL; then `polls` says if one waits for a change in memory.
 */
static struct queue *find_issuable(bool *polls)
{
    *polls = false;
    for (struct queue *queue = queues; queue <= &queues[machine.queues]; queue++) {
        if (!queue->head || !predecessors_finished(queue->head))
            continue;
        const struct work *work = queue->head->work;
        if (sticky_error || !work || !work->ready || work->ready(work))
            return queue;
        *polls = true;
    }
    return NULL;
}

/* The last to fall asleep is woken first, so that spare workers do not make every kernel cold. */
static struct sleeper {
    pthread_cond_t wake;
    struct sleeper *below;
} * sleepers;

static void sleep_until(struct sleeper *self, uint64_t deadline)
{
    self->below = sleepers;
    sleepers = self;
    condition_wait(&self->wake, &lock, deadline);
    struct sleeper **place = &sleepers;
    while (*place && *place != self)
        place = &(*place)->below;
    if (*place)
        *place = self->below;
}

static void wake_one(void)
{
    if (!sleepers)
        return;
    pthread_cond_signal(&sleepers->wake);
    sleepers = sleepers->below;
}

static void *serve(void *unused);

/* There are as many workers as operations have ever run at once, so none can starve another. */
static void summon_if_needed(void)
{
    bool polls;
    pthread_t thread;

    if (!find_issuable(&polls) && (!polls || watched))
        return;
    if (idle_workers) {
        wake_one();
    } else if (thread_start(&thread, "softgpu", serve, NULL) == CONCORDIA_OK) {
        pthread_detach(thread);
        idle_workers++;
    } else {
        complain("%s", error_message());
        abort();
    }
}

static void issue(struct queue *queue)
{
    struct operation *operation = queue->head;
    struct work *work = operation->work;

    queue->head = operation->next;
    if (work && work->run && (!sticky_error || queue == &queues[machine.queues])) {
        idle_workers--;
        summon_if_needed();
        pthread_mutex_unlock(&lock);
        work->run(work);
        pthread_mutex_lock(&lock);
        idle_workers++;
    }
    free(work);
    operation->finished = clock_now();
    if (--unfinished == 0 || operation->awaited)
        pthread_cond_broadcast(&work_finished);
    operation_release(operation);
}

static void *serve(void *unused)
{
    struct sleeper self;
    condition_init(&self.wake);
    is_worker = true;
    fesetenv(FE_DFL_ENV);
    prctl(PR_SET_TIMERSLACK, 1UL);
    pthread_mutex_lock(&lock);
    for (;;) {
        bool polls;
        struct queue *queue = find_issuable(&polls);

        if (queue) {
            issue(queue);
        } else if (polls && !watched) {
            watched = true;
            sleep_until(&self, clock_now() + POLL_INTERVAL_NS);
            watched = false;
        } else {
            sleep_until(&self, NEVER);
        }
    }
    return unused;
}

void queues_init(void)
{
    condition_init(&work_finished);
}

void operation_submit(struct operation *operation, unsigned queue)
{
    struct queue *chosen = &queues[queue];

    pthread_mutex_lock(&lock);
    *(chosen->head ? &chosen->tail->next : &chosen->head) = operation_hold(operation);
    chosen->tail = operation;
    unfinished++;
    if (chosen->head == operation)
        summon_if_needed();
    pthread_mutex_unlock(&lock);
}

void queues_run_errand(struct work *work)
{
    struct operation *operation = operation_create(work);

    operation_submit(operation, machine.queues);
    operation_release(operation);
}

void operation_wait(struct operation *operation)
{
    pthread_mutex_lock(&lock);
    while (!operation_finished(operation)) {
        operation->awaited = true;
        pthread_cond_wait(&work_finished, &lock);
    }
    pthread_mutex_unlock(&lock);
}

void queues_drain(void)
{
    pthread_mutex_lock(&lock);
    while (unfinished)
        pthread_cond_wait(&work_finished, &lock);
    pthread_mutex_unlock(&lock);
}

bool queues_are_calling(void)
{
    return is_worker;
}

/* Only work calls this, and its worker then finds that the queues can be emptied. */
bool device_fail(CUresult error)
{
    CUresult none = CUDA_SUCCESS;
    bool first = atomic_compare_exchange_strong(&sticky_error, &none, error);

    __atomic_store_n(&device->stopped, 1, __ATOMIC_RELEASE);
    return first;
}

CUresult device_error(void)
{
    return sticky_error;
}
