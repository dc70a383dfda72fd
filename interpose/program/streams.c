#include "interpose/program/streams.h"

#include <pthread.h>

#include "base/driver.h"
#include "base/error.h"
#include "base/util.h"

#define RECENT_STREAMS 8

struct stream {
    struct context *context; /* NULL if the driver knows of none */
    CUstream handle;         /* NULL once it is destroyed */
    uint64_t thread;         /* that a per-thread stream belongs to, or 0 */
    uint64_t busy_in;        /* the last round in which it was given work; 0 if it is idle */
    bool capturing;
    bool event_is_last; /* `event` follows all of its work */
    CUevent event;
};

/* Held across queries, but never across a call that waits. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct stream *streams;
static size_t stream_count, stream_capacity;
static bool lost_track;
static atomic_bool news, suspect_all;

/* A new round begins whenever a stream may have stopped being busy, or stopped being. */
static _Atomic uint64_t current_round = 1;

static _Thread_local struct {
    uint64_t number;
    uint64_t wait_began_in;
    bool stream_is_busy;

    /* What this thread has recorded as busy, and need not again in that round. */
    struct recent {
        CUstream handle;
        struct context *context;
        uint64_t round;
    } recent[RECENT_STREAMS];
    struct recent asked; /* the last answer of stream_context */
} self;

static bool is_default(CUstream handle)
{
    return handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
}

static uint64_t thread_number(void)
{
    static _Atomic uint64_t threads;
    if (!self.number)
        self.number = ++threads;
    return self.number;
}

/* These three need the lock. */
static struct stream *find(CUstream handle, const struct context *context)
{
    uint64_t thread = handle == CU_STREAM_PER_THREAD ? thread_number() : 0;
    for (size_t i = 0; i < stream_count; i++)
        if (streams[i].handle == handle && streams[i].thread == thread &&
            (!is_default(handle) || streams[i].context == context))
            return &streams[i];
    return NULL;
}

static struct stream *find_or_add(CUstream handle, struct context *context)
{
    struct stream *stream = find(handle, context);
    if (stream)
        return stream;
    if (!array_reserve(&streams, &stream_capacity, stream_count + 1, sizeof *streams)) {
        if (!lost_track)
            notice("there was no memory to follow a stream; no more boundaries will be found");
        lost_track = true;
        return NULL;
    }
    streams[stream_count] =
        (struct stream){.context = context,
                        .handle = handle,
                        .thread = handle == CU_STREAM_PER_THREAD ? thread_number() : 0};
    return &streams[stream_count++];
}

/* Moves the last record into its place. */
static void discard(struct stream *stream)
{
    if (stream->event)
        cu.EventDestroy(stream->event);
    *stream = streams[--stream_count];
    current_round++;
}

/* A green context's stream may be made, and used, while any other context is current. */
static struct context *home_of(CUstream handle)
{
    struct context *context = stream_context(handle);
    return context ? context : context_current();
}

void stream_created(CUstream handle)
{
    struct context *context = home_of(handle);
    pthread_mutex_lock(&lock);
    find_or_add(handle, context);
    pthread_mutex_unlock(&lock);
}

void stream_created_in_green(CUstream handle, const void *green)
{
    stream_created(handle);
    struct context *context = stream_context(handle);
    if (context && !context->is_primary)
        context->green = green;
}

__attribute__((noinline)) static void record_work(CUstream handle, struct context *context,
                                                  bool begins_capture)
{
    pthread_mutex_lock(&lock);
    struct stream *stream = find_or_add(handle, context);
    if (stream) {
        stream->busy_in = current_round;
        stream->event_is_last = false;
        stream->capturing |= begins_capture;
    }
    news = true;
    self.stream_is_busy |= handle == CU_STREAM_PER_THREAD;
    pthread_mutex_unlock(&lock);
}

void stream_was_given_work(CUstream handle, struct context *context)
{
    /* Only the default streams mean something else in each context. */
    context = !is_default(handle) ? NULL : context ? context : context_current();
    struct recent now = {handle, context, current_round};
    struct recent *recent = &self.recent[(uintptr_t)handle * UINT64_C(0x9e3779b97f4a7c15) >> 61];
    if (recent->handle == handle && recent->context == context && recent->round == now.round)
        return;
    record_work(handle, context ? context : home_of(handle), false);
    *recent = now;
}

struct context *stream_context(CUstream handle)
{
    if (is_default(handle))
        return context_current();
    uint64_t round = current_round;
    if (self.asked.handle != handle || self.asked.round != round) {
        CUcontext found;
        if (cu.StreamGetCtx(handle, &found) != CUDA_SUCCESS)
            return NULL;
        self.asked = (struct recent){handle, context_of(found), round};
    }
    return self.asked.context;
}

void stream_began_capture(CUstream handle)
{
    record_work(handle, home_of(handle), true);
}

/* A query of a stream that is being captured would ruin the capture, and so would our event. */
static bool is_capturing(CUstream handle)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    return cu.StreamIsCapturing(handle, &status) != CUDA_SUCCESS ||
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/* These two run in the stream's context, on a thread that can name it. */
static void leave_event(struct stream *stream)
{
    if (stream->event_is_last || is_capturing(stream->handle))
        return;
    stream->capturing = false;
    if (stream->event || cu.EventCreate(&stream->event, CU_EVENT_DISABLE_TIMING) == CUDA_SUCCESS)
        stream->event_is_last = cu.EventRecord(stream->event, stream->handle) == CUDA_SUCCESS;
    current_round++;
}

