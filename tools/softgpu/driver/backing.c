/* Finds out what lies behind a range of host memory. Linux does not pin a disk file's pages. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "tools/softgpu/driver/memory.h"

static const char *after_fields(const char *line, unsigned count)
{
    while (count--) {
        line += strcspn(line, " ");
        line += strspn(line, " ");
    }
    return line;
}

static dev_t parse_device(const char *text, int base)
{
    char *colon;
    unsigned major_number = (unsigned)strtoul(text, &colon, base);

    return *colon ? makedev(major_number, (unsigned)strtoul(colon + 1, NULL, base)) : 0;
}

/* Shared anonymous memory and memfds are on a tmpfs that is mounted nowhere. */
static bool is_internal(dev_t device)
{
    struct stat info;
    int file = memfd_create("softgpu", MFD_CLOEXEC);
    bool internal = fstat(file, &info) == 0 && info.st_dev == device;

    close(file);
    return internal;
}

static bool is_in_memory(dev_t device)
{
    FILE *mounts = fopen("/proc/self/mountinfo", "re");
    char *line = NULL;
    size_t capacity = 0;
    bool found = is_internal(device);

    while (mounts && !found && getline(&line, &capacity, mounts) > 0)
        found = parse_device(after_fields(line, 2), 10) == device &&
                (strstr(line, " - tmpfs ") || strstr(line, " - devtmpfs ") ||
                 strstr(line, " - hugetlbfs "));
    free(line);
    if (mounts)
        fclose(mounts);
    return found;
}

/* A private mapping of any file can be pinned, since writing gives it pages of its own. */
static bool mapping_can_be_pinned(const char *line)
{
    const char *permissions = after_fields(line, 1);

    return strncmp(permissions, "rw", 2) == 0 &&
           (permissions[3] == 'p' || is_in_memory(parse_device(after_fields(line, 3), 16)));
}

bool can_be_pinned(const void *host, size_t bytes)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL, *dash;
    size_t capacity = 0;
    uintptr_t covered = (uintptr_t)host, end = covered + bytes;

    while (maps && covered < end && getline(&line, &capacity, maps) > 0) {
        uintptr_t from = strtoull(line, &dash, 16), to = strtoull(dash + 1, NULL, 16);
        if (to <= covered)
            continue;
        if (from > covered || !mapping_can_be_pinned(line))
            break;
        covered = to;
    }
    free(line);
    if (maps)
        fclose(maps);
    return end > (uintptr_t)host && covered >= end;
}
