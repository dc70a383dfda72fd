#include "files.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "allocation.h"
#include "messages.h"

bool file_exists(const char *folder, const char *name)
{
    char *path = format_text("%s/%s", folder, name);
    bool exists = access(path, F_OK) == 0;
    free(path);
    return exists;
}

struct mapping map_file(const char *folder, const char *name)
{
    char *path = format_text("%s/%s", folder, name);
    struct stat info;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || fstat(fd, &info) != 0)
        die("cannot open %s: %m", path);
    if (!S_ISREG(info.st_mode) || info.st_size == 0)
        die("%s is empty, or not a file", path);
    const char *bytes = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        die("cannot map %s: %m", path);
    close(fd);
    free(path);
    return (struct mapping){bytes, (size_t)info.st_size};
}

void unmap_file(struct mapping *mapping)
{
    munmap((void *)mapping->bytes, mapping->size);
}
