/* Writes in flight from one buffer to one file, by liburing. One thread at a time may call. */
#ifndef STORE_MEDIUM_URING_H
#define STORE_MEDIUM_URING_H

#include <stddef.h>
#include <stdint.h>

struct uring;

/* Loads liburing, with no lock held. */
int uring_prepare(void);

/* NULL if io_uring is missing or forbidden. */
struct uring *uring_open(unsigned depth, void *buffer, size_t buffer_bytes);
void uring_close(struct uring *uring);

/* Both return 0 or an errno. `result` is a write's: its count of bytes, or minus an errno. */
int uring_write(struct uring *uring, unsigned tag, int fd, const void *bytes, size_t length,
                uint64_t offset);
int uring_await(struct uring *uring, unsigned *tag, int *result);

#endif
