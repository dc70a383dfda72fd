/*
 * Keeping a store's catalog up to date beside its writer, and becoming the writer without reading
 * the journal again. A follower holds no room, so it can cost the writer nothing: what it reads is
 * checked, and if that has been reused, the newer state says where the bytes are now.
 */
#ifndef STORE_FOLLOW_FOLLOWER_H
#define STORE_FOLLOW_FOLLOWER_H

#include "store/follow/difference.h"
#include "store/store.h"

struct follower {
    struct store *store;
    struct change_listener listener;
    struct journal_reader reader;
    bool has_group; /* the reader's has yet to be applied */

    /* Enough to tell the epoch of any seal in the journal. */
    struct seal first;
    uint64_t *amendments; /* their sequence numbers */
    size_t amendment_count, amendment_capacity;
};

/* The catalog starts empty. The caller closes the store, after follower_free. */
int follower_open(struct follower *follower, const struct store_request *request,
                  struct change_listener listener);
void follower_free(struct follower *follower);

/* Applies what is durable, up to that epoch, and tells the listener what it changes. */
int follower_advance(struct follower *follower, uint64_t last_epoch);

/* After a read that found damage: whether the writer has only moved on. */
bool follower_is_overtaken(struct follower *follower);

/* The writer's newest epoch at its group's cut, as far as it has published that. */
uint64_t follower_cut_epoch(struct follower *follower);

/* Once the writer has been killed: waits for its lock, applies the rest, and is the writer. */
int follower_inherit(struct follower *follower, const struct store_request *request);

#endif
