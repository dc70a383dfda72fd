/* The servers that are known by their command lines. Replay cannot resume one: docs/replay.md. */
#ifndef CKPTCTL_SERVERS_H
#define CKPTCTL_SERVERS_H

#include "base/settings.h"

/* If the command starts one, says what becomes of it, and sets its environment to match. */
int server_prepare(char ***argv, const struct settings *settings);

#endif
