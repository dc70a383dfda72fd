/* Removing the files that a replica no longer needs. Zeroed, there are none. */
#ifndef STORE_REPLICA_REMOVAL_H
#define STORE_REPLICA_REMOVAL_H

#include "store/replica/index.h"

struct replica_file {
    uint64_t id;
    enum file_kind kind;
    uint64_t length;
    uint64_t retired_at;
};

struct file_list {
    struct replica_file *files;
    size_t count, capacity;
};

/* Adds every file of ours that is on the server. */
int file_list_read(struct s3 *s3, struct file_list *list);
void file_list_free(struct file_list *list);

/* After a manifest has taken the place of `before`: frees its slots, and lists what it let go. */
int retire_files(struct file_list *retired, struct index *index, const struct manifest *before,
                 const struct manifest *now);

/* Deletes those that were retired at that time or earlier. */
int remove_retired(struct s3 *s3, struct file_list *retired, uint64_t until);

/*
 * Retires, as of long ago, every other file of ours than those that the manifest needs, which must
 * be the one on the server. CONCORDIA_DAMAGED: one that it needs is missing or cut short.
 */
int retire_orphans(struct s3 *s3, struct file_list *retired, const struct index *index,
                   const struct manifest *manifest);

/* Removes a whole replica, whoever pushes to it. */
int replica_erase(struct s3 *s3);

#endif
