/* How commands get at stores. */
#ifndef CKPTCTL_STORES_H
#define CKPTCTL_STORES_H

#include <limits.h>

#include "store/store.h"

/* Opens a reader at `epoch` (0: the newest), calls `work`, and closes it. */
int with_reader(const char *path, uint64_t epoch, int (*work)(struct store *store, char **names),
                char **names);

/* A request to be the writer of a store that exists. */
int maintenance_request(const char *path, struct store_request *request);

/* A private folder in `parent`, by its absolute path, for stores that are thrown away. */
int scratch_folder_make(const char *parent, const char *purpose, char folder[PATH_MAX]);
void scratch_folder_remove(const char *folder);

#endif
