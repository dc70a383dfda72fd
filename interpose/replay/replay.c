#include "interpose/replay/replay.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "base/error.h"
#include "interpose/loader/strangers.h"
#include "interpose/memory/allocations.h"
#include "interpose/memory/queries.h"
#include "interpose/program/mode.h"
#include "interpose/program/trace.h"
#include "interpose/replay/answers.h"
#include "interpose/replay/difference.h"
#include "interpose/replay/playback.h"
#include "interpose/replay/recording.h"
#include "store/run_note.h"

#define RACING_THREADS "two threads make CUDA calls at the same time"
#define SECOND_CONTEXT "it uses more than one CUDA context"

static _Atomic enum state {
    STATE_OFF,
    STATE_UNDECIDED,
    STATE_DECIDING,
    STATE_REPLAYING,
    STATE_RECORDING,
    STATE_REFUSED
} state;

atomic_bool replay_has_started;
static const struct replay_keeper *keeper;
static const struct context *_Atomic home;
static atomic_uint captures; /* at least as many as are under way */

/* A replayed call never waits for long, so others can wait for it. A recorded one may. */
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_busy;

static pthread_mutex_t refusal_lock = PTHREAD_MUTEX_INITIALIZER;
static char refusal[RUN_NOTE_WHY_BYTES];

void replay_start(const struct replay_keeper *given)
{
    keeper = given;
    trace_on_give_up(replay_refuse);
    state = STATE_UNDECIDED;
    replay_has_started = true;
}

void replay_stop(void)
{
    if (state == STATE_REPLAYING)
        difference_stop("the program opened a store of its own");
    state = STATE_OFF;
}

bool replay_is_under_way(void)
{
    return state == STATE_REPLAYING;
}

bool replay_follows_uploads(void)
{
    return state != STATE_OFF;
}

void replay_refuse(const char *why)
{
    pthread_mutex_lock(&refusal_lock);
    enum state was = state;
    bool is_news = false;
    while (was != STATE_OFF && was != STATE_REFUSED && was != STATE_REPLAYING && !is_news) {
        snprintf(refusal, sizeof refusal, "%s", why);
        is_news = atomic_compare_exchange_strong(&state, &was, STATE_REFUSED);
    }
    pthread_mutex_unlock(&refusal_lock);
    if (was == STATE_REPLAYING)
        difference_stop(why);
    if (!is_news)
        return;
    error_set("this run cannot be replayed, so a restart will begin it anew: %s", why);
    if (hook_settings()->strict)
        die_strictly();
    notice("%s", error_message());
}

/* Opening a store may need the loader, so a thread that comes meanwhile must not wait for it. */
static void decide(void)
{
    if (!atomic_compare_exchange_strong(&state, &(enum state){STATE_UNDECIDED}, STATE_DECIDING))
        return;
    bool replays = playback_open(keeper);
    if (!replays)
        recording_begin();
    if (!atomic_compare_exchange_strong(&state, &(enum state){STATE_DECIDING},
                                        replays ? STATE_REPLAYING : STATE_RECORDING) &&
        replays)
        playback_abandon();
}

static bool hold(struct call *call, bool exclusive)
{
    if (state == STATE_REPLAYING) {
        pthread_mutex_lock(&turn);
        if (state == STATE_REPLAYING)
            return call->is_held = call->is_replayed = true;
        pthread_mutex_unlock(&turn);
    }
    enum state now = state;
    if (now == STATE_REPLAYING) /* it was being decided a moment ago */
        return hold(call, exclusive);
    if (now != STATE_RECORDING && now != STATE_DECIDING)
        return false;
    if (now == STATE_DECIDING || (exclusive && atomic_exchange(&is_busy, true))) {
        replay_refuse(RACING_THREADS);
        return false;
    }
    call->is_exclusive = exclusive;
    return call->is_held = true;
}

static void release(struct call *call)
{
    if (call->is_replayed)
        pthread_mutex_unlock(&turn);
    else if (call->is_exclusive)
        is_busy = false;
}

bool call_hold(struct call *call)
{
    return hold(call, true);
}

static bool is_home(const struct context *context)
{
    const struct context *known = NULL;
    return !context || context == home || atomic_compare_exchange_strong(&home, &known, context) ||
           known == context;
}

/*
 * A watchdog or a monitor asks at its own pace, which no journal could predict. So a thread that
 * has only ever asked gets live answers, unless it is the main one sizing up the device at the
 * start.
 */
