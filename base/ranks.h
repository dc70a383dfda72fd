/* Which rank of a group this process is, as its launcher says, and where that rank's store lies. */
#ifndef BASE_RANKS_H
#define BASE_RANKS_H

#include <stdint.h>

#define RANKS_MAX 65536

struct ranks {
    uint32_t rank, size;
};

/* Rank 0 of 1 without a launcher. A bad value is an error that names it. */
int ranks_read(struct ranks *ranks);

/* The store of a rank in its group's folder. The caller frees `path`. */
int rank_store_path(const char *folder, uint32_t rank, char **path);

#endif
