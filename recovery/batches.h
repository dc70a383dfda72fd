/* Batches of verified bytes on their way from pinned host memory into a device view. */
#ifndef RECOVERY_BATCHES_H
#define RECOVERY_BATCHES_H

#include "ckpt/device.h"

/* The link takes as long over these as the driver over the call for one copy. */
#define COPY_BYTES_MIN (256 * KIB)
#define COPIES_MAX (INBOX_BYTES / COPY_BYTES_MIN)

#define BATCHES_FLYING_MAX 3

/* Set the first four and zero the rest. Call in the context. */
struct batches {
    const struct view *view;
    struct device *device;
    uint32_t handler;
    CUstream stream;

    struct flight *filling, *flying[BATCHES_FLYING_MAX]; /* the oldest first */
    unsigned flying_count;

    /* Of the batch that is filling. */
    uint64_t room, used;
    struct upload uploads[2 * COPIES_MAX + 1];
    size_t upload_count;
    struct run {
        uint64_t offset, length;
        const unsigned char *source;
    } run; /* the last, which is in neither the plan nor the uploads yet */
};

/* Begins a batch of up to `room` bytes, with a buffer for them if it `is_packed`. */
int batch_begin(struct batches *batches, uint64_t room, bool is_packed);

/* Whether a batch has begun, and can take that many more. */
bool batch_has_room(const struct batches *batches, uint64_t length);

/* For a packed batch: where in its buffer the caller is to put these bytes before it is sent. */
int batch_pack(struct batches *batches, uint64_t offset, uint64_t length, unsigned char **place);

/* For any other: bytes in one registration, in COPIES_MAX runs at most, that stay until it lands.
 */
int batch_add(struct batches *batches, uint64_t offset, const unsigned char *source,
              uint64_t length);

int batch_send(struct batches *batches);

/* Drops a batch that has not been sent, and waits for the rest. Pass the outcome so far. */
int batches_land(struct batches *batches, int status);

#endif