static void ask_stream(struct stream *stream)
{
    stream->capturing = is_capturing(stream->handle);
    if (!stream->capturing && cu.StreamQuery(stream->handle) == CUDA_SUCCESS) {
        stream->busy_in = 0;
        current_round++;
    }
}

static void ask_event(struct stream *stream)
{
    if (stream->event_is_last && cu.EventQuery(stream->event) == CUDA_SUCCESS)
        stream->busy_in = 0;
}

static void in_its_context(struct stream *stream, void (*act)(struct stream *))
{
    struct context_visit visit;
    if (driver_enter(stream->context ? stream->context->handle : NULL, &visit) == CONCORDIA_OK) {
        act(stream);
        driver_leave(&visit);
    }
}

/* The driver lets a destroyed stream finish its work. */
void stream_will_be_destroyed(CUstream handle)
{
    pthread_mutex_lock(&lock);
    struct stream *stream = handle && !is_default(handle) ? find(handle, NULL) : NULL;
    if (stream && suspect_all)
        stream->busy_in = current_round;
    if (stream && stream->busy_in)
        in_its_context(stream, ask_stream);
    if (stream && stream->busy_in) {
        in_its_context(stream, leave_event);
        stream->handle = NULL;
        stream->capturing = false;
    } else if (stream) {
        discard(stream);
    }
    current_round++;
    pthread_mutex_unlock(&lock);
}

static void for_own_streams(void (*act)(struct stream *))
{
    if (!self.stream_is_busy)
        return;
    pthread_mutex_lock(&lock);
    self.stream_is_busy = false;
    for (size_t i = stream_count; i-- > 0;) {
        if (streams[i].thread != self.number)
            continue;
        if (streams[i].busy_in)
            in_its_context(&streams[i], act);
        if (streams[i].busy_in)
            self.stream_is_busy = true;
        else
            discard(&streams[i]);
    }
    pthread_mutex_unlock(&lock);
}

void streams_publish_own(void)
{
    for_own_streams(leave_event);
}

/* Ours goes first, so that it has fired by the time that the program's has. */
void stream_will_record(CUstream handle)
{
    if (handle == CU_STREAM_PER_THREAD)
        streams_publish_own();
}

void streams_check_own(void)
{
    for_own_streams(ask_stream);
}

void streams_context_wait_begins(void)
{
    self.wait_began_in = ++current_round;
}

/* Whether only its event, or a wait for its context, can tell this thread about it. */
static bool is_out_of_reach(const struct stream *stream)
{
    return !stream->handle || (stream->thread && stream->thread != self.number);
}

void streams_context_wait_ended(CUcontext handle)
{
    const struct context *context = handle ? context_of(handle) : context_current();
    pthread_mutex_lock(&lock);
    for (size_t i = stream_count; i-- > 0;)
        if (is_out_of_reach(&streams[i]) && streams[i].context == context &&
            streams[i].busy_in < self.wait_began_in)
            discard(&streams[i]);
    pthread_mutex_unlock(&lock);
}

void streams_forget_context(const struct context *context)
{
    pthread_mutex_lock(&lock);
    for (size_t i = stream_count; i-- > 0;)
        if (streams[i].context == context) {
            streams[i].event = NULL;
            discard(&streams[i]);
        }
    current_round++;
    pthread_mutex_unlock(&lock);
}

bool streams_have_news(void)
{
    return news || suspect_all;
}

void streams_suspect_all(void)
{
    suspect_all = true;
}

static void check_capture(struct stream *stream)
{
    stream->capturing = is_capturing(stream->handle);
}

/* Asked first, since a capture also forbids a query of the legacy stream. */
static bool any_is_capturing(void)
{
    for (struct stream *stream = streams; stream < streams + stream_count; stream++) {
        if (stream->capturing && !is_out_of_reach(stream))
            in_its_context(stream, check_capture);
        if (stream->capturing)
            return true;
    }
    return false;
}

static void suspect_every_stream(void)
{
    for (struct context *context = NULL; (context = context_next(context));) {
        find_or_add(CU_STREAM_LEGACY, context);
        find_or_add(CU_STREAM_PER_THREAD, context);
    }
    for (struct stream *stream = streams; stream < streams + stream_count; stream++)
        if (!is_out_of_reach(stream)) {
            stream->busy_in = current_round;
            stream->capturing = true; /* until it says otherwise */
        }
}

static bool all_have_finished(void)
{
    for (size_t i = stream_count; i-- > 0;) {
        struct stream *stream = &streams[i];
        if (stream->busy_in)
            in_its_context(stream, is_out_of_reach(stream) ? ask_event : ask_stream);
        if (stream->busy_in)
            return false;
        if (!stream->handle || stream->thread)
            discard(stream);
    }
    return true;
}

bool streams_are_idle(void)
{
    pthread_mutex_lock(&lock);
    if (suspect_all)
        suspect_every_stream();
    bool idle = !lost_track && !any_is_capturing() && all_have_finished();
    if (idle)
        news = false;
    current_round++;
    pthread_mutex_unlock(&lock);
    return idle;
}
