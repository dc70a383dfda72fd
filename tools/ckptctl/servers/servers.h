/* The servers that are known by their command lines. Replay cannot resume one: docs/replay.md. */
#ifndef CKPTCTL_SERVERS_H
#define CKPTCTL_SERVERS_H

#include "base/settings.h"

/* If the command starts one, switches its adapter on or says that it has none. May replace argv. */
int server_prepare(char ***argv, const struct settings *settings);

/* Whether it exits with 0 when it fails, as vLLM does when its engine dies. */
bool server_hides_failure(char *const argv[]);

/* The name of the server that the command starts, or NULL. */
const char *server_name(char *const argv[]);

#endif
