#include "interpose/code/source.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/files.h"
#include "base/util.h"
#include "interpose/image/fatbin.h"

/* What fatbinary writes for unpacked PTX on 64-bit Linux. */
#define PART_VERSION 0x0101
#define PART_FLAGS 0x11
#define PART_ALIGNMENT 8

static int choose_for(const struct image *image, unsigned capability, bool force,
                      const struct image_part **ptx)
{
    *ptx = image_choose_ptx(image, capability);
    if (!*ptx)
        return fail(CONCORDIA_UNSUPPORTED, "it has no PTX for sm_%u", capability);
    if (!force && image_choose(image, capability) != *ptx)
        return fail(CONCORDIA_UNSUPPORTED,
                    "sm_%u runs its cubin; CONCORDIA_TRACE=force would run its PTX", capability);
    return CONCORDIA_OK;
}

bool source_parts_are_alike(const struct image_part *a, const struct image_part *b)
{
    return a->kind == b->kind && a->architecture == b->architecture && a->variant == b->variant;
}

static bool has_siblings(const struct image *image, const struct image_part *part)
{
    for (size_t i = 0; i < image->part_count; i++)
        if (&image->parts[i] != part && source_parts_are_alike(&image->parts[i], part))
            return true;
    return false;
}

int source_choose(const struct image *image, const struct gpus *gpus, bool force,
                  struct jit_arguments given, struct source *source)
{
    *source = (struct source){0};
    const struct image_part *part, *other;
    unsigned capability = gpus->at[0].capability;
    int status = choose_for(image, capability, force, &part);
    for (size_t i = 1; i < gpus->count && !status; i++) {
        status = choose_for(image, gpus->at[i].capability, force, &other);
        if (!status && other != part)
            status = fail(CONCORDIA_UNSUPPORTED, "sm_%u and sm_%u run different PTX of its library",
                          capability, gpus->at[i].capability);
    }
    if (!status)
        status = jit_options_add(&source->options, given);
    if (status)
        return status;
    if (has_siblings(image, part))
        return fail(CONCORDIA_UNSUPPORTED, "its fatbin has several PTX modules for sm_%u",
                    part->architecture);
    if (image->part_count > 1 &&
        jit_options_get(&source->options, CU_JIT_TARGET, capability) != capability)
        return fail(CONCORDIA_UNSUPPORTED, "CU_JIT_TARGET chooses among its fatbin's parts");
    source->part = *part;
    return image_unpack(part, &source->text, &source->length);
}

static void read_version(const char *text, struct fatbin_part_header *header)
{
    const char *directive = strstr(text, ".version");
    if (!directive)
        return;
    char *dot;
    header->major = strtoul(directive + strlen(".version"), &dot, 10);
    header->minor = *dot == '.' ? strtoul(dot + 1, NULL, 10) : 0;
}

int source_wrap(const struct image_part *part, const char *text, void **fatbin, size_t *bytes)
{
    struct start {
        struct fatbin_header whole;
        struct fatbin_part_header part;
        struct fatbin_string options;
    };
    size_t text_bytes = strlen(text) + 1,
           options_at = sizeof(struct start) - sizeof(struct fatbin_header);
    struct start start = {
        .whole = {.magic = FATBIN_MAGIC, .version = 1, .header_bytes = sizeof start.whole},
        .part = {.kind = FATBIN_KIND_PTX,
                 .version = PART_VERSION,
                 .header_bytes = round_up(options_at + part->options_bytes + 1, PART_ALIGNMENT),
                 .payload_bytes = round_up(text_bytes, PART_ALIGNMENT),
                 .options_at = sizeof start.part,
                 .architecture = part->architecture,
                 .flags = PART_FLAGS | (part->variant == 'a' ? FATBIN_FLAG_VARIANT_A : 0) |
                          (part->variant == 'f' ? FATBIN_FLAG_VARIANT_F : 0)},
        .options = {options_at, part->options_bytes},
    };
    read_version(text, &start.part);
    start.whole.parts_bytes = start.part.header_bytes + start.part.payload_bytes;

    *bytes = sizeof start.whole + start.whole.parts_bytes;
    char *made = *fatbin = calloc(1, *bytes);
    if (!made)
        return fail_memory();
    memcpy(mempcpy(made, &start, sizeof start), part->options, part->options_bytes);
    memcpy(made + sizeof start.whole + start.part.header_bytes, text, text_bytes);
    return CONCORDIA_OK;
}

int source_read_file(const char *path, char **bytes, size_t *length)
{
    /* A pipe has been drained, and must not be waited for. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return fail_errno("cannot open %s", path);
    struct stat info;
    int status =
        fstat(fd, &info) != 0 || !S_ISREG(info.st_mode) || (uint64_t)info.st_size > IMAGE_MAX_BYTES
            ? fail(CONCORDIA_UNSUPPORTED, "%s is too large, or not a regular file", path)
            : file_read_whole(fd, path, bytes, length);
    close(fd);
    return status;
}
