/*
 * Lives of a program that may have a standby. Start one as the writer, and once it has opened a
 * store, another to stand by. For a takeover, end the writer and then promote the other.
 */
#ifndef CKPTCTL_STANDBY_H
#define CKPTCTL_STANDBY_H

#include "base/clock.h"
#include "recovery/board.h"
#include "tools/ckptctl/common/process.h"

#define HEARTBEAT_DEFAULT_NS (500 * NS_PER_MS)
#define HEARTBEAT_LEAST_NS (100 * NS_PER_MS)

/* Zeroed, there is none. It may be moved. */
struct life {
    struct process process;
    struct board *board;
    int board_fd;
    char mark[64];

    uint64_t polled_at, stopped_ns;
    struct {
        uint64_t beats, silent_ns;
    } seats[BOARD_SEATS];
};

/* As process_start. */
int life_start(struct life *life, char *const argv[], const int *streams, bool stands_by);

/* The same with CUDA_VISIBLE_DEVICES set to `gpus`, unless that is NULL. */
int life_start_on(struct life *life, char *const argv[], const int *streams, bool stands_by,
                  const char *gpus);

/* Kills all that is left of it, and no other life. Its `process` then says how it ended. */
void life_end(struct life *life);

/* Only frees the board, for a life that may have left something running on purpose. */
void life_forget(struct life *life);

static inline bool life_exists(const struct life *life)
{
    return life->board;
}

/* A store of the API, as its writer. */
bool life_has_opened(const struct life *life);

/* Whether a standby has caught up, in as many processes as the writer has. */
bool life_is_ready(const struct life *standby, const struct life *writer);

/* How long one of its processes has been alive without a heartbeat. Call it often. */
uint64_t life_silence(struct life *life);

/* A writer whose group has started again without it, or a standby that cannot go on. */
bool life_has_resigned(const struct life *life);

void life_promote(struct life *standby);

#endif
