#include "store/medium/medium.h"

#include <errno.h>
#include <inttypes.h>

#include "base/error.h"

#define READ_TRIES 3 /* before a sector is taken for bad */

static void note_outcome(struct medium *medium, int error)
{
    if (error)
        atomic_compare_exchange_strong(&medium->error, &(int){0}, error);
}

int medium_read(struct medium *medium, uint64_t offset, void *bytes, size_t length)
{
    int error = EIO;
    for (int try = 0; try < READ_TRIES && error == EIO; try++)
        error = medium->ops->read(medium, offset, bytes, length);
    if (error == EIO)
        return fail(CONCORDIA_DAMAGED,
                    "the store %s is damaged: the disk cannot read %zu bytes at %" PRIu64,
                    medium->path, length, offset);
    errno = error;
    return error ? fail_errno("cannot read byte %" PRIu64 " of the store %s", offset, medium->path)
                 : CONCORDIA_OK;
}

void medium_write(struct medium *medium, uint64_t offset, const void *bytes, size_t length)
{
    if (!medium->error && length > 0)
        note_outcome(medium, medium->ops->write(medium, offset, bytes, length));
}

void medium_flush(struct medium *medium, uint64_t offset, size_t length)
{
    if (medium->ops->flush)
        medium->ops->flush(medium, offset, length);
}

static int finish(struct medium *medium, enum medium_stage stage)
{
    if (!medium->error)
        note_outcome(medium, medium->ops->finish(medium, stage));
    return medium_check(medium);
}

int medium_barrier(struct medium *medium)
{
    atomic_fetch_add_explicit(&medium->barriers, 1, memory_order_relaxed);
    return finish(medium, MEDIUM_DURABLE);
}

void medium_send(struct medium *medium)
{
    if (!medium->error)
        note_outcome(medium, medium->ops->finish(medium, MEDIUM_SENT));
}

int medium_settle(struct medium *medium)
{
    return finish(medium, MEDIUM_VISIBLE);
}

int medium_check(const struct medium *medium)
{
    if (!medium->error)
        return CONCORDIA_OK;
    errno = medium->error;
    return fail_errno("cannot write the store %s until it is opened again", medium->path);
}
