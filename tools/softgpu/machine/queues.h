/*
 * The hardware queues, the host threads that serve them, and the sticky error that stops them.
 *
 * A queue issues its operations in order. The one at its head holds back the rest until its
 * predecessors have finished and it is ready; once issued, it runs beside whatever follows.
 */
#ifndef SOFTGPU_MACHINE_QUEUES_H
#define SOFTGPU_MACHINE_QUEUES_H

#include <cuda.h>
#include <stdbool.h>

/* The shortest sleep between two looks at memory that someone else will change. */
#define POLL_INTERVAL_NS 70000

/* Heads a flat structure of `size` bytes, which graphs copy. Either function may be NULL. */
struct work {
    size_t size;
    bool (*ready)(const struct work *work);
    void (*run)(const struct work *work);
};

/* Zeroed but for its head. */
void *work_create(size_t size, void (*run)(const struct work *work));
struct work *work_copy(const struct work *work);

/* Work that was submitted. Its references are counted, and NULL is one that has finished. */
struct operation;

void queues_init(void);

/* Takes over `work`, which is NULL for a mere marker. */
struct operation *operation_create(struct work *work);
void operation_follow(struct operation *operation, struct operation *predecessor);
void operation_submit(struct operation *operation, unsigned queue);
struct operation *operation_hold(struct operation *operation);
void operation_release(struct operation *operation);

/* The clock_now() at which it finished, or 0. */
uint64_t operation_finished(const struct operation *operation);
void operation_wait(struct operation *operation);

/* Runs `work` on some thread at once, outside any queue, even after an error. */
void queues_run_errand(struct work *work);

/* Waits until nothing is queued or running. */
void queues_drain(void);

/* Whether the caller is one of the threads that run work. */
bool queues_are_calling(void);

/* Stops the device for good: queued work is dropped and kernels end. True for the first error. */
bool device_fail(CUresult error);
CUresult device_error(void);

#endif
