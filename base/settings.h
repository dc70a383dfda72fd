/* The CONCORDIA_* variables. docs/operations.md describes them. */
#ifndef BASE_SETTINGS_H
#define BASE_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

enum executor_mode {
    EXECUTOR_AUTO,
    EXECUTOR_RESIDENT,
    EXECUTOR_INLINE
};

enum trace_mode {
    TRACE_AUTO, /* rewrite the PTX that the driver would have compiled */
    TRACE_OFF,
    TRACE_FORCE /* and run PTX in place of a cubin */
};

enum automatic_mode {
    AUTOMATIC_UNLESS_API, /* in a program that has not loaded the runtime by itself */
    AUTOMATIC_OFF,
    AUTOMATIC_ON
};

/* What a drill asks for, as CONCORDIA_FAULT=KIND@N[:MS]. N counts this process's commits from 1. */
enum fault_kind {
    FAULT_NONE,
    FAULT_KILL_COMMIT,  /* kill-commit: SIGKILL with commit N in the log, all but its last record */
    FAULT_KILL_RESTORE, /* kill-restore: SIGKILL after a restore has handled its Nth piece */
    FAULT_DEVICE_ERROR, /* device-error: a kernel faults in the stream, just ahead of commit N */
    FAULT_HANG          /* hang: the executor sticks for MS inside its first commit from N on */
};

struct fault {
    enum fault_kind kind;
    uint64_t at;
    uint64_t hang_ms;
};

#define NCCL_MS_OFF UINT64_MAX

struct settings {
    const char *store;             /* CONCORDIA_STORE, or NULL */
    uint64_t size;                 /* CONCORDIA_SIZE, or 0 */
    enum executor_mode executor;   /* CONCORDIA_EXECUTOR */
    bool strict;                   /* CONCORDIA_STRICT */
    uint64_t idle_ms;              /* CONCORDIA_IDLE_MS */
    uint64_t lifetime_ms;          /* CONCORDIA_LIFETIME_MS */
    uint64_t watchdog_ms;          /* CONCORDIA_WATCHDOG_MS */
    const char *cache;             /* CONCORDIA_CACHE, or NULL */
    const char *nvrtc;             /* CONCORDIA_NVRTC, or NULL */
    enum trace_mode trace;         /* CONCORDIA_TRACE */
    bool audit;                    /* CONCORDIA_AUDIT */
    bool ignores_structs;          /* CONCORDIA_STRUCTS */
    bool fixes_addresses;          /* CONCORDIA_ADDRESSES */
    enum automatic_mode automatic; /* CONCORDIA_AUTO */
    uint64_t every;                /* CONCORDIA_EVERY, or 0 */
    double budget;                 /* CONCORDIA_BUDGET, as a fraction */
    uint64_t hold_ms;              /* CONCORDIA_HOLD_MS */
    const char *overwrite;         /* CONCORDIA_OVERWRITE, or NULL */
    uint64_t group_ms;             /* CONCORDIA_GROUP_MS */
    const char *board;             /* CONCORDIA_BOARD, or NULL */
    uint64_t nccl_ms;              /* CONCORDIA_NCCL_MS, NCCL_MS_OFF, or 0 */
    struct fault fault;            /* CONCORDIA_FAULT */
};

/* Reads the environment, into which the strings point. A bad value is an error that names it. */
int settings_read(struct settings *settings);

#endif
