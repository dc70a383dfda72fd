#include "store/pause.h"

#include "base/clock.h"
#include "base/error.h"
#include "store/header.h"
#include "store/store.h"

#define POLL_NS (5 * NS_PER_MS)

/* Each word has a serial in its low half, so that it is read together with what it qualifies. */
static uint64_t pack(uint32_t serial, uint32_t value)
{
    return (uint64_t)value << 32 | serial;
}

struct pause_request store_pause_request(const struct store *store)
{
    uint64_t word = header_of(&store->medium)->activity.pause_request;
    return (struct pause_request){(uint32_t)word, (uint32_t)(word >> 32)};
}

void store_answer_pause(struct store *store, uint32_t serial, enum pause_state state)
{
    header_of(&store->medium)->activity.pause_answer = pack(serial, state);
}

/* Asking for what has been asked for already changes nothing. */
static uint32_t post_request(struct activity *activity, bool paused, uint32_t grace_ms)
{
    uint64_t word = activity->pause_request;
    while ((word & 1) != paused &&
           !atomic_compare_exchange_weak(&activity->pause_request, &word,
                                         pack((uint32_t)word + 1, grace_ms)))
        continue;
    return (uint32_t)word + ((word & 1) != paused);
}

static int await_answer(const struct medium *medium, uint32_t serial, uint64_t deadline,
                        enum pause_state *state)
{
    const struct activity *activity = &header_of(medium)->activity;
    for (;; clock_sleep(POLL_NS)) {
        uint64_t answer = activity->pause_answer;
        *state = pause_state_in(answer);
        if ((uint32_t)answer == serial && *state != PAUSE_DRAINING && *state != PAUSE_DEAF)
            return CONCORDIA_OK;
        if (!medium_has_writer(medium) || *state == PAUSE_DEAF)
            return fail(CONCORDIA_SYSTEM, "the writer of %s has gone", medium->path);
        if ((uint32_t)activity->pause_request != serial)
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

static int check_listening(const struct medium *medium)
{
    if (!medium_has_writer(medium))
        return fail(CONCORDIA_SYSTEM, "no program is writing to %s", medium->path);
    if (pause_state_in(header_of(medium)->activity.pause_answer) == PAUSE_DEAF)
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
    int status = header_peek(path, &medium, &superblock);
    if (!status)
        status = check_listening(&medium);
    if (!status)
        status = medium_allow_writes(&medium, sizeof(struct header));
    if (!status)
        status =
            await_answer(&medium, post_request(&header_of(&medium)->activity, paused, grace_ms),
                         deadline, state);
    medium_close(&medium);
    return status;
}
