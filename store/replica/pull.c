#include "store/replica/pull.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/files.h"
#include "store/header.h"
#include "store/replica/manifest.h"
#include "store/replica/note.h"
#include "store/store.h"

/* A pull starts again if a push removes what it was about to get. */
#define TRIES 16

static int fail_present(const char *path)
{
    return fail(
        CONCORDIA_SYSTEM,
        "%s is there already, and is left as it is; `ckptctl pull --force` replaces a store", path);
}

/* Locks the store that is to be replaced, if there is one. */
static int clear_way(const char *path, bool replaces, struct medium *old)
{
    struct stat info;
    if (lstat(path, &info) != 0)
        return errno == ENOENT ? CONCORDIA_OK : fail_errno("cannot create the store %s", path);
    if (S_ISCHR(info.st_mode))
        return fail(CONCORDIA_UNSUPPORTED, "%s is a device, and a pull can only make a file", path);
    if (!replaces)
        return fail_present(path);
    int status = medium_open(old, path, MEDIUM_WRITE);
    if (!status && header_check_magic(old) == CONCORDIA_NOT_FOUND)
        return fail(CONCORDIA_INVALID, "%s is not a Concordia store, and is left as it is", path);
    return status;
}

/* Not every file system can rename without replacing. */
static int move(const char *from, const char *to, bool replaces)
{
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, replaces ? 0 : RENAME_NOREPLACE) == 0)
        return 0;
    return errno == EINVAL && link(from, to) == 0 ? unlink(from) : -1;
}

static int put_in_place(const char *made, const char *path, bool replaces)
{
    if (move(made, path, replaces) != 0)
        return errno == EEXIST ? fail_present(path)
                               : fail_errno("cannot create the store %s", path);
    return medium_sync_folder(path);
}

static int finish(struct s3 *s3, const struct manifest *manifest, struct store *store)
{
    struct replica_note note = {
        .parent = manifest->owner, .pulled = store->catalog.sealed, .held = store->catalog.sealed};
    memcpy(note.url, s3_url(s3), sizeof note.url);
    store_set(store, COUNTER_RANKS, manifest->ranks);
    int status = replica_note_write(store->medium.path, store->superblock.store_id, &note);
    store_publish(store);
    return status ? status : medium_barrier(&store->medium);
}

/* The writer's lock on `made` keeps other pulls away, and the next clears up after a killed one. */
static int build(struct s3 *s3, const struct manifest *manifest, const char *made, const char *path,
                 bool replaces, struct pull_result *result)
{
    struct store *store;
    struct store_request request = {made, STORE_WRITE_FRESH, manifest->identity,
                                    .capacity = manifest->capacity};
    int status = store_open(&request, &store);
    if (status)
        return status;
    status = replica_unpack(s3, manifest, store);
    if (!status)
        status = finish(s3, manifest, store);
    if (!status)
        status = put_in_place(made, path, replaces);
    if (status)
        unlink(made);
    result->newest = store->catalog.sealed;
    result->oldest_epoch = store->oldest_epoch;
    store_close(store, true);
    return status;
}

static bool names_same_files(const struct manifest *a, const struct manifest *b)
{
    return memcmp(a->parts, b->parts, sizeof a->parts) == 0;
}

static int pull_newest(struct s3 *s3, const char *made, const char *path, bool replaces,
                       struct pull_result *result)
{
    struct manifest last = {0};
    for (int try = 0; try < TRIES; try++) {
        struct found_manifest found;
        int status = manifest_get(s3, &found);
        if (status)
            return status;
        if (found.manifest.newest.epoch == 0)
            return fail(CONCORDIA_NOT_FOUND, "there is no replica at %s", s3_url(s3));
        if (try > 0 && names_same_files(&found.manifest, &last))
            return fail(CONCORDIA_DAMAGED, "the replica %s is damaged: %s", s3_url(s3),
                        error_message());
        last = found.manifest;
        status = build(s3, &last, made, path, replaces, result);
        if (status != CONCORDIA_NOT_FOUND)
            return status;
    }
    return fail(CONCORDIA_EXPIRED, "the replica %s changes faster than it can be pulled",
                s3_url(s3));
}

/* A rank's lies in its group's. */
static int make_folder(const struct member *member)
{
    char buffer[PATH_MAX];
    return member->is_rank ? private_folder_make(folder_of(member->path, buffer)) : CONCORDIA_OK;
}

int replica_pull(const struct member *member, const struct patience *patience, bool replaces,
                 struct pull_result *result)
{
    char *made;
    if (asprintf(&made, "%s.pulling", member->path) < 0)
        return fail_memory();
    struct s3 s3 = {.http = {member->location, .patience = *patience}};
    struct medium old = {0};
    int status = make_folder(member);
    if (!status)
        status = clear_way(member->path, replaces, &old);
    if (!status)
        status = pull_newest(&s3, made, member->path, old.path != NULL, result);
    result->received_bytes = s3.received_bytes;
    medium_close(&old, false);
    http_close(&s3.http);
    free(made);
    return status;
}