static bool is_onlooker(enum call_kind kind)
{
    static _Thread_local bool has_acted;
    static atomic_bool any_has_acted;
    if (!has_acted && kind != CALL_QUESTION)
        any_has_acted = has_acted = true;
    return !has_acted && (any_has_acted || gettid() != getpid());
}

bool call_begin(struct call *call, enum call_kind kind)
{
    if (is_onlooker(kind))
        return false;
    if (state == STATE_UNDECIDED)
        decide();
    if (!hold(call, kind != CALL_QUESTION))
        return false;
    call->kind = kind;
    if (kind != CALL_QUESTION && !is_home(context_current()))
        call_doubt(call, SECOND_CONTEXT);
    return true;
}

bool call_is_captured(CUstream stream)
{
    return captures > 0 && stream_only_records(stream);
}

void refuses(struct call *call, const char *what)
{
    char why[RUN_NOTE_WHY_BYTES];
    if (state == STATE_OFF || state == STATE_REFUSED)
        return;
    snprintf(why, sizeof why, "it uses %s (%s)", what, call->function);
    replay_refuse(why);
}

void replay_capture_begins(void)
{
    captures++;
}

static void count_ended_capture(struct call *call, bool succeeded)
{
    (void)call;
    captures -= succeeded;
}

void replay_capture_may_end(struct call *call)
{
    call->conclude = count_ended_capture;
}

bool replay_stands_in(struct call *call, CUresult *result)
{
    return call->kind != CALL_NONE && playback_stands_in(call, result);
}

static void end_entry(struct call *call, CUresult result)
{
    if (call->is_replayed)
        playback_end(call, result);
    else if (result == CUDA_SUCCESS && call->doubt)
        replay_refuse(call->doubt);
    else if (state == STATE_RECORDING)
        answers_record(call, result);
}

/* Such changes are found and not foreseen, since a load or a first launch can add variables. */
static void end_memory_change(struct call *call, struct memory_news news)
{
    if (news.unlogged) {
        char why[RUN_NOTE_WHY_BYTES];
        snprintf(why, sizeof why, "it uses %s", news.unlogged);
        replay_refuse(why);
    }
    if (news.digest && !call->is_held && state == STATE_UNDECIDED)
        decide();
    if (!news.digest || !(call->is_held || call_hold(call)))
        return;
    struct call change = {.function = call->function,
                          .kind = CALL_MEMORY_CHANGE,
                          .is_replayed = call->is_replayed,
                          .digest = news.digest};
    CUresult result = CUDA_SUCCESS;
    if (change.is_replayed)
        playback_stands_in(&change, &result);
    end_entry(&change, result);
}

void replay_end(struct call *call, CUresult result)
{
    if (call->conclude)
        call->conclude(call, result == CUDA_SUCCESS);
    if (call->kind != CALL_NONE)
        end_entry(call, result);
    struct memory_news news = allocations_take_news();
    if (news.digest || news.unlogged)
        end_memory_change(call, news);
    if (call->is_replayed && playback_is_done()) {
        playback_go_live(home ? home : context_current());
        state = STATE_RECORDING;
    }
    release(call);
}

void replay_leave_context(const struct context *context)
{
    if (context != home)
        return;
    if (state == STATE_REPLAYING)
        difference_stop("the program ended its CUDA context");
    if (state == STATE_RECORDING)
        answers_leave_context();
}

int replay_offer(struct checkpoint *checkpoint, const struct context *context)
{
    struct unprotected kinds[UNPROTECTED_KINDS_MAX];
    char why[RUN_NOTE_WHY_BYTES];
    const char *stranger = strangers_first_called();
    if (stranger)
        replay_refuse(stranger);
    if (allocations_unprotected(kinds) > 0) {
        snprintf(why, sizeof why, "it has %s", kinds[0].what);
        replay_refuse(why);
    }
    if (!is_home(context) || !recording_continues(checkpoint))
        replay_refuse(SECOND_CONTEXT);
    if (state == STATE_RECORDING)
        answers_settle(true);
    if (state == STATE_RECORDING)
        return recording_offer(checkpoint, context);

    pthread_mutex_lock(&refusal_lock);
    memcpy(why, refusal, sizeof why);
    pthread_mutex_unlock(&refusal_lock);
    return recording_withdraw(checkpoint, why);
}

void replay_sealed(struct store *store)
{
    if (state == STATE_RECORDING)
        recording_sealed(store);
}
