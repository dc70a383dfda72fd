/* What every public function does on its way in and out. */
#ifndef API_HANDLE_H
#define API_HANDLE_H

#include "recovery/standby/standby.h"

struct concordia_store {
    struct checkpoint checkpoint;    /* first, so that a region's checkpoint is also its handle */
    struct group *group;             /* or NULL */
    struct standby *_Atomic standby; /* until this process takes over */
    pthread_mutex_t lock;
    int pid;
    bool may_write;
    const struct witness *observer; /* or NULL */
};

enum access {
    PREPARING, /* it does not look at the store, so a standby need not take over for it */
    READING,
    WRITING
};

int handle_check(const concordia_store *store);

/* Checks the handle and locks it. */
int handle_enter(concordia_store *store, enum access access);

/* For a call that needs no lock, but does need the store: handle_enter, and leaving at once. */
int handle_await(concordia_store *store);

/* With the lock, once the handle is a writer's. */
void handle_announce(concordia_store *store);

/* Unlocks, and returns `status` unless CONCORDIA_STRICT makes it fatal. */
int handle_leave(concordia_store *store, int status);
int handle_outcome(const struct settings *settings, int status);

static inline int check_given(const void *pointer, const char *what)
{
    return pointer ? CONCORDIA_OK : fail(CONCORDIA_INVALID, "the %s is NULL", what);
}

int check_name(const char *name);

/* For a struct that starts with its size. Fields from a later release must be zero. */
int check_struct(const void *given, size_t known_size, const char *what);

#endif
