/* Keeping one store's replica up to date. One thread at a time uses a pusher. */
#ifndef STORE_REPLICA_PUSH_H
#define STORE_REPLICA_PUSH_H

#include "store/format.h"
#include "store/replica/http.h"

struct pusher;

struct push_request {
    struct patience patience;
    bool replaces; /* whatever is there, and sends everything anew */
    bool is_last;  /* so nothing is left for a pull that may be under way */
};

struct push_result {
    struct seal oldest, newest; /* that the replica holds; zero if it holds nothing */
    bool is_new;                /* this push has brought it there */
    uint64_t sent_bytes;
};

/* It touches nothing yet. NULL: no memory. */
struct pusher *pusher_new(const char *path, const struct location *location);
void pusher_free(struct pusher *pusher);

/* Brings the replica up to the store, and notes there how it went. A failed one can be repeated. */
int pusher_push(struct pusher *pusher, const struct push_request *request,
                struct push_result *result);

#endif
