/*
 * The executor of one CUDA context, as the host sees it. executor.c makes and ends it, residence.c
 * keeps its kernel running, generation.c gives it code, and compute.c and lane.c give it work.
 *
 * Locks are taken in this order: generation_lock, lock, then the gates' or the parking's.
 */
#ifndef PKERNEL_EXECUTOR_H
#define PKERNEL_EXECUTOR_H

#include "base/settings.h"
#include "jit/compile.h"
#include "jit/handlers.h"
#include "pkernel/chooser.h"
#include "pkernel/gates.h"
#include "pkernel/memory.h"

/* Each is an image of its own, so that a new operator costs no new inline kernel. */
enum executor_kernel {
    KERNEL_RESIDENT,
    KERNEL_INLINE,
    KERNEL_COUNT
};

struct generation {
    CUmodule module;
    CUfunction kernel;
    struct generation *older; /* not unloaded yet, which would lengthen the pause of a swap */
};

struct executor {
    CUcontext context;
    struct settings settings;
    int capability, multiprocessors;
    bool launches_block; /* CUDA_LAUNCH_BLOCKING: a launch that stays would never return */
    bool shares_queue;   /* CUDA_DEVICE_MAX_CONNECTIONS=1: every stream is behind the executor */
    int pid;
    unsigned users;
    struct executor *next;

    struct pinned control_memory;
    struct control *control;
    struct parking_spot spot;
    struct gates gates;
    CUstream stream;            /* holds the resident kernel, and nothing behind it */
    CUdeviceptr hash_key, desk; /* one allocation */

    pthread_mutex_t lock;                         /* launches, and the order of gates */
    struct generation *generations[KERNEL_COUNT]; /* NULL until needed */
    struct chooser chooser;

    /* Not among the control's inline_flights: their copy may be queued behind the resident kernel,
     * which must then be free to leave for idleness. */
    _Atomic uint64_t aside_flights;
    unsigned retired; /* older generations */
    bool stays; /* the latest launch waits for work, instead of draining the ring and leaving */
    _Atomic CUresult launch_error;  /* of the latest launch */
    _Atomic CUresult fault;         /* the context is lost */
    _Atomic uint64_t stray_applier; /* the launch that was given up on during a restore */

    pthread_mutex_t generation_lock;
    struct handler_set handlers; /* those of `generations` */
    char *slot_names[OPERATOR_SLOTS];
    _Atomic uint32_t slot_count;
    atomic_bool wants_any_scan, has_any_scan; /* see executor_expect_any_scan */

    pthread_t keeper;
    atomic_bool keeping;
};

/* ---- executor.c ---- */

/* The executor of the current context, made on first use. */
int executor_acquire(struct executor **executor);
void executor_release(struct executor *executor);

/* driver_enter, for the executor's context. */
int executor_enter(const struct executor *executor, struct context_visit *visit);

/* ---- residence.c ---- */

/* The watchdog gave up on a launch that is still there. Calls that wait for it would hang. */
bool executor_is_stuck(const struct executor *executor);

/* Fails if a call that waits for every kernel might never return. */
int executor_check_drain(const struct executor *executor);

/* parking_begin, unless that fails. */
int executor_park(const struct executor *executor);

/* Whether anything forbids a launch to wait for work. */
bool executor_may_stay(const struct executor *executor);

/* With `lock`, for work that either executor could take. `auto` goes by the time between commits.
 */
bool executor_is_chosen(struct executor *executor, bool for_commit);

/* With `lock`, in the context: launches the kernel if it should be there. True: it is running. */
bool executor_summon(struct executor *executor);

/* Relaunches the kernel if tasks have outlived it. Never waits for `lock`. */
void executor_tend(struct executor *executor);

/* With `lock`, in the context: has the kernel leave between two tasks, and waits until it has. */
int executor_dismiss(struct executor *executor, enum exit_cause cause);

/* For each turn of a wait: tends, and now and then asks the driver whether the GPU has faulted. */
int executor_check(struct executor *executor, uint64_t *asked_at);

/* ---- generation.c ---- */

/* In the context: loads handlers for these shapes, as far as they fit, and numbers them. */
int executor_specialise(struct executor *executor, const struct shape *shapes, size_t count,
                        uint32_t *handlers);

/* Has the next executor_specialise build the generic scanner, for a shape that it is not given. */
void executor_expect_any_scan(struct executor *executor);

int executor_define(struct executor *executor, const char *name, const char *source,
                    uint32_t *slot);

/* In the context, with the kernel gone: unloads every generation. */
void executor_unload(struct executor *executor);

/* The image for a set of handlers, which tests also build for GPUs that they do not have. */
int executor_compile(enum executor_kernel kernel, const struct handler_set *handlers,
                     int capability, struct jit_image *image);

/* ---- compute.c ---- */

int executor_submit(struct executor *executor, uint32_t slot, const void *arguments, size_t length,
                    uint64_t *task);
int executor_await(struct executor *executor, uint64_t task, uint64_t deadline);

/* The keeper relaunches the kernel for compute tasks that nobody is waiting for. */
int executor_start_keeper(struct executor *executor);
void executor_stop_keeper(struct executor *executor);

#endif
