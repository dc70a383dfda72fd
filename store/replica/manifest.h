/*
 * The one key of a replica that changes, and the names of the others. A pusher claims the manifest
 * before it uploads anything, and replaces it only while it is still its own.
 */
#ifndef STORE_REPLICA_MANIFEST_H
#define STORE_REPLICA_MANIFEST_H

#include "store/replica/format.h"
#include "store/replica/s3.h"

struct found_manifest {
    struct manifest manifest; /* zero unless it is sound */
    bool exists;
    char etag[ETAG_BYTES];
};

/* It is no failure if there is none. After CONCORDIA_DAMAGED it can still be claimed. */
int manifest_get(struct s3 *s3, struct found_manifest *found);

/* Gives `manifest` a new pusher, and puts it in place of the one that was found. */
int manifest_claim(struct s3 *s3, const struct found_manifest *found, struct manifest *manifest);

/* Both give CONCORDIA_LOCKED if another pusher has claimed it since. */
int manifest_confirm(struct s3 *s3, const struct manifest *manifest);
int manifest_update(struct s3 *s3, struct manifest *manifest);

enum file_kind {
    FILE_PACK,
    FILE_INDEX
};

struct file_name {
    char text[40];
};

#define FILE_NAME_START "concordia-"
struct file_name file_name(enum file_kind kind, uint64_t id);

/* False: it is no name of ours. */
bool file_name_parse(const char *name, enum file_kind *kind, uint64_t *id);

/* Random, and never 0. */
int file_id_make(uint64_t *id);

#endif
