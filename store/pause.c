#include "store/pause.h"

#include "base/clock.h"
#include "base/error.h"
#include "store/header.h"
#include "store/medium/lock.h"
#include "store/store.h"

#define POLL_NS (5 * NS_PER_MS)
#define REQUEST offsetof(struct header, pause_request)
#define ANSWER offsetof(struct header, activity.pause_answer)

/* Each word has a serial in its low half, so that it is read together with what it qualifies. */
static uint64_t pack(uint32_t serial, uint32_t value)
{
    return (uint64_t)value << 32 | serial;
}

/* A word that cannot be read is 0: no request, and no listener. */
static uint64_t word_at(struct medium *medium, uint64_t offset)
{
    uint64_t word;
    return medium_read(medium, offset, &word, sizeof word) ? 0 : word;
}

struct pause_request store_pause_request(struct store *store)
{
    uint64_t word = word_at(&store->medium, REQUEST);
    return (struct pause_request){(uint32_t)word, (uint32_t)(word >> 32)};
}

void store_answer_pause(struct store *store, uint32_t serial, enum pause_state state)
{
    store->activity->pause_answer = pack(serial, state);
}

/* Asking for what has been asked for already changes nothing. */
static int post_request(struct medium *medium, bool paused, uint32_t grace_ms, uint32_t *serial)
{
    *serial = (uint32_t)word_at(medium, REQUEST);
    if (*serial % 2 != paused)
        header_write_page(medium, REQUEST, &(uint64_t){pack(++*serial, grace_ms)},
                          sizeof(uint64_t));
    return medium_settle(medium);
}

static int await_answer(struct medium *medium, uint32_t serial, uint64_t deadline,
                        enum pause_state *state)
{
    for (;; clock_sleep(POLL_NS)) {
        uint64_t answer = word_at(medium, ANSWER);
        *state = pause_state_in(answer);
        if ((uint32_t)answer == serial && *state != PAUSE_DRAINING && *state != PAUSE_DEAF)
            return CONCORDIA_OK;
        if (!medium_has_writer(medium) || *state == PAUSE_DEAF)
            return fail(CONCORDIA_SYSTEM, "the writer of %s has gone", medium->path);
        if ((uint32_t)word_at(medium, REQUEST) != serial)
            return fail(CONCORDIA_BUSY, "another request to the writer of %s overtook this one",
                        medium->path);
        if (clock_now() > deadline)
            return fail(CONCORDIA_TIMEOUT, "the writer of %s has %s; the request stands",
                        medium->path,
                        (uint32_t)answer == serial
                            ? "work still running that cannot be held, such as a kernel with no PTX"
                            : "not answered");
    }
}

static int check_listening(struct medium *medium)
{
    if (!medium_has_writer(medium))
        return fail(CONCORDIA_SYSTEM, "no program is writing to %s", medium->path);
    if (pause_state_in(word_at(medium, ANSWER)) == PAUSE_DEAF)
        return fail(CONCORDIA_UNSUPPORTED,
                    "the writer of %s cannot be paused: it must use CUDA under the preload library",
                    medium->path);
    return CONCORDIA_OK;
}

int store_ask_for_pause(const char *path, bool paused, uint32_t grace_ms, uint64_t deadline,
                        enum pause_state *state)
{
    struct medium medium;
    struct superblock superblock;
    uint32_t serial;
    int status = header_peek(path, MEDIUM_POST, &medium, &superblock);
    if (!status)
        status = check_listening(&medium);
    if (!status)
        status = post_request(&medium, paused, grace_ms, &serial);
    if (!status)
        status = await_answer(&medium, serial, deadline, state);
    medium_close(&medium, false);
    return status;
}
