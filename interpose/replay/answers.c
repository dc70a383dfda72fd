/*
 * The program may reuse its buffer as soon as an asynchronous read-back has arrived. So a second
 * copy, next in the same stream, brings the same bytes to memory of our own.
 */
#include "interpose/replay/answers.h"

#include "base/clock.h"
#include "base/driver.h"
#include "base/error.h"
#include "interpose/replay/digest.h"
#include "interpose/replay/recording.h"
#include "pkernel/memory.h"

#define INBOX_BYTES (4 * MIB)
#define PENDING_MAX 256
#define PATIENCE_NS (60 * NS_PER_S)

static struct pinned inbox;
static size_t inbox_used;

/* Those from `settled` up to `queued` are on their way. The events are kept for the next ones. */
static struct pending {
    CUevent event;
    size_t place, in_inbox;
    struct target to;
} pending[PENDING_MAX];
static size_t settled, queued;

/* The work may be waiting for a call that the program has yet to make, so the wait has an end. */
static bool await(CUstream stream, CUevent event)
{
    CUresult result;
    for (uint64_t start = clock_now();
         (result = event ? cu.EventQuery(event) : cu.StreamQuery(stream)) == CUDA_ERROR_NOT_READY &&
         clock_now() - start < PATIENCE_NS;)
        clock_back_off(start);
    if (result != CUDA_SUCCESS)
        recording_end("a read-back failed, or had not arrived after a minute");
    return result == CUDA_SUCCESS;
}

static void settle_before(size_t must_end)
{
    struct context_visit visit;
    if (settled == queued)
        return;
    driver_enter(NULL, &visit);
    for (; settled < queued; settled++) {
        const struct pending *next = &pending[settled];
        if (settled >= must_end && cu.EventQuery(next->event) != CUDA_SUCCESS)
            break;
        if (settled >= must_end || await(NULL, next->event))
            recording_answer(next->place, target_of_elements((uintptr_t)inbox.host + next->in_inbox,
                                                             next->to.width, 1));
    }
    driver_leave(&visit);
    if (settled == queued)
        settled = queued = inbox_used = 0;
}

void answers_settle(bool waits)
{
    settle_before(waits ? queued : 0);
}

void answers_await(uint64_t address, uint64_t bytes)
{
    for (size_t i = queued; i > settled; i--) {
        const struct target *to = &pending[i - 1].to;
        if (to->address < address + bytes && address < to->address + to->width) {
            settle_before(i);
            return;
        }
    }
}

/* False: it will have to be waited for. */
static bool send_to_inbox(const struct answer *answer, size_t place, CUstream stream)
{
    uint64_t bytes = answer->to.width;
    if (!answer->source || bytes > INBOX_BYTES ||
        (!inbox.host && pinned_allocate(NULL, INBOX_BYTES, &inbox) != CONCORDIA_OK))
        return false;
    if (queued == PENDING_MAX || bytes > INBOX_BYTES - inbox_used)
        answers_settle(true);
    struct pending *next = &pending[queued];
    if ((!next->event && cu.EventCreate(&next->event, CU_EVENT_DISABLE_TIMING)) ||
        cu.MemcpyDtoHAsync((char *)inbox.host + inbox_used, answer->source, bytes, stream) ||
        cu.EventRecord(next->event, stream))
        return false;
    *next = (struct pending){next->event, place, inbox_used, answer->to};
    inbox_used += bytes;
    queued++;
    return true;
}

static void capture(const struct answer *answer, size_t place, CUstream stream)
{
    struct context_visit visit;
    driver_enter(NULL, &visit);
    if (!send_to_inbox(answer, place, stream) && await(stream, NULL))
        recording_answer(place, answer->to);
    driver_leave(&visit);
}

void answers_record(const struct call *call, CUresult result)
{
    size_t few[COUNT_OF(call->own_answers)], count = result ? 0 : call->answer_count;
    size_t *places = count > COUNT_OF(few) ? calloc(count, sizeof *places) : few;
    if (!places)
        recording_end("out of memory");
    else if (recording_add(call, result, places))
        for (size_t i = 0; i < count; i++) {
            if (call->stream)
                capture(&call->answers[i], places[i], call->stream);
            else
                recording_answer(places[i], call->answers[i].to);
        }
    if (places != few)
        free(places);
}

void answers_leave_context(void)
{
    answers_settle(true);
    pinned_release(NULL, &inbox);
    for (size_t i = 0; i < PENDING_MAX && pending[i].event; i++) {
        cu.EventDestroy(pending[i].event);
        pending[i].event = NULL;
    }
}

void asks(struct call *call, void *first, size_t first_bytes, void *second, size_t second_bytes)
{
    if (!call_begin(call, CALL_QUESTION))
        return;
    call->subject = call->digest = hash64(call->function, strlen(call->function), 0);
    DIGEST(&call->digest, !first, !second);
    call->answers = call->own_answers;
    if (first)
        call->own_answers[call->answer_count++] =
            (struct answer){.to = target_of_elements((uintptr_t)first, first_bytes, 1)};
    if (second)
        call->own_answers[call->answer_count++] =
            (struct answer){.to = target_of_elements((uintptr_t)second, second_bytes, 1)};
}

void asks_if_done(struct call *call, CUstream stream, CUevent event)
{
    asks(call, NULL, 0, NULL, 0);
    call->stream = stream;
    call->event = event;
}
