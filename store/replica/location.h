/* Where a replica lies and how to get at it: a URL, and the AWS_* variables. */
#ifndef STORE_REPLICA_LOCATION_H
#define STORE_REPLICA_LOCATION_H

#include <stdint.h>

#define REPLICA_URL_BYTES 768
#define REPLICA_ENDPOINT_BYTES 512

struct location {
    char url[REPLICA_URL_BYTES];         /* with no slash at its end */
    char prefix[REPLICA_URL_BYTES];      /* of our keys: empty, or ending in a slash */
    char bucket[REPLICA_ENDPOINT_BYTES]; /* its HTTP address */
    char signing[96];                    /* as libcurl takes it */

    /* These stay in the environment. The last two may be NULL. */
    const char *key, *secret, *token, *authorities;
};

/* No message repeats what it refuses, since that may hold a password. */
int location_read(const char *url, struct location *location);

struct location location_of_rank(const struct location *group, uint32_t rank);

#endif
