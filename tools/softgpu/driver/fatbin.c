/* Finds the PTX in a fatbin. This shares nothing with Concordia's reader, which it must check. */
#include <lz4.h>
#include <zstd.h>

#include "tools/softgpu/driver/image.h"
#include "tools/softgpu/driver/limits.h"

#define KIND_PTX 1
#define PACKED_BY_LZ4 0x2000
#define PACKED_BY_ZSTD 0x8000
#define FOR_ONE_ARCHITECTURE 0x100000 /* as in sm_90a */
#define TEXT_BYTES_MAX GIB

struct header {
    uint32_t magic;
    uint16_t version, bytes;
    uint64_t member_bytes;
};

struct member {
    uint16_t kind, version;
    uint32_t header_bytes;
    uint64_t padded_bytes;
    uint32_t packed_bytes, unused_20;
    uint16_t minor, major;
    uint32_t architecture;
    uint64_t unused_32, flags, unused_48, unpacked_bytes;
};

static CUresult damaged(const char *how)
{
    error_set("the fatbin %s", how);
    return CUDA_ERROR_INVALID_IMAGE;
}

static bool can_run(const struct member *member)
{
    return member->kind == KIND_PTX &&
           (member->flags & FOR_ONE_ARCHITECTURE ? member->architecture == COMPUTE_CAPABILITY
                                                 : member->architecture <= COMPUTE_CAPABILITY);
}

static CUresult unpack(const struct member *member, const char *payload, char **text)
{
    size_t packed = member->packed_bytes, wanted = member->unpacked_bytes;

    if (!(member->flags & (PACKED_BY_LZ4 | PACKED_BY_ZSTD))) {
        *text = must_have(strndup(payload, member->padded_bytes));
        return CUDA_SUCCESS;
    }
    if (packed > member->padded_bytes || max_u64(packed, wanted) > TEXT_BYTES_MAX)
        return damaged("gives impossible sizes for its PTX");

    char *unpacked = calloc(1, wanted + 1);
    if (!unpacked)
        return CUDA_ERROR_OUT_OF_MEMORY;

    size_t got = member->flags & PACKED_BY_ZSTD
                     ? ZSTD_decompress(unpacked, wanted, payload, packed)
                     : (size_t)LZ4_decompress_safe(payload, unpacked, (int)packed, (int)wanted);
    if (got != wanted) {
        free(unpacked);
        return damaged("holds PTX that cannot be decompressed");
    }
    *text = unpacked;
    return CUDA_SUCCESS;
}

CUresult fatbin_text(struct image fatbin, char **text)
{
    struct header header;
    struct member member, best = {0};
    const char *payload = NULL;

    if (fatbin.size < sizeof header)
        return damaged("is cut short");
    memcpy(&header, fatbin.bytes, sizeof header);
    if (header.version != 1 || header.bytes != sizeof header)
        return damaged("has an unknown header");
    if (header.member_bytes > fatbin.size - sizeof header)
        return damaged("is cut short");

    const char *at = (const char *)fatbin.bytes + sizeof header;
    for (uint64_t left = header.member_bytes; left;) {
        if (left < sizeof member)
            return damaged("ends within an entry");
        memcpy(&member, at, sizeof member);
        if (member.header_bytes < sizeof member || member.header_bytes > left ||
            member.padded_bytes > left - member.header_bytes)
            return damaged("has an entry that does not fit");
        if (can_run(&member) && (!payload || member.architecture > best.architecture)) {
            best = member;
            payload = at + member.header_bytes;
        }
        at += member.header_bytes + member.padded_bytes;
        left -= member.header_bytes + member.padded_bytes;
    }
    if (payload)
        return unpack(&best, payload, text);
    error_set("the fatbin has no PTX for sm_%u or older", COMPUTE_CAPABILITY);
    return CUDA_ERROR_NO_BINARY_FOR_GPU;
}
