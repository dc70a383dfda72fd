#include "tools/ckptctl/replication/replication.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/text.h"
#include "store/replica/previous.h"
#include "store/replica/pull.h"
#include "store/replica/removal.h"
#include "tools/ckptctl/common/output.h"
#include "tools/ckptctl/common/process.h"
#include "tools/ckptctl/replication/crew.h"

/* The program waits meanwhile. */
#define RETRY_NS (5 * NS_PER_S)
#define STALL_NS (10 * NS_PER_S)

static const struct patience patience = {RETRY_NS, STALL_NS, .deadline = NEVER};
static const struct patience until_stopped = {RETRY_NS, STALL_NS, NEVER,
                                              .is_interrupted = supervisor_is_asked_to_stop};

struct replication {
    struct crew crew;
    char *store, *ranks;
    bool abstains; /* from pushing */
};

int replication_open(const char *store, const char *url, const char *ranks,
                     struct replication **opened)
{
    struct replication *replication = calloc(1, sizeof *replication);
    if (!replication)
        return fail_memory();
    replication->crew.interval_ns = PUSH_INTERVAL_NS;
    replication->crew.timeout_ns = REPLICA_TIMEOUT_NS;
    replication->crew.is_interrupted = supervisor_is_asked_to_stop;
    crew_init(&replication->crew);
    replication->store = strdup(store);
    replication->ranks = ranks ? strdup(ranks) : NULL;
    int status =
        !replication->store || (ranks && !replication->ranks)
            ? fail_memory()
            : replica_set_init(&replication->crew.set, replication->store, url, replication->ranks);
    if (status)
        replication_close(replication);
    else
        *opened = replication;
    return status;
}

void replication_close(struct replication *replication)
{
    if (!replication)
        return;
    crew_dismiss(&replication->crew, true);
    free(replication->store);
    free(replication->ranks);
    free(replication);
}

static int pull_missing(const struct replica_set *set)
{
    struct members members = {0};
    int status = members_there(set, &until_stopped, false, &members);
    for (size_t i = 0; i < members.count && !status; i++) {
        const struct member *member = &members.items[i];
        struct pull_result result;
        if (!member_is_missing(member))
            continue;
        if (member->is_set_aside) {
            say("%s is not pulled, since it holds the state that was set aside",
                member->location.url);
            continue;
        }
        status = replica_pull(member, &until_stopped, access(member->path, F_OK) == 0, &result);
        if (!status)
            say("pulled %s from %s: epoch %" PRIu64 ", step %" PRIu64 ", in %s", member->path,
                member->location.url, result.newest.epoch, result.newest.step,
                size_text(result.received_bytes).text);
    }
    members_free(&members);
    return status;
}

static bool has_any_store(const struct replica_set *set)
{
    struct members members = {0};
    bool has_any = members_here(set, &members) == CONCORDIA_OK;
    members_free(&members);
    return has_any;
}

int replication_restore(struct replication *replication)
{
    struct crew *crew = &replication->crew;
    if (members_are_all_here(&crew->set))
        return CONCORDIA_OK;
    crew_dismiss(crew, false);
    int status = pull_missing(&crew->set);
    if (!status)
        return CONCORDIA_OK;
    say("%s", error_message());
    if (supervisor_is_asked_to_stop())
        return status;
    /* A group that lacks a store empties the others, whose pushes would then undo its replica. */
    replication->abstains |= has_any_store(&crew->set);
    say("going on without the replica's state, which is left as it is%s",
        replication->abstains ? ": this run will push nothing more" : "");
    return status;
}

int replication_start(struct replication *replication)
{
    return replication->abstains ? CONCORDIA_OK : crew_start(&replication->crew);
}

void replication_stop(struct replication *replication)
{
    crew_stop(&replication->crew);
}

int replication_finish(struct replication *replication, uint64_t timeout_ns)
{
    crew_stop(&replication->crew);
    if (replication->abstains || !has_any_store(&replication->crew.set))
        return CONCORDIA_OK;
    if (crew_finish(&replication->crew, clock_now() + timeout_ns) == CONCORDIA_OK)
        return CONCORDIA_OK;
    return fail(CONCORDIA_SYSTEM, "the replica %s may lack the newest epochs",
                replication->crew.set.location.url);
}

static int erase_at(const struct location *location)
{
    struct s3 s3 = {.http = {*location, .patience = patience}};
    int status = replica_erase(&s3);
    http_close(&s3.http);
    return status;
}

int replication_held(struct replication *replication, struct concordia_point *point)
{
    struct members members = {0};
    int status = members_there(&replication->crew.set, &patience, false, &members);
    *point = (struct concordia_point){0};
    for (size_t i = 0; i < members.count && !status; i++)
        if (i == 0 || members.items[i].held.step < point->step)
            *point = members.items[i].held;
    /* A rank that is here and not there is the furthest behind. */
    struct members here = {0};
    if (!status && members_here(&replication->crew.set, &here) == CONCORDIA_OK &&
        here.count > members.count)
        *point = (struct concordia_point){0};
    members_free(&here);
    members_free(&members);
    return status;
}

int replication_erase(struct replication *replication)
{
    crew_dismiss(&replication->crew, true);
    struct members members = {0};
    int status = members_there(&replication->crew.set, &patience, true, &members);
    for (size_t i = 0; i < members.count && !status; i++) {
        struct location previous;
        status = previous_location(&members.items[i].location, &previous);
        if (!status)
            status = erase_at(&previous);
        if (!status)
            status = erase_at(&members.items[i].location);
    }
    members_free(&members);
    return status;
}
