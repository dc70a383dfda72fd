/*
 * Getting the resident executors out of the way. Many driver calls wait for every kernel in the
 * context; whoever makes one brackets it with these. None of them calls the driver or waits for it.
 */
#ifndef PKERNEL_PARKING_H
#define PKERNEL_PARKING_H

#include <stdbool.h>
#include <stdint.h>

/* Every executor serves the gates it has accepted and leaves, until all parks have ended. */
void parking_begin(void);
void parking_end(void);

/* Declares that the program's calls are bracketed, without which `auto` never goes resident. */
void parking_announce(void);

/* Parks for good: a cooperative grid may need every SM at any time from now on. */
void parking_forbid_residence(void);

/*
 * A kernel of the program's may be waiting for another process, which waits for this thread. So the
 * runtime asks before a call of its own that waits for every kernel. The guard may take its time.
 */
void parking_guard_drains(bool (*may_drain)(void));
bool parking_may_drain(void);

/* These feed the module_loads and modules_rewritten counters. */
void parking_count_module_load(void);
void parking_count_module_rewritten(void);

/* The executors' side. */

struct control;

struct parking_spot {
    struct control *control;
    _Atomic uint64_t launch; /* the latest, from 1 */
    struct parking_spot *next;
};

void parking_join(struct parking_spot *spot);
void parking_leave(struct parking_spot *spot);

/* Numbers a new launch, which the next park will dismiss. False: a park is under way. */
bool parking_admit(struct parking_spot *spot);

bool parking_is_announced(void);
bool parking_is_forbidden(void);
uint64_t parking_module_loads(void);
uint64_t parking_modules_rewritten(void);

#endif
