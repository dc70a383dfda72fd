#include "tools/ckptctl/supervision/standby.h"

#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/util.h"

/* A longer gap between polls means that we were held up, and the program most likely with us. */
#define LONGEST_GAP_NS (50 * NS_PER_MS)

/* It has no name in any folder, so nothing is left behind however we end. */
static int make_board(struct life *life)
{
    int fd = memfd_create("concordia-board", MFD_CLOEXEC);
    void *board = MAP_FAILED;
    if (fd >= 0 && ftruncate(fd, sizeof *life->board) == 0 && board_lock(fd, BOARD_SUPERVISOR))
        board = mmap(NULL, sizeof *life->board, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (board == MAP_FAILED) {
        int status = fail_errno("cannot share memory with the program");
        if (fd >= 0)
            close(fd);
        return status;
    }
    *life = (struct life){.board = board, .board_fd = fd, .polled_at = clock_now()};
    snprintf(life->mark, sizeof life->mark, "CONCORDIA_BOARD=/proc/%d/fd/%d", getpid(), fd);
    return CONCORDIA_OK;
}

int life_start(struct life *life, char *const argv[], const int *streams, bool stands_by)
{
    return life_start_on(life, argv, streams, stands_by, NULL);
}

int life_start_on(struct life *life, char *const argv[], const int *streams, bool stands_by,
                  const char *gpus)
{
    char *visible = NULL;
    if (gpus && asprintf(&visible, "CUDA_VISIBLE_DEVICES=%s", gpus) < 0)
        return fail_memory();
    /* What a standby does with a GPU before it opens its store is not to be logged. */
    char *variables[4] = {life->mark}, **next = variables + 1;
    if (stands_by)
        *next++ = "CONCORDIA_AUTO=0";
    *next = visible;

    int status = make_board(life);
    if (!status) {
        life->board->version = BOARD_VERSION;
        life->board->stands_by = stands_by;
        status = process_start_with(&life->process, argv, streams, variables);
    }
    if (status)
        life_forget(life);
    free(visible);
    return status;
}

void life_end(struct life *life)
{
    if (!life_exists(life))
        return;
    /* From the top down, so that no script runs on after its command has died. */
    process_end_marked(&life->process, life->mark);
    /* A process may have overwritten its variables with a title. */
    for (int seat = 0; seat < BOARD_SEATS; seat++) {
        pid_t holder = board_holder(life->board_fd, seat);
        if (holder > 0)
            kill(holder, SIGKILL);
    }
    life_forget(life);
}

void life_forget(struct life *life)
{
    if (!life_exists(life))
        return;
    munmap(life->board, sizeof *life->board);
    close(life->board_fd);
    life->board = NULL;
}

bool life_has_opened(const struct life *life)
{
    return life_exists(life) && life->board->has_opened;
}

static bool is_taken(const struct life *life, int seat)
{
    return life_exists(life) && life->board->seats[seat].beats > 0 &&
           board_holder(life->board_fd, seat);
}

bool life_is_ready(const struct life *standby, const struct life *writer)
{
    int ready = 0, wanted = 0;
    for (int seat = 0; seat < BOARD_SEATS; seat++) {
        ready += is_taken(standby, seat) && standby->board->seats[seat].is_ready;
        wanted += is_taken(writer, seat);
    }
    return ready > 0 && ready >= wanted;
}

uint64_t life_silence(struct life *life)
{
    uint64_t now = clock_now(), gap = min_u64(now - life->polled_at, LONGEST_GAP_NS);
    life->polled_at = now;
    uint64_t longest = 0;
    bool has_seat = false;
    for (int seat = 0; life_exists(life) && seat < BOARD_SEATS; seat++) {
        uint64_t beats = life->board->seats[seat].beats;
        bool is_seated = is_taken(life, seat),
             is_silent = is_seated && beats == life->seats[seat].beats;
        has_seat |= is_seated;
        life->seats[seat].beats = beats;
        life->seats[seat].silent_ns = is_silent ? life->seats[seat].silent_ns + gap : 0;
        longest = max_u64(longest, life->seats[seat].silent_ns);
    }
    /* There is no heartbeat until it opens a store. */
    bool is_stopped = !has_seat && life_exists(life) && process_is_stopped(&life->process);
    life->stopped_ns = is_stopped ? life->stopped_ns + gap : 0;
    return max_u64(longest, life->stopped_ns);
}

bool life_has_resigned(const struct life *life)
{
    return life_exists(life) && life->board->has_resigned;
}

void life_promote(struct life *standby)
{
    board_promote(standby->board);
}
