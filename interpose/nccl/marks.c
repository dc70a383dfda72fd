#include "interpose/nccl/marks.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/error.h"
#include "interpose/program/contexts.h"
#include "pkernel/memory.h"

/* More than the launches that a driver lets a program queue. */
#define MARKS 4096

enum word {
    WORD_QUEUED,
    WORD_REACHED,
    WORD_PASSED
};

/* Never held across a driver call. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct mark marks[MARKS];
static uint16_t order[MARKS]; /* the marks in use, and then the spare ones */
static size_t used;
static uint64_t started, completed, unmarked;
static _Atomic uint64_t marks_ended;

/* The words are registered in one context, for all, and are lost with it. */
static pthread_mutex_t preparing = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint32_t *_Atomic words;
static const struct context *_Atomic home;

static bool words_are_usable(void)
{
    const struct context *context = home;
    return words && !context->destroyed;
}

/* Words that were lost stay mapped, since another thread may be about to read them. */
static void register_words(const struct context *context)
{
    struct context_visit visit;
    struct pinned page;
    int status = driver_enter(NULL, &visit);
    if (!status) {
        status = pinned_allocate(NULL, MARKS * sizeof *words, &page);
        driver_leave(&visit);
    }
    if (status)
        notice("NCCL's collectives cannot be followed on the device: %s", error_message());
    pthread_mutex_lock(&lock);
    for (size_t i = 0; !home && i < MARKS; i++)
        order[i] = (uint16_t)i;
    for (size_t i = 0; !status && i < used; i++)
        ((uint32_t *)page.host)[order[i]] = WORD_PASSED;
    home = context;
    words = status ? NULL : page.host;
    pthread_mutex_unlock(&lock);
}

void marks_prepare(void)
{
    const struct context *context = context_current();
    pthread_mutex_lock(&preparing);
    if (context && (!home || home->destroyed))
        register_words(context);
    pthread_mutex_unlock(&preparing);
}

/* These two need the lock. */
static enum word word_of(const struct mark *mark)
{
    return words_are_usable() ? words[mark - marks] : WORD_PASSED;
}

static void sweep(void)
{
    for (size_t i = used; i-- > 0;) {
        uint16_t index = order[i];
        const struct mark *mark = &marks[index];
        if (mark->state < MARK_CLOSED ||
            word_of(mark) < (mark->state == MARK_CLOSED ? WORD_PASSED : WORD_REACHED))
            continue;
        if (mark->state == MARK_CLOSED && mark->first.communicator && words_are_usable())
            completed += mark->count;
        order[i] = order[--used];
        order[used] = index;
    }
}

static struct mark *take_mark(CUstream stream, struct operation first)
{
    pthread_mutex_lock(&lock);
    if (used == MARKS)
        sweep();
    struct mark *mark = used < MARKS && words_are_usable() ? &marks[order[used++]] : NULL;
    if (mark) {
        *mark = (struct mark){.stream = stream,
                              .waits = first.waits,
                              .communicator = first.communicator,
                              .first = first};
        words[mark - marks] = WORD_QUEUED;
    }
    pthread_mutex_unlock(&lock);
    return mark;
}

static bool write_word(const struct mark *mark, enum word word)
{
    return words_are_usable() &&
           cu.StreamWriteValue32(mark->stream, mark->address, word,
                                 CU_STREAM_WRITE_VALUE_DEFAULT) == CUDA_SUCCESS;
}

