/* What llama-server's command line and environment say about the way in. */
#ifndef LLAMA_ADAPTER_LAUNCH_H
#define LLAMA_ADAPTER_LAUNCH_H

#include <stdbool.h>

#define API_KEY_MAX 4096

/* Set in the servers that a router starts. */
#define ROUTER_VARIABLE "LLAMA_SERVER_ROUTER_PORT"

extern struct endpoint {
    const char *prefix;
    char key[API_KEY_MAX + 1];
    bool uses_tls;
} endpoint;

#endif
