/* The servers that are known by their command lines. Replay cannot resume one: docs/replay.md. */
#ifndef CKPTCTL_SERVERS_H
#define CKPTCTL_SERVERS_H

#include <sys/types.h>

#include "base/settings.h"

#define SERVER_WITHOUT_ADAPTER "there is no adapter for it, and replay cannot resume a server"

/* If the command starts one, switches its adapter on or says that it has none. May replace argv. */
int server_prepare(char ***argv, const struct settings *settings);

/* Whether it exits with 0 when it fails, as vLLM does when its engine dies. */
bool server_hides_failure(char *const argv[]);

/* The name of the server that the command starts, or NULL. */
const char *server_name(char *const argv[]);

struct sighting {
    const char *name; /* NULL: it is no server */
    bool has_adapter;
    bool is_unprotected; /* false if there is no telling */
};

/* Of a running process, and its command line. A launcher is not the server that it names. */
struct sighting server_sight(pid_t id, char *const argv[]);

#endif
