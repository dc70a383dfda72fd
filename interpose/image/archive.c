#include "interpose/image/archive.h"

#include "base/error.h"
#include "base/text.h"
#include "base/util.h"

/* Reads a decimal field, which is padded with spaces. */
static bool read_number(const char *field, size_t width, uint64_t *value)
{
    char text[sizeof(struct ar_hdr)] = "";
    memcpy(text, field, width);
    text[strcspn(text, " ")] = '\0';
    return parse_count(text, value);
}

/* A name is "short.o/", or "/12" for the one at that offset among the long names. */
static void read_name(const struct archive *archive, const struct ar_hdr *header, char *name)
{
    struct slice source = {header->ar_name, sizeof header->ar_name};
    uint64_t offset;
    if (source.bytes[0] == '/' && read_number(source.bytes + 1, source.length - 1, &offset) &&
        offset < archive->long_names.length)
        source = slice_from(archive->long_names, offset);
    size_t length = min_u64(source.length, NAME_MAX);
    memcpy(name, source.bytes, length);
    name[length] = '\0';
    name[strcspn(name, "/\n")] = '\0';
}

int archive_take(struct archive *archive, struct archive_member *member)
{
    struct ar_hdr header;
    uint64_t bytes;
    if (!slice_copy(archive->rest, 0, &header, sizeof header))
        return fail(CONCORDIA_INVALID, "the archive is cut short in a member's header");
    if (memcmp(header.ar_fmag, ARFMAG, sizeof header.ar_fmag) != 0 ||
        !read_number(header.ar_size, sizeof header.ar_size, &bytes))
        return fail(CONCORDIA_INVALID, "a member of the archive has a damaged header");

    struct slice rest = slice_from(archive->rest, sizeof header);
    member->contents = (struct slice){rest.bytes, min_u64(bytes, rest.length)};
    member->is_cut_short = bytes > rest.length;
    read_name(archive, &header, member->name);
    if (memcmp(header.ar_name, "// ", 3) == 0)
        archive->long_names = member->contents;
    archive->rest = slice_from(rest, min_u64(round_up(bytes, 2), rest.length));
    return CONCORDIA_OK;
}
