/* What /proc shows of other processes. Any of them may end or exec while it is being read. */
#ifndef CKPTCTL_PROCFS_H
#define CKPTCTL_PROCFS_H

#include <sys/types.h>

/* Zero it to start, and free `entries` at the end. */
struct census {
    struct census_entry {
        pid_t id, parent;
    } * entries;
    size_t count, capacity;
};

/* Lists every process anew. */
void procfs_census(struct census *census);

/*
 * The words of its "cmdline" or "environ", and then NULL, in one block for the caller to free.
 * NULL if they cannot be read. It waits for as long as a driver holds that process's memory map.
 */
char **procfs_words(pid_t id, const char *file);

#endif
