#include "meeting.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "allocation.h"
#include "messages.h"

#define PAUSE_US 1000
#define QUIET_PAUSES 10000

struct offer {
    uint64_t history;
    struct nccl_id id;
};

char *meeting_path(void)
{
    const char *folder = getenv("CONCORDIA_STORE");
    if (!folder || !*folder)
        die("several ranks need CONCORDIA_STORE to name a folder that they all see");
    if (mkdir(folder, 0700) != 0 && errno != EEXIST)
        die("cannot make %s: %m", folder);
    return format_text("%s/nccl-id", folder);
}

int meeting_offer(const char *path, uint64_t history, const struct nccl_id *id)
{
    struct offer offer = {history, *id};
    unlink(path);
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0 || write(file, &offer, sizeof offer) != sizeof offer ||
        fcntl(file, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) != 0)
        die("cannot write %s: %m", path);
    return file;
}

void meeting_withdraw(const char *path, int offer)
{
    unlink(path);
    close(offer);
}

static bool read_offer(const char *path, struct offer *offer)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0 && errno == ENOENT)
        return false;
    struct flock lock = {.l_type = F_RDLCK};
    if (file < 0 || fcntl(file, F_OFD_GETLK, &lock) != 0)
        die("cannot read %s: %m", path);
    bool stands = lock.l_type != F_UNLCK && read(file, offer, sizeof *offer) == sizeof *offer;
    close(file);
    return stands;
}

struct nccl_id meeting_await(const char *path, uint64_t history)
{
    struct offer offer;
    for (uint64_t pauses = 0; !read_offer(path, &offer) || offer.history != history; pauses++) {
        if (pauses == QUIET_PAUSES)
            say("still waiting for rank 0 to write %s", path);
        usleep(PAUSE_US);
    }
    return offer.id;
}