static bool is_being_captured(CUstream stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    return cu.StreamIsCapturing(stream, &status) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/*
 * NCCL takes a stream of any context, and needs none to be current. A capture may forbid asking for
 * the context, and with no context the driver may not tell of the capture: so that is asked twice.
 */
static bool enter_context_of(CUstream stream, struct context_visit *visit, bool *is_captured)
{
    CUcontext context = NULL;
    if ((*is_captured = is_being_captured(stream)) ||
        cu.StreamGetCtx(stream, &context) != CUDA_SUCCESS ||
        driver_enter(context, visit) != CONCORDIA_OK)
        return false;
    if ((*is_captured = visit->pushed && is_being_captured(stream)))
        driver_leave(visit);
    return !*is_captured;
}

struct mark *mark_open(CUstream stream, struct operation first, bool *is_captured)
{
    struct context_visit visit;
    if (!enter_context_of(stream, &visit, is_captured))
        return NULL;
    if (!home)
        marks_prepare();
    struct mark *mark = take_mark(stream, first);
    if (mark && (cu.MemHostGetDevicePointer(&mark->address, (void *)&words[mark - marks], 0) ||
                 !write_word(mark, WORD_REACHED))) {
        pthread_mutex_lock(&lock);
        if (words)
            words[mark - marks] = WORD_REACHED;
        mark->state = MARK_ABANDONED;
        pthread_mutex_unlock(&lock);
        mark = NULL;
    }
    driver_leave(&visit);
    return mark;
}

static bool write_last_word(const struct mark *mark)
{
    struct context_visit visit;
    bool is_captured;
    if (!enter_context_of(mark->stream, &visit, &is_captured))
        return false;
    bool is_written = write_word(mark, WORD_PASSED);
    driver_leave(&visit);
    return is_written;
}

void mark_end(struct mark *mark, enum mark_state state)
{
    if (state == MARK_CLOSED && !write_last_word(mark))
        state = MARK_ABANDONED;
    pthread_mutex_lock(&lock);
    mark->first.waits = mark->waits;
    mark->state = state;
    mark->ordinal = ++marks_ended;
    if (state == MARK_ABANDONED && mark->first.communicator) {
        unmarked += mark->count;
    } else if (state == MARK_CLOSED && mark->count) {
        mark->count += unmarked;
        unmarked = 0;
    }
    pthread_mutex_unlock(&lock);
}

void marks_count_started(uint64_t count, bool have_mark)
{
    pthread_mutex_lock(&lock);
    started += count;
    unmarked += have_mark ? 0 : count;
    pthread_mutex_unlock(&lock);
}

void marks_count(uint64_t *started_so_far, uint64_t *completed_so_far)
{
    pthread_mutex_lock(&lock);
    sweep();
    *started_so_far = started;
    *completed_so_far = completed;
    pthread_mutex_unlock(&lock);
}

void marks_disown(uint64_t communicator)
{
    pthread_mutex_lock(&lock);
    sweep();
    for (size_t i = 0; i < used; i++)
        if (marks[order[i]].first.communicator == communicator)
            marks[order[i]].first.communicator = 0;
    pthread_mutex_unlock(&lock);
}

void marks_visit(void (*visit)(struct mark *mark, bool is_reached, void *argument), void *argument)
{
    pthread_mutex_lock(&lock);
    sweep();
    for (size_t i = 0; i < used; i++) {
        struct mark *mark = &marks[order[i]];
        if (mark->state == MARK_CLOSED)
            visit(mark, word_of(mark) == WORD_REACHED, argument);
    }
    pthread_mutex_unlock(&lock);
}

static void note_if_idling(struct mark *mark, bool is_reached, void *found)
{
    (void)is_reached;
    *(bool *)found |= mark->first.waits != WAITS_FOR_ALL;
}

bool marks_may_idle(void)
{
    bool found = false;
    marks_visit(note_if_idling, &found);
    return found;
}

struct wait {
    uint64_t last_ordinal;
    bool is_over, is_needed, is_hopeless;
};

static void note_awaited(struct mark *mark, bool is_reached, void *argument)
{
    (void)is_reached;
    struct wait *wait = argument;
    /* Or another thread that keeps queueing would keep this one waiting. */
    if (mark->ordinal > wait->last_ordinal && mark->first.waits != WAITS_FOR_WORK)
        return;
    mark->was_awaited |= wait->is_over;
    wait->is_needed = true;
    wait->is_hopeless |= mark->was_awaited;
}

bool marks_await(uint64_t deadline)
{
    for (uint64_t last_ordinal = marks_ended, start = clock_now();; clock_back_off(start)) {
        struct wait wait = {.last_ordinal = last_ordinal, .is_over = clock_now() >= deadline};
        marks_visit(note_awaited, &wait);
        if (!wait.is_needed || wait.is_hopeless)
            return !wait.is_needed;
    }
}
