/* `run --standby`: keeping a standby beside the writer, and deciding when it takes over. */
#ifndef CKPTCTL_SUCCESSION_H
#define CKPTCTL_SUCCESSION_H

#include "tools/ckptctl/supervision/standby.h"
#include "tools/ckptctl/supervision/watch.h"

#define SUCCESSION_POLL_NS (10 * NS_PER_MS)

/* Set the first three, and zero the rest. */
struct succession {
    char *const *argv;
    uint64_t heartbeat_ns;
    const char *spare_gpus; /* NULL: a standby shares the writer's */

    struct life standby;
    bool writer_has_spare_gpus, writer_was_standby;
    bool is_last_life; /* so a standby could never take over */
    bool is_ready, is_refused;
    uint64_t next_start, pause_ns;
};

/* Starts a standby when one is due. True: the writer has to go, and the user has been told why. */
bool succession_tend(struct succession *succession, struct life *writer, const struct watch *watch);

/* Part of that: says once that a program which is logged automatically can have no standby. */
void succession_refuse_replay(struct succession *succession, const struct life *writer,
                              const struct watch *watch);

bool succession_has_heir(struct succession *succession);

/* In the place of a writer that has been ended: promotes the standby, or else starts the program.
 */
int succession_next(struct succession *succession, struct life *writer, bool is_last);

void succession_dismiss(struct succession *succession);

#endif
