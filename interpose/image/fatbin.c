#include "interpose/image/fatbin.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/util.h"

static int read_packing(const struct fatbin_part_header *header, struct image_part *part)
{
    uint64_t codec = header->flags & (FATBIN_FLAG_LZ4 | FATBIN_FLAG_ZSTD);
    if (!codec && !header->packed_bytes) {
        part->stored_bytes = part->unpacked_bytes = header->payload_bytes;
        return CONCORDIA_OK;
    }
    if (header->packed_bytes > header->payload_bytes)
        return fail(CONCORDIA_INVALID, "packs %" PRIu32 " bytes into a payload of %" PRIu64,
                    header->packed_bytes, header->payload_bytes);
    part->packing = codec == FATBIN_FLAG_LZ4    ? PACKING_LZ4
                    : codec == FATBIN_FLAG_ZSTD ? PACKING_ZSTD
                                                : PACKING_UNKNOWN;
    part->stored_bytes = header->packed_bytes;
    part->unpacked_bytes = header->unpacked_bytes;
    return CONCORDIA_OK;
}

static int read_options(struct slice header, uint32_t options_at, struct image_part *part)
{
    struct fatbin_string options;
    if (!slice_copy(header, options_at, &options, sizeof options) ||
        !slice_holds(header, options.at, options.bytes))
        return fail(CONCORDIA_INVALID, "has its compiler options outside its header");
    part->options = header.bytes + options.at;
    part->options_bytes = strnlen(part->options, options.bytes);
    return CONCORDIA_OK;
}

/* Takes the part that `rest` starts with. A message completes "part 2 of the fatbin ...". */
static int take_part(struct slice *rest, struct image_part *part)
{
    struct fatbin_part_header header;
    if (!slice_copy(*rest, 0, &header, sizeof header))
        return fail(CONCORDIA_INVALID, "is cut short in its header");
    if (header.header_bytes < sizeof header)
        return fail(CONCORDIA_INVALID, "has a header of only %" PRIu32 " bytes",
                    header.header_bytes);
    if (!slice_holds(*rest, header.header_bytes, header.payload_bytes))
        return fail(CONCORDIA_INVALID,
                    "claims %" PRIu32 " + %" PRIu64 " bytes, but only %zu are left",
                    header.header_bytes, header.payload_bytes, rest->length);

    *part = (struct image_part){
        .kind = header.kind == FATBIN_KIND_PTX     ? CODE_PTX
                : header.kind == FATBIN_KIND_CUBIN ? CODE_CUBIN
                                                   : CODE_OTHER,
        .architecture = header.architecture,
        .stored = rest->bytes + header.header_bytes,
    };
    if (header.flags & FATBIN_FLAG_VARIANT_A)
        part->variant = 'a';
    else if (header.flags & FATBIN_FLAG_VARIANT_F)
        part->variant = 'f';
    int status = read_packing(&header, part);
    if (!status && part->kind == CODE_PTX && header.options_at)
        status =
            read_options((struct slice){rest->bytes, header.header_bytes}, header.options_at, part);

    *rest = slice_from(*rest, header.header_bytes + header.payload_bytes);
    return status;
}

int fatbin_read(struct slice input, struct image *image)
{
    struct fatbin_header header;
    if (!slice_copy(input, 0, &header, sizeof header))
        return fail(CONCORDIA_INVALID, "the fatbin is cut short in its header");
    if (header.version != 1)
        return fail(CONCORDIA_UNSUPPORTED, "the fatbin is of version %u, and only 1 is known",
                    header.version);
    if (header.header_bytes < sizeof header)
        return fail(CONCORDIA_INVALID, "the fatbin has a header of only %u bytes",
                    header.header_bytes);
    if (header.parts_bytes > IMAGE_MAX_BYTES - header.header_bytes)
        return fail(CONCORDIA_UNSUPPORTED,
                    "the fatbin claims %" PRIu64 " bytes, over the limit of %" PRIu64,
                    header.parts_bytes, IMAGE_MAX_BYTES);
    image->is_fatbin = true;
    image->bytes = header.header_bytes + header.parts_bytes;
    if (image->bytes > input.length)
        return fail(CONCORDIA_INVALID, "the fatbin is cut short: it has %zu of its %zu bytes",
                    input.length, image->bytes);

    struct slice rest = {input.bytes + header.header_bytes, header.parts_bytes};
    for (size_t capacity = 0; rest.length; image->part_count++) {
        if (image->part_count == IMAGE_MAX_PARTS)
            return fail(CONCORDIA_UNSUPPORTED, "the fatbin has over the limit of %d parts",
                        IMAGE_MAX_PARTS);
        if (!array_reserve(&image->parts, &capacity, image->part_count + 1, sizeof *image->parts))
            return fail_memory();
        int status = take_part(&rest, &image->parts[image->part_count]);
        if (status)
            return fail(status, "part %zu of the fatbin %s", image->part_count + 1,
                        error_message());
    }
    return CONCORDIA_OK;
}
