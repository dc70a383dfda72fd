#include "tools/gpu-kit/probes/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"

int nameless_file(const char *folder, uint64_t bytes, int *fd)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/concordia-probe-XXXXXX", folder ? folder : "memfd:");
    *fd = folder ? mkstemp(path) : memfd_create("concordia-probe", 0);
    if (*fd < 0)
        return fail_errno("cannot create %s", path);
    if (folder)
        unlink(path);
    errno = posix_fallocate(*fd, 0, (off_t)bytes);
    if (errno == 0)
        return CONCORDIA_OK;
    int status = fail_errno("cannot allocate %s", path);
    close(*fd);
    return status;
}
