#include "tests/image/harness.h"

#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

/* Mapped, so that LeakSanitizer does not ask for it back. */
static char *allocate(size_t length)
{
    char *bytes = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert(bytes != MAP_FAILED);
    return bytes;
}

void bytes_append(struct bytes *to, const void *bytes, size_t length)
{
    char *longer = allocate(to->length + length + 1);
    if (to->length)
        memcpy(longer, to->at, to->length);
    memcpy(longer + to->length, bytes, length);
    *to = (struct bytes){longer, to->length + length};
}

struct bytes bytes_copy(const void *bytes, size_t length)
{
    struct bytes copy = {0};
    bytes_append(&copy, bytes, length);
    return copy;
}

struct bytes bytes_of_file(const char *path)
{
    FILE *file = fopen(path, "re");
    ck_assert_msg(file && fseek(file, 0, SEEK_END) == 0, "cannot read %s", path);
    struct bytes bytes = {.length = (size_t)ftell(file)};
    bytes.at = allocate(bytes.length + 1);
    rewind(file);
    ck_assert_uint_eq(fread(bytes.at, 1, bytes.length, file), bytes.length);
    fclose(file);
    return bytes;
}

struct bytes fixture(const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, FIXTURES "%s", name);
    return bytes_of_file(path);
}

const char *listing(const char *name)
{
    char path[NAME_MAX];
    snprintf(path, sizeof path, "../listings/%s.txt", name);
    return fixture(path).at;
}

const char *bytes_save(struct bytes bytes, const char *name)
{
    const char *path = scratch_path(name);
    FILE *file = fopen(path, "we");
    ck_assert(file && fwrite(bytes.at, 1, bytes.length, file) == bytes.length);
    ck_assert_int_eq(fclose(file), 0);
    return path;
}

const char *against_guard(const void *bytes, size_t length)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), room = round_up(length, page);
    char *pages = allocate(room + page);
    char *copy = memcpy(pages + room - length, bytes, length);
    ck_assert(mprotect(pages, room, PROT_READ) == 0 &&
              mprotect(pages + room, page, PROT_NONE) == 0);
    return copy;
}

struct fatbin_part_header *first_part(struct bytes fatbin)
{
    return (struct fatbin_part_header *)(fatbin.at + sizeof(struct fatbin_header));
}

void assert_ok(int status)
{
    ck_assert_msg(status == CONCORDIA_OK, "%s", error_message());
}

void assert_fails(int status, int expected, const char *message)
{
    ck_assert_msg(status == expected, "status %d, after \"%s\"", status, error_message());
    assert_contains(error_message(), message);
}
