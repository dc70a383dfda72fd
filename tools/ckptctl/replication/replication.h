/*
 * Keeping a supervised store, or a group's folder of them, off the machine. See docs/replicas.md.
 *
 *     open, then before each life: restore, start; at the end: finish, close
 *
 * All calls come from one thread. The pushing is done by others, with every signal blocked.
 */
#ifndef CKPTCTL_REPLICATION_H
#define CKPTCTL_REPLICATION_H

#include <concordia.h>

struct replication;

/*
 * Checks the URL, the AWS_* variables and libcurl, and uses no network. `ranks` lists this
 * machine's, as "0-3,8"; NULL leaves that to the launcher's variables, or else takes them all.
 */
int replication_open(const char *store, const char *url, const char *ranks,
                     struct replication **replication);

/* Stops the pushing first. NULL is ignored. */
void replication_close(struct replication *replication);

/*
 * Pulls the stores that are missing here, and says so. It is no failure if the replica has none.
 * A failure has been said already, and the program may start cold: a store that does not descend
 * from the replica is never pushed over it. With no store missing it returns at once.
 */
int replication_restore(struct replication *replication);

/* Pushes in the background from now on, whenever there is a store. It may be repeated. */
int replication_start(struct replication *replication);

/* Ends that at once, even in mid-upload. */
void replication_stop(struct replication *replication);

/* Stops, and pushes what is left, for at most `timeout_ns`. It says why, if that fails. */
int replication_finish(struct replication *replication, uint64_t timeout_ns);

/* Asks the server for the newest epoch; in a group, of the rank that is furthest behind. */
int replication_held(struct replication *replication, struct concordia_point *point);

/* Stops, and removes every key of ours under the URL, all ranks' too. */
int replication_erase(struct replication *replication);

#endif
