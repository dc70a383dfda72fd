#include "interpose/image/image.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/util.h"
#include "interpose/image/cubin_header.h"
#include "interpose/image/fatbin.h"
#include "interpose/image/target.h"

static int make_single(struct image_part part, struct image *image)
{
    image->parts = malloc(sizeof part);
    if (!image->parts)
        return fail_memory();
    image->bytes = part.unpacked_bytes = part.stored_bytes;
    image->parts[image->part_count++] = part;
    return CONCORDIA_OK;
}

static int read_cubin(struct slice input, struct image *image)
{
    struct cubin_header header;
    int status = cubin_header_read(input, &header);
    if (status)
        return status;
    struct image_part part = {.kind = CODE_CUBIN,
                              .architecture = header.architecture,
                              .variant = header.variant,
                              .stored = input.bytes,
                              .stored_bytes = header.bytes};
    return make_single(part, image);
}

static int read_text(struct slice input, struct image *image)
{
    struct slice text = {input.bytes,
                         strnlen(input.bytes, min_u64(input.length, PART_MAX_BYTES + 1))};
    if (!text_is_ptx(text))
        return fail(CONCORDIA_INVALID,
                    "it is not a fatbin, a cubin, or PTX, which starts with .version");
    if (text.length > PART_MAX_BYTES)
        return fail(CONCORDIA_UNSUPPORTED, "the PTX is over the limit of %" PRIu64 " bytes",
                    PART_MAX_BYTES);
    struct image_part part = {.kind = CODE_PTX, .stored = text.bytes, .stored_bytes = text.length};
    int status = target_of_ptx(text, &part.architecture, &part.variant);
    return status ? status : make_single(part, image);
}

static int read_wrapped(struct slice input, struct image *image)
{
    if (input.length != IMAGE_LENGTH_UNKNOWN)
        return fail(CONCORDIA_INVALID, "it is a fatbin's wrapper, which holds only pointers");
    struct fatbin_wrapper wrapper;
    memcpy(&wrapper, input.bytes, offsetof(struct fatbin_wrapper, name_or_relocatable_fatbins));
    if (wrapper.version != 1 && wrapper.version != 2)
        return fail(CONCORDIA_UNSUPPORTED,
                    "the fatbin's wrapper is of version %" PRIu32 ", and only 1 and 2 are known",
                    wrapper.version);
    input.bytes = wrapper.fatbin;
    if (!input.bytes || !slice_starts_with(input, FATBIN_MAGIC))
        return fail(CONCORDIA_INVALID, "the fatbin's wrapper does not point to a fatbin");
    return fatbin_read(input, image);
}

int image_read(const void *bytes, size_t length, struct image *image)
{
    *image = (struct image){0};
    if (!bytes || length == 0)
        return fail(CONCORDIA_INVALID, "it is empty");
    struct slice input = {bytes, length};
    int status = slice_starts_with(input, FATBIN_WRAPPER_MAGIC) ? read_wrapped(input, image)
                 : slice_starts_with(input, FATBIN_MAGIC)       ? fatbin_read(input, image)
                 : slice_starts_with(input, ELFMAG)             ? read_cubin(input, image)
                                                                : read_text(input, image);
    if (status)
        image_free(image);
    return status;
}

void image_free(struct image *image)
{
    free(image->parts);
    *image = (struct image){0};
}
