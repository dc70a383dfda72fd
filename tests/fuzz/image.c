/* The reader of fatbins and other images, with the choice of a part and its unpacking. */
#include "interpose/image/image.h"
#include "base/error.h"
#include "base/util.h"
#include "tests/fuzz/fuzz.h"

static void check_part(const struct image_part *part, const char *start, const char *end)
{
    const char *stored = part->stored;
    require(stored >= start && stored <= end && part->stored_bytes <= (size_t)(end - stored));
    require(!part->options_bytes ||
            (part->options >= start && part->options + part->options_bytes <= end));
    char *code;
    size_t length;
    if (image_unpack(part, &code, &length) == CONCORDIA_OK)
        require(length <= part->unpacked_bytes && code[length] == '\0');
    free(code);
}

/* A load call gives no length, and must find the same in memory that ends where the image does. */
static void check_without_length(const uint8_t *bytes, const struct image *image)
{
    bool is_text = !image->is_fatbin && image->parts[0].kind == CODE_PTX;
    char *copy = calloc(image->bytes + is_text, 1);
    require(copy);
    memcpy(copy, bytes, image->bytes);
    struct image again;
    require(image_read(copy, IMAGE_LENGTH_UNKNOWN, &again) == CONCORDIA_OK);
    require(again.bytes == image->bytes && again.part_count == image->part_count);
    image_free(&again);
    free(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct image image;
    error_set("%s", "");
    if (image_read(bytes, length, &image)) {
        require(error_message()[0] && image.part_count == 0);
        return 0;
    }
    require(image.bytes <= length);
    for (size_t i = 0; i < image.part_count; i++)
        check_part(&image.parts[i], (const char *)bytes, (const char *)bytes + image.bytes);
    static const unsigned capabilities[] = {80, 87, 90, 103};
    for (size_t i = 0; i < COUNT_OF(capabilities); i++) {
        const struct image_part *chosen = image_choose(&image, capabilities[i]);
        require(chosen ? chosen->architecture <= capabilities[i] && chosen->kind != CODE_OTHER
                       : !image_choose_ptx(&image, capabilities[i]));
    }
    check_without_length(bytes, &image);
    image_free(&image);
    return 0;
}
