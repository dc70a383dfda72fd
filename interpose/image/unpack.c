/* A part's code, out of whatever it is packed with. */
#include "interpose/image/image.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/util.h"
#include "interpose/image/libraries.h"

static int check_limits(const struct image_part *part)
{
    if (part->unpacked_bytes > PART_MAX_BYTES || part->stored_bytes > PART_MAX_BYTES)
        return fail(CONCORDIA_UNSUPPORTED,
                    "the code claims %" PRIu64 " bytes, over the limit of %" PRIu64,
                    max_u64(part->unpacked_bytes, part->stored_bytes), PART_MAX_BYTES);
    if (part->unpacked_bytes > max_u64(PART_SMALL_BYTES, part->stored_bytes * PART_MAX_EXPANSION))
        return fail(CONCORDIA_UNSUPPORTED,
                    "the code claims to unpack from %zu to %zu bytes, over the limit of %d times",
                    part->stored_bytes, part->unpacked_bytes, PART_MAX_EXPANSION);
    return CONCORDIA_OK;
}

static int unpack_lz4(const struct image_part *part, char *code, size_t *length)
{
    int status = liblz4_load();
    if (status)
        return status;
    int made = libs.LZ4_decompress_safe(part->stored, code, (int)part->stored_bytes,
                                        (int)part->unpacked_bytes);
    if (made < 0)
        return fail(CONCORDIA_INVALID, "the code's LZ4 block is damaged");
    *length = (size_t)made;
    return CONCORDIA_OK;
}

static int unpack_zstd(const struct image_part *part, char *code, size_t *length)
{
    int status = libzstd_load();
    if (status)
        return status;
    *length = libs.ZSTD_decompress(code, part->unpacked_bytes, part->stored, part->stored_bytes);
    if (libs.ZSTD_isError(*length))
        return fail(CONCORDIA_INVALID, "the code's zstd frame is damaged: %s",
                    libs.ZSTD_getErrorName(*length));
    return CONCORDIA_OK;
}

static int unpack(const struct image_part *part, char *code, size_t *length)
{
    switch (part->packing) {
    case PACKING_NONE:
        *length = part->unpacked_bytes;
        memcpy(code, part->stored, *length);
        return CONCORDIA_OK;
    case PACKING_LZ4:
        return unpack_lz4(part, code, length);
    case PACKING_ZSTD:
        return unpack_zstd(part, code, length);
    default:
        return fail(CONCORDIA_UNSUPPORTED, "the code is packed with neither LZ4 nor zstd");
    }
}

int image_unpack(const struct image_part *part, char **code, size_t *length)
{
    *code = NULL;
    *length = 0;
    int status = check_limits(part);
    if (status)
        return status;
    char *bytes = malloc(part->unpacked_bytes + 1);
    if (!bytes)
        return fail_memory();
    size_t made;
    status = unpack(part, bytes, &made);
    if (!status && made != part->unpacked_bytes)
        status = fail(CONCORDIA_INVALID, "the code unpacks to %zu bytes, but its header says %zu",
                      made, part->unpacked_bytes);
    if (status) {
        free(bytes);
        return status;
    }
    bytes[made] = '\0';
    *code = bytes;
    *length = part->kind == CODE_PTX ? strlen(bytes) : made;
    return CONCORDIA_OK;
}
