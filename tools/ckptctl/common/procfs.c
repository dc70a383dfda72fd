#include "tools/ckptctl/common/procfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "base/util.h"

static int open_file(pid_t id, const char *file)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/%s", id, file);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static pid_t parent_of(pid_t id)
{
    char text[256];
    int fd = open_file(id, "stat");
    if (fd < 0)
        return 0;
    ssize_t length = read(fd, text, sizeof text - 1);
    close(fd);
    text[length > 0 ? length : 0] = '\0';
    const char *name_end = strrchr(text, ')'); /* "ID (NAME) S PARENT ..." */
    return name_end && strlen(name_end) > 4 ? (pid_t)strtol(name_end + 4, NULL, 10) : 0;
}

void procfs_census(struct census *census)
{
    census->count = 0;
    DIR *folder = opendir("/proc");
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        uint64_t id;
        if (parse_count(entry->d_name, &id) &&
            array_reserve(&census->entries, &census->capacity, census->count + 1,
                          sizeof *census->entries))
            census->entries[census->count++] =
                (struct census_entry){(pid_t)id, parent_of((pid_t)id)};
    }
    closedir(folder);
}

/* A process that has given itself a title may have left out the last NUL. */
static char **split_words(const char *text, size_t length)
{
    size_t slots = 2;
    for (size_t i = 0; i < length; i++)
        slots += !text[i];
    char **words = calloc(1, slots * sizeof *words + length + 1);
    if (!words)
        return NULL;
    char *copy = memcpy(words + slots, text, length);
    for (size_t at = 0, count = 0; at < length; at += strlen(copy + at) + 1)
        words[count++] = copy + at;
    return words;
}

char **procfs_words(pid_t id, const char *file)
{
    int fd = open_file(id, file);
    if (fd < 0)
        return NULL;
    char *text = NULL;
    size_t length = 0, capacity = 0;
    ssize_t got = -1;
    while (array_reserve(&text, &capacity, length + 4 * KIB, 1) &&
           (got = read(fd, text + length, capacity - length)) > 0)
        length += (size_t)got;
    close(fd);
    char **words = got == 0 ? split_words(text, length) : NULL;
    free(text);
    return words;
}
