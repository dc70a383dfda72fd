#include "store/medium/uring.h"

#include <liburing.h>

#include "base/library.h"
#include "base/util.h"

#define ENTRY_POINTS(X)          \
    X(io_uring_queue_init)       \
    X(io_uring_queue_exit)       \
    X(io_uring_ring_dontfork)    \
    X(io_uring_register_buffers) \
    X(io_uring_get_sqe)          \
    X(io_uring_submit_and_wait)  \
    X(io_uring_peek_batch_cqe)

LIBRARY_DEFINE("liburing.so.2", "to overlap writes to a disk", ENTRY_POINTS);

struct uring {
    struct io_uring ring;
    bool registered; /* ulimit -l may not allow it */
    struct iovec vectors[];
};

int uring_prepare(void)
{
    return library_load(&library);
}

struct uring *uring_open(unsigned depth, void *buffer, size_t buffer_bytes)
{
    if (!library.is_loaded)
        return NULL;
    struct uring *uring = calloc(1, sizeof *uring + depth * sizeof *uring->vectors);
    if (!uring || lib.io_uring_queue_init(depth, &uring->ring, 0) != 0) {
        free(uring);
        return NULL;
    }
    lib.io_uring_ring_dontfork(&uring->ring);
    uring->registered =
        lib.io_uring_register_buffers(&uring->ring, &(struct iovec){buffer, buffer_bytes}, 1) == 0;
    return uring;
}

void uring_close(struct uring *uring)
{
    if (uring)
        lib.io_uring_queue_exit(&uring->ring);
    free(uring);
}

static int enter(struct uring *uring, unsigned completions)
{
    int result;
    while ((result = lib.io_uring_submit_and_wait(&uring->ring, completions)) == -EINTR)
        continue;
    return result < 0 ? -result : 0;
}

int uring_write(struct uring *uring, unsigned tag, int fd, const void *bytes, size_t length,
                uint64_t offset)
{
    struct io_uring_sqe *entry = lib.io_uring_get_sqe(&uring->ring);
    if (!entry)
        return EBUSY;
    /* The only two kinds of write that every kernel with io_uring has. */
    if (uring->registered) {
        io_uring_prep_write_fixed(entry, fd, bytes, (unsigned)length, offset, 0);
    } else {
        uring->vectors[tag] = (struct iovec){(void *)bytes, length};
        io_uring_prep_writev(entry, fd, &uring->vectors[tag], 1, offset);
    }
    entry->user_data = tag;
    return enter(uring, 0);
}

int uring_await(struct uring *uring, unsigned *tag, int *result)
{
    struct io_uring_cqe *completion;
    while (lib.io_uring_peek_batch_cqe(&uring->ring, &completion, 1) == 0) {
        int error = enter(uring, 1);
        if (error)
            return error;
    }
    *tag = (unsigned)completion->user_data;
    *result = completion->res;
    io_uring_cqe_seen(&uring->ring, completion);
    return 0;
}
