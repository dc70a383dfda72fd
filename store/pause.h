/* How an operator asks a store's writer to pause, and what it answers: two words in the header. */
#ifndef STORE_PAUSE_H
#define STORE_PAUSE_H

#include <stdbool.h>
#include <stdint.h>

struct store;

/* Part of the format. */
enum pause_state {
    PAUSE_DEAF = 0, /* the writer does not listen for requests */
    PAUSE_RUNNING = 1,
    PAUSE_DRAINING = 2, /* its calls are held, and the work that it had queued is running */
    PAUSE_HELD = 3,     /* so are its kernels, part of the way through that work */
    PAUSE_IDLE = 4,     /* that work is done */
    PAUSE_COMMITTED = 5 /* and a commit of it is sealed */
};

static inline bool pause_is_in_force(enum pause_state state)
{
    return state >= PAUSE_DRAINING;
}

/* The activity page has no checksum, so anything may be there. */
static inline enum pause_state pause_state_in(uint64_t answer)
{
    return answer >> 32 <= PAUSE_COMMITTED ? (enum pause_state)(answer >> 32) : PAUSE_DEAF;
}

struct pause_request {
    uint32_t serial;   /* odd: pause */
    uint32_t grace_ms; /* for queued work to finish, before kernels are held */
};

/* ---- The writer's side ---- */

struct pause_request store_pause_request(struct store *store);
void store_answer_pause(struct store *store, uint32_t serial, enum pause_state state);

/* ---- The operator's ---- */

/*
 * Asks, and waits until the writer has come to rest or is running again. After CONCORDIA_TIMEOUT
 * the request still stands. `state` is the last answer.
 */
int store_ask_for_pause(const char *path, bool paused, uint32_t grace_ms, uint64_t deadline,
                        enum pause_state *state);

#endif
