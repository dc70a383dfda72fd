#include "recovery/group/post.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/util.h"

/* A read that meets a write may see some of each. */
#define READ_TRIES 8

static_assert(sizeof(struct vote) == 56 && sizeof(struct post) == 328, "format");

static uint64_t checksum_of(const struct post *post)
{
    return hash64(&post->version, sizeof *post - sizeof post->checksum, 0);
}

static int open_post(const struct postbox *postbox, uint32_t rank, int flags,
                     char path[static PATH_MAX])
{
    if (snprintf(path, PATH_MAX, "%s/post-%u", postbox->folder, rank) < PATH_MAX)
        return open(path, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
    errno = ENAMETOOLONG;
    return -1;
}

int postbox_open(struct postbox *postbox, uint32_t rank)
{
    char path[PATH_MAX];
    postbox->fd = open_post(postbox, rank, O_RDWR | O_CREAT, path);
    if (postbox->fd < 0)
        return fail_errno("cannot open %s", path);
    int status = private_file_check(postbox->fd, path);
    if (!status && fchmod(postbox->fd, 0600) != 0)
        status = fail_errno("cannot make %s private", path);
    postbox_read(postbox, rank, &postbox->post);
    return status;
}

void postbox_close(struct postbox *postbox)
{
    if (postbox->fd >= 0)
        close(postbox->fd);
    free(postbox->folder);
}

int postbox_publish(struct postbox *postbox)
{
    struct post *post = &postbox->post;
    post->version = POST_VERSION;
    post->checksum = checksum_of(post);
    if (pwrite(postbox->fd, post, sizeof *post, 0) != sizeof *post)
        return fail_errno("cannot write to the other ranks in %s", postbox->folder);
    return CONCORDIA_OK;
}

bool postbox_read(const struct postbox *postbox, uint32_t rank, struct post *post)
{
    char path[PATH_MAX];
    int fd = open_post(postbox, rank, O_RDONLY, path);
    bool whole = false;
    for (int try = 0; fd >= 0 && !whole && try < READ_TRIES; try++)
        whole = pread(fd, post, sizeof *post, 0) == sizeof *post &&
                post->checksum == checksum_of(post) && post->version == POST_VERSION;
    if (fd >= 0)
        close(fd);
    if (!whole)
        *post = (struct post){0};
    return whole;
}
