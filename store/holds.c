#include "store/holds.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/util.h"

#define FIRST_BYTE 1 /* the one before is the writer's lock */

/* A count of 0 runs to the end. */
static struct flock bytes_for(short type, uint64_t sequence, uint64_t count)
{
    return (struct flock){.l_type = type,
                          .l_whence = SEEK_SET,
                          .l_start = (off_t)(FIRST_BYTE + sequence),
                          .l_len = (off_t)count};
}

static void set(const struct medium *medium, short type, uint64_t sequence, uint64_t count)
{
    struct flock lock = bytes_for(type, sequence, count);
    fcntl(medium->fd, F_OFD_SETLK, &lock);
}

void hold_take(const struct medium *medium, uint64_t sequence)
{
    set(medium, F_RDLCK, sequence, 1);
    set(medium, F_UNLCK, sequence + 1, 0);
    if (sequence > 0)
        set(medium, F_UNLCK, 0, sequence);
}

void hold_drop(const struct medium *medium)
{
    set(medium, F_UNLCK, 0, 0);
}

uint64_t holds_oldest(const struct medium *medium, uint64_t from, uint64_t to)
{
    while (from < to) {
        struct flock lock = bytes_for(F_WRLCK, from, to - from);
        if (fcntl(medium->fd, F_OFD_GETLK, &lock) != 0 || lock.l_type == F_UNLCK)
            break;
        to = max_u64((uint64_t)lock.l_start, FIRST_BYTE + from) - FIRST_BYTE;
    }
    return to;
}

uint64_t holds_limit(struct holds *holds, const struct medium *medium, uint64_t floor,
                     uint64_t newest)
{
    uint64_t oldest = holds_oldest(medium, floor, newest);
    if (oldest == newest || oldest > holds->pressed_sequence)
        holds->deadline = 0;
    if (holds->deadline == 0 || clock_now() < holds->deadline)
        return oldest;
    return holds_oldest(medium, holds->pressed_sequence + 1, newest);
}

void holds_press(struct holds *holds, uint64_t limit, uint64_t newest)
{
    if (limit == newest || holds->deadline != 0)
        return;
    holds->pressed_sequence = newest;
    holds->deadline = clock_now() + holds->patience_ns;
}
