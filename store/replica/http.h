/* One signed request, by libcurl, which is opened when it is first needed. */
#ifndef STORE_REPLICA_HTTP_H
#define STORE_REPLICA_HTTP_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "store/replica/location.h"

#define ETAG_BYTES 128

struct patience {
    uint64_t retry_ns;            /* for which a request that fails is repeated */
    uint64_t stall_ns;            /* after which one that moves nothing has failed */
    uint64_t deadline;            /* for everything; NEVER if there is none */
    const atomic_bool *cancelled; /* may be NULL */
    bool (*is_interrupted)(void); /* the same */
};

struct http {
    struct location location;
    struct patience patience;
    void *handle; /* keeps its connection */
};

struct http_request {
    const char *method;
    const char *target;    /* follows the bucket's address, and is encoded already */
    const char *condition; /* a header, or NULL */
    const void *body;
    size_t length;
    size_t answer_max;
};

/* Zeroed, it is ready, and it may be used again. The caller frees `bytes`. */
struct http_answer {
    long code;
    char *bytes; /* with a NUL beyond its length */
    size_t length, capacity;
    char etag[ETAG_BYTES];
};

/* Whether libcurl is there, and new enough. */
int http_check(void);

/*
 * CONCORDIA_BUSY: no answer came, and one may next time. CONCORDIA_DAMAGED: it was too long.
 * CONCORDIA_TIMEOUT: our patience ended. The message holds nothing that the server sent.
 */
int http_perform(struct http *http, const struct http_request *request, struct http_answer *answer);

/* CONCORDIA_TIMEOUT once it is cancelled, or past its deadline. */
int patience_check(const struct patience *patience);

void http_close(struct http *http);

#endif
