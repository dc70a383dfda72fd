#include "store/medium/stream.h"

#include "base/util.h"

void stream_begin(struct stream *stream, struct medium *medium)
{
    stream->medium = medium;
    stream->offset = 0;
}

void stream_seek(struct stream *stream, uint64_t offset)
{
    stream_end(stream);
    stream->offset = offset;
}

void stream_put(struct stream *stream, const void *bytes, size_t length)
{
    size_t sector = stream->medium->sector;
    for (size_t done = 0, piece; done < length; done += piece, stream->offset += piece) {
        size_t held = stream->offset & (sector - 1);
        piece = length - done;
        if (held == 0 && piece >= sector) {
            piece &= ~(sector - 1);
            medium_write(stream->medium, stream->offset, (const char *)bytes + done, piece);
            continue;
        }
        piece = min_u64(piece, sector - held);
        memcpy(stream->partial + held, (const char *)bytes + done, piece);
        if (held + piece == sector)
            medium_write(stream->medium, stream->offset - held, stream->partial, sector);
    }
}

void stream_end(struct stream *stream)
{
    static const unsigned char zeros[MEDIUM_SECTOR_MAX];
    stream_put(stream, zeros, -stream->offset & (stream->medium->sector - 1));
}
