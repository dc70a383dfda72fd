#include "recovery/board.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sysexits.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/thread.h"

#define BEAT_NS (20 * NS_PER_MS)
#define DISMISSAL_NS NS_PER_S

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct board *_Atomic board;
static int board_fd = -1;
static struct seat *_Atomic seat;
static unsigned store_count;
static bool is_beating;

static struct flock byte_lock(short type, int byte)
{
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
}

/* Locks of the older kind, since a forked child does not inherit those. */
bool board_lock(int fd, int byte)
{
    struct flock wanted = byte_lock(F_WRLCK, byte);
    return fcntl(fd, F_SETLK, &wanted) == 0;
}

int board_holder(int fd, int byte)
{
    struct flock found = byte_lock(F_WRLCK, byte);
    if (fcntl(fd, F_GETLK, &found) != 0 || found.l_type == F_UNLCK)
        return 0;
    return found.l_pid > 0 ? found.l_pid : -1;
}

void board_promote(struct board *promoted)
{
    promoted->stands_by = false;
    syscall(SYS_futex, &promoted->stands_by, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

static void forget_seat(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    seat = NULL;
    store_count = 0;
    is_beating = false;
}

static int map_board(int fd)
{
    struct stat info;
    if (fstat(fd, &info) != 0 || !S_ISREG(info.st_mode) || info.st_size != sizeof(struct board))
        return fail(CONCORDIA_INVALID, "it is no board of this release");
    struct board *mapped = mmap(NULL, sizeof *mapped, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        return fail_errno("cannot map it");
    if (mapped->version != BOARD_VERSION || !board_holder(fd, BOARD_SUPERVISOR)) {
        munmap(mapped, sizeof *mapped);
        return fail(CONCORDIA_INVALID, "no ckptctl of this release has it");
    }
    board_fd = fd;
    board = mapped;
    pthread_atfork(NULL, NULL, forget_seat);
    return CONCORDIA_OK;
}

static void attach(const char *path)
{
    int fd = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK);
    if ((fd < 0 ? fail_errno("cannot open it") : map_board(fd)) == CONCORDIA_OK)
        return;
    notice("there will be no standby: CONCORDIA_BOARD is %s, but %s", path, error_message());
    if (fd >= 0)
        close(fd);
}

static void *beat(void *unused)
{
    for (;; clock_sleep(BEAT_NS)) {
        struct seat *own = seat;
        if (own)
            own->beats++;
    }
    return unused;
}

/* Without a seat nobody watches our heartbeat, which is all that is lost. */
static void take_seat(void)
{
    pthread_t thread;
    if (!is_beating && thread_start(&thread, "concordia-beat", beat, NULL) == CONCORDIA_OK)
        is_beating = pthread_detach(thread) == 0;
    for (int number = 0; is_beating && !seat && number < BOARD_SEATS; number++)
        if (board_lock(board_fd, number)) {
            board->seats[number].is_ready = false;
            board->seats[number].beats++;
            seat = &board->seats[number];
        }
}

void board_enter(const char *path)
{
    pthread_mutex_lock(&lock);
    if (path && !board)
        attach(path);
    store_count++;
    if (board && !seat)
        take_seat();
    pthread_mutex_unlock(&lock);
}

void board_leave(void)
{
    pthread_mutex_lock(&lock);
    if (--store_count == 0 && seat) {
        struct flock none = byte_lock(F_UNLCK, (int)(seat - board->seats));
        fcntl(board_fd, F_SETLK, &none);
        seat = NULL;
    }
    pthread_mutex_unlock(&lock);
}

void board_note_opened(void)
{
    if (board)
        board->has_opened = true;
}

void board_resign(void)
{
    if (board)
        board->has_resigned = true;
}

bool board_stands_by(void)
{
    return board && board->stands_by;
}

bool board_await_promotion(uint64_t timeout_ns)
{
    struct seat *own = seat;
    if (own)
        own->is_ready = true;
    struct timespec timeout = clock_timespec(timeout_ns);
    syscall(SYS_futex, &board->stands_by, FUTEX_WAIT, true, &timeout, NULL, 0);
    if (board->stands_by && !board_holder(board_fd, BOARD_SUPERVISOR)) {
        error_set("its supervisor has gone");
        board_withdraw();
    }
    return !board->stands_by;
}

void board_withdraw(void)
{
    notice("the standby leaves: %s", error_message());
    /* Were we to exit, a script that started us would go on to its next line. */
    board_resign();
    uint64_t deadline = clock_now() + DISMISSAL_NS;
    while (board_holder(board_fd, BOARD_SUPERVISOR) && clock_now() < deadline)
        clock_sleep(BEAT_NS);
    _exit(EX_TEMPFAIL);
}
