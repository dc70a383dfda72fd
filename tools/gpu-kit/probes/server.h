/* A resident kernel that does nothing but open gates, each with a doorbell and a done word. */
#ifndef PROBES_SERVER_H
#define PROBES_SERVER_H

#include "tools/bench/rig/gpu.h"

#define GATES_MAX 64

struct server {
    CUfunction kernel;
    CUstream stream;
    struct word state, stop, last, doorbells, dones;
    uint32_t rung[GATES_MAX];
};

void server_open(struct server *server);

/* Resets every gate, and returns once the first `gates` of them are being served. */
void server_start(struct server *server, unsigned gates);

/* Tells it by a CPU store to leave, once it has served gate 0 as often as that is queued. */
void server_park(struct server *server);

/* Makes it leave at once, then opens every queued gate from the CPU, as a watchdog would. */
void server_abandon(struct server *server);

/* Queues a doorbell's write, and a wait for the answer. */
void server_queue_gate(struct server *server, unsigned gate, CUstream stream);

/* Queues a wait that only a store of 1 to `word` ends. */
void stream_hold(CUstream stream, struct word word);

/* Gives up if a stream outlasts the server, since nothing would open its gates then. */
void stream_finish(CUstream stream);

#endif
