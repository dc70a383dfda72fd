#include "tools/ckptctl/replication/crew.h"

#include <sys/resource.h>
#include <unistd.h>

#include "base/util.h"
#include "tools/ckptctl/common/output.h"

#define SCOUTING_NS (100 * NS_PER_MS)
#define LONGEST_PAUSE_NS (10 * NS_PER_S)
#define NICENESS 10

/* A follower soon gives up a request, so that `status` tells of it, and then resumes the push. */
#define FOLLOWER_RETRY_NS (300 * NS_PER_MS)

struct hand {
    struct hand *next;
    struct crew *crew;
    struct member member;
    struct pusher *pusher;
    pthread_t thread;
    bool is_running;
    bool has_pushed;
    int status;        /* of its last push */
    uint64_t deadline; /* of its final one */
};

void crew_init(struct crew *crew)
{
    pthread_mutex_init(&crew->lock, NULL);
    condition_init(&crew->wake);
}

/* False: it is to stop. */
static bool rest_until(struct crew *crew, uint64_t time)
{
    pthread_mutex_lock(&crew->lock);
    while (!crew->stopping && condition_wait(&crew->wake, &crew->lock, time))
        continue;
    pthread_mutex_unlock(&crew->lock);
    return !crew->stopping;
}

static bool is_refusal(int status)
{
    return status == CONCORDIA_INVALID || status == CONCORDIA_IDENTITY ||
           status == CONCORDIA_DAMAGED || status == CONCORDIA_LOCKED ||
           status == CONCORDIA_UNSUPPORTED;
}

static int push_once(struct hand *hand, struct push_request request)
{
    struct crew *crew = hand->crew;
    struct push_result result;
    request.replaces = crew->replaces && !hand->has_pushed;
    int status = pusher_push(hand->pusher, &request, &result);
    if (result.is_new)
        hand->has_pushed = true;
    if (crew->report && (result.is_new || (request.is_last && !status))) {
        pthread_mutex_lock(&crew->lock);
        crew->report(&hand->member, &result);
        pthread_mutex_unlock(&crew->lock);
    }
    return status;
}

/* Only a change is worth a line. A store that has gone is its supervisor's business. */
static void tell(struct hand *hand, int status)
{
    flockfile(stderr);
    if (status && status != hand->status && status != CONCORDIA_NOT_FOUND)
        say("%s is not being replicated: %s", hand->member.path, error_message());
    else if (!status && hand->status && hand->status != CONCORDIA_NOT_FOUND)
        say("%s is being replicated again", hand->member.path);
    funlockfile(stderr);
    hand->status = status;
    if (is_refusal(status))
        hand->crew->refusal = status;
}

static void *follow(void *argument)
{
    struct hand *hand = argument;
    struct crew *crew = hand->crew;
    struct patience patience = {FOLLOWER_RETRY_NS, crew->timeout_ns, NEVER,
                                .cancelled = &crew->stopping};
    if (getpriority(PRIO_PROCESS, (id_t)gettid()) < NICENESS)
        setpriority(PRIO_PROCESS, (id_t)gettid(), NICENESS); /* of this thread alone */
    for (uint64_t pause = crew->interval_ns;;) {
        uint64_t began_at = clock_now();
        int status = push_once(hand, (struct push_request){.patience = patience});
        if (crew->stopping)
            return NULL;
        tell(hand, status);
        pause = !status || status == CONCORDIA_NOT_FOUND
                    ? crew->interval_ns
                    : max_u64(min_u64(2 * pause, LONGEST_PAUSE_NS), crew->interval_ns);
        if (!rest_until(crew, (status ? clock_now() : began_at) + pause))
            return NULL;
    }
}

static void *conclude(void *argument)
{
    struct hand *hand = argument;
    uint64_t timeout = hand->crew->timeout_ns;
    hand->status =
        push_once(hand, (struct push_request){{timeout, timeout, .deadline = hand->deadline,
                                               .is_interrupted = hand->crew->is_interrupted},
                                              .is_last = true});
    flockfile(stderr);
    if (hand->status)
        say("%s", error_message());
    funlockfile(stderr);
    return NULL;
}

/* With the lock. It may take over the member's path. */
static int find_hand(struct crew *crew, struct member *member, struct hand **found)
{
    struct hand **link = &crew->hands;
    while (*link && strcmp((*link)->member.path, member->path) != 0)
        link = &(*link)->next;
    if (!*link) {
        struct pusher *pusher = pusher_new(member->path, &member->location);
        if (!pusher || !(*link = calloc(1, sizeof **link))) {
            pusher_free(pusher);
            return fail_memory();
        }
        **link = (struct hand){.crew = crew, .member = *member, .pusher = pusher};
        member->path = NULL;
    }
    *found = *link;
    return CONCORDIA_OK;
}

/* Sets a thread to work on each store that has none. */
static int muster(struct crew *crew, void *(*work)(void *), uint64_t deadline)
{
    struct members members = {0};
    int status = members_here(&crew->set, &members);
    pthread_mutex_lock(&crew->lock);
    for (size_t i = 0; i < members.count && !status; i++) {
        struct hand *hand;
        status = find_hand(crew, &members.items[i], &hand);
        if (status || hand->is_running)
            continue;
        hand->deadline = deadline;
        status = thread_start(&hand->thread, "replica", work, hand);
        hand->is_running = !status;
    }
    pthread_mutex_unlock(&crew->lock);
    members_free(&members);
    return status;
}

static void *scout(void *argument)
{
    struct crew *crew = argument;
    int last = CONCORDIA_OK;
    do {
        int status = muster(crew, follow, NEVER);
        if (status && status != last && status != CONCORDIA_NOT_FOUND)
            say("nothing is being replicated: %s", error_message());
        if (is_refusal(status))
            crew->refusal = status;
        last = status;
    } while (rest_until(crew, clock_now() + (crew->hands ? PUSH_INTERVAL_NS : SCOUTING_NS)));
    return NULL;
}

int crew_start(struct crew *crew)
{
    int status =
        crew->is_running ? CONCORDIA_OK : thread_start(&crew->scout, "replica-scout", scout, crew);
    crew->is_running = !status;
    return status;
}

/* Returns the first failure among those that were running. */
static int join_hands(struct crew *crew)
{
    int status = CONCORDIA_OK;
    for (struct hand *hand = crew->hands; hand; hand = hand->next) {
        if (!hand->is_running)
            continue;
        pthread_join(hand->thread, NULL);
        hand->is_running = false;
        status = status ? status : hand->status;
    }
    return status;
}

void crew_stop(struct crew *crew)
{
    if (!crew->is_running)
        return;
    pthread_mutex_lock(&crew->lock);
    crew->stopping = true;
    pthread_cond_broadcast(&crew->wake);
    pthread_mutex_unlock(&crew->lock);
    pthread_join(crew->scout, NULL);
    join_hands(crew);
    crew->is_running = false;
    crew->stopping = false;
}

int crew_finish(struct crew *crew, uint64_t deadline)
{
    crew_stop(crew);
    int status = muster(crew, conclude, deadline);
    if (status)
        say("%s", error_message());
    int pushed = join_hands(crew);
    return status ? status : pushed;
}

void crew_dismiss(struct crew *crew, bool all)
{
    crew_stop(crew);
    for (struct hand **link = &crew->hands, *hand; (hand = *link);) {
        if (!all && access(hand->member.path, F_OK) == 0) {
            link = &hand->next;
            continue;
        }
        *link = hand->next;
        pusher_free(hand->pusher);
        free(hand->member.path);
        free(hand);
    }
}
