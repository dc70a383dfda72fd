/* One rank of a group, from opening its store to closing it. docs/groups.md is the manual. */
#ifndef RECOVERY_GROUP_GROUP_H
#define RECOVERY_GROUP_GROUP_H

#include "ckpt/checkpoint.h"
#include "recovery/group/cut.h"
#include "recovery/group/meeting.h"

struct group {
    struct concordia_group given;
    struct ranks ranks;
    uint64_t kept_epoch;
    char *path, *identity; /* of this rank's store */
    struct cut cut;        /* once the ranks have agreed */

    pthread_mutex_t lock;      /* for the rest, and one look at the others at a time */
    struct progress *progress; /* everybody's */

    /* Only where the ranks meet in the folder. */
    struct postbox postbox;
    struct meeting meeting;
    pthread_t thread;
    pthread_cond_t wake;
    bool running;
    _Atomic uint32_t replaced; /* 1 + a rank that has started again without us, or 0 */
};

/* Points `location`, which names the folder, at this rank's store. */
int group_create(const struct concordia_group *given, const struct settings *settings,
                 struct store_location *location, struct group **group);

/*
 * Agrees on the cut, and takes the store there. If `status` says that there is no store, this only
 * tells the others.
 */
int group_join(struct group *group, struct store *store, int status);

/* With no commit in flight, and before the store is closed. NULL is ignored. */
void group_close(struct group *group);

/* After a commit that was accepted. */
void group_note_commit(struct group *group, uint64_t step);

int group_find_cut(struct group *group, struct concordia_point *point);

/* A restore has met damage, and would again: the next start is to be cold. */
void group_abandon(const struct group *group);

#endif
