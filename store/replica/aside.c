#include "store/replica/aside.h"

#include <stdio.h>
#include <string.h>

#include "base/files.h"
#include "store/header.h"
#include "store/replica/note.h"
#include "store/store.h"

/* A copy of it may have been put back, and gone on. */
static bool has_reached(const char *path, uint64_t sequence)
{
    struct store *store;
    if (store_open(&(struct store_request){path, .mode = STORE_READ}, &store))
        return false;
    bool has = store->catalog.sealed.sequence >= sequence;
    store_close(store, true);
    return has;
}

static bool is_of(const char *path, const struct manifest *manifest)
{
    struct medium medium;
    struct superblock superblock;
    struct replica_note note;
    bool is =
        header_peek(path, MEDIUM_READ, &medium, &superblock) == CONCORDIA_OK &&
        replica_note_read(&medium, superblock.store_id, &note) == CONCORDIA_OK &&
        ((superblock.store_id == manifest->owner && has_reached(path, manifest->owner_sequence)) ||
         (note.parent == manifest->owner && same_commit(&note.pulled, &manifest->newest)));
    medium_close(&medium, false);
    return is;
}

bool replica_is_set_aside(const char *path, const struct manifest *manifest)
{
    char folder[PATH_MAX], alone[PATH_MAX + 8], with_group[2 * PATH_MAX];
    const char *name = strrchr(path, '/');
    snprintf(alone, sizeof alone, "%s.failed", path);
    snprintf(with_group, sizeof with_group, "%s.failed%s", folder_of(path, folder),
             name ? name : "");
    return manifest->newest.epoch > 0 && (is_of(alone, manifest) || is_of(with_group, manifest));
}
