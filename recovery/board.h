/*
 * What `ckptctl run --standby` and the processes of one life of its program tell each other: a page
 * of shared memory, whose path is in CONCORDIA_BOARD.
 *
 * A process with a store open has a seat, and holds a lock on the byte with the seat's number. The
 * supervisor holds one on the byte after those. So each knows when the other has gone.
 */
#ifndef RECOVERY_BOARD_H
#define RECOVERY_BOARD_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define BOARD_VERSION 1
#define BOARD_SEATS 64
#define BOARD_SUPERVISOR BOARD_SEATS

struct seat {
    _Atomic uint64_t beats;
    atomic_uint is_ready; /* a standby that has only its orders to wait for */
};

struct board {
    uint32_t version;
    atomic_uint stands_by;    /* the supervisor's; cleared once the last writer has been killed */
    atomic_uint has_opened;   /* a store of the API, as its writer */
    atomic_uint has_resigned; /* it is of no more use, and asks to be killed */
    struct seat seats[BOARD_SEATS];
};

/* ---- For both sides ---- */

bool board_lock(int fd, int byte);

/* The process that holds it; -1 for one that is out of sight; 0 if there is none. */
int board_holder(int fd, int byte);

void board_promote(struct board *board);

/* ---- For the program. With no board these do nothing, and it is no standby. ---- */

/* Around the life of each store that may write. `path` may be NULL. */
void board_enter(const char *path);
void board_leave(void);

void board_note_opened(void);
void board_resign(void);

bool board_stands_by(void);

/* Says that this standby is ready, and waits that long for its promotion. */
bool board_await_promotion(uint64_t timeout_ns);

/* Ends a standby with this thread's message. Were it to run on, there would be two of the program.
 */
_Noreturn void board_withdraw(void);

#endif
