/* Writing bytes one after another, to a medium that may take only whole sectors. */
#ifndef STORE_MEDIUM_STREAM_H
#define STORE_MEDIUM_STREAM_H

#include "store/medium/medium.h"

struct stream {
    struct medium *medium;
    uint64_t offset; /* of the next byte */
    unsigned char partial[MEDIUM_SECTOR_MAX];
};

void stream_begin(struct stream *stream, struct medium *medium);

/* Ends the run so far, and goes on at the start of a sector. */
void stream_seek(struct stream *stream, uint64_t offset);
void stream_put(struct stream *stream, const void *bytes, size_t length);

/* Fills the last sector with zeros, and writes it. */
void stream_end(struct stream *stream);

#endif
