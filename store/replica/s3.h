/*
 * The four things that we ask of an object store, each repeated while the trouble may pass. Names
 * are relative to the location's prefix.
 */
#ifndef STORE_REPLICA_S3_H
#define STORE_REPLICA_S3_H

#include "store/replica/http.h"

struct s3 {
    struct http http;
    uint64_t sent_bytes, received_bytes; /* in the bodies of requests that succeeded */
    bool lacks_conditions;
};

/* CONCORDIA_NOT_FOUND: no such key. CONCORDIA_DAMAGED: it has far more than `most` bytes. */
int s3_get(struct s3 *s3, const char *name, size_t most, struct http_answer *answer);

int s3_put(struct s3 *s3, const char *name, const void *bytes, size_t length);

/* CONCORDIA_LOCKED unless the key has that tag now; with a NULL one, unless there is no such key.
 */
int s3_replace(struct s3 *s3, const char *name, const char *etag, const void *bytes, size_t length);

/* It is no failure if there is none. */
int s3_delete(struct s3 *s3, const char *name);

/* Visits the keys that begin with `start`, and the folders, whose names end in a slash. */
typedef int s3_visitor(void *context, const char *name, uint64_t size);
int s3_list(struct s3 *s3, const char *start, s3_visitor *visit, void *context);

static inline const char *s3_url(const struct s3 *s3)
{
    return s3->http.location.url;
}

#endif
