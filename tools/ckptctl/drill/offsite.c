#include "tools/ckptctl/drill/offsite.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "tools/ckptctl/drill/site.h"
#include "tools/ckptctl/replication/replication.h"

#define ASKING_GAP_NS (20 * NS_PER_MS)

static bool check_replica(struct drill *drill, int status)
{
    return status == CONCORDIA_OK || drill_fail(drill, "replica-failed", "%s", error_message());
}

/* An epoch of 0: it holds nothing yet. */
static bool ask_what_is_held(struct drill *drill, struct concordia_point *held)
{
    int status = replication_held(drill->replication, held);
    if (status == CONCORDIA_NOT_FOUND)
        *held = (struct concordia_point){0};
    return status == CONCORDIA_NOT_FOUND || check_replica(drill, status);
}

static int connect_replica(struct drill *drill)
{
    char ranks[24];
    snprintf(ranks, sizeof ranks, "0-%u", drill->ranks - 1);
    replication_close(drill->replication);
    drill->replication = NULL;
    return replication_open(drill->path, drill->replica_url,
                            drill_is_of_group(drill) ? ranks : NULL, &drill->replication);
}

static int choose_prefix(struct drill *drill)
{
    const char *url = drill->options->replica;
    uint64_t name;
    int status = random_fill(&name, sizeof name);
    if (status)
        return status;
    const char *slash = *url && url[strlen(url) - 1] == '/' ? "" : "/";
    if (asprintf(&drill->replica_url, "%s%sdrill-%016" PRIx64, url, slash, name) >= 0)
        return CONCORDIA_OK;
    drill->replica_url = NULL;
    return fail_memory();
}

bool offsite_open(struct drill *drill)
{
    struct concordia_point held;
    return !drill->options->replica ||
           (drill_check(drill, choose_prefix(drill)) &&
            check_replica(drill, connect_replica(drill)) && ask_what_is_held(drill, &held));
}

void offsite_close(struct drill *drill)
{
    if (drill->replication && drill->rounds && replication_erase(drill->replication))
        say("keys may be left under %s: %s", drill->replica_url, error_message());
    replication_close(drill->replication);
    free(drill->replica_url);
    drill->replication = NULL;
    drill->replica_url = NULL;
}

bool offsite_clear(struct drill *drill)
{
    return !drill->replication || !drill->rounds ||
           (check_replica(drill, replication_erase(drill->replication)) &&
            check_replica(drill, connect_replica(drill)));
}

bool offsite_start_pushing(struct drill *drill)
{
    return !drill->replication || !drill->rounds ||
           check_replica(drill, replication_start(drill->replication));
}

void offsite_stop_pushing(const struct drill *drill)
{
    if (drill->replication)
        replication_stop(drill->replication);
}

static bool await_step(struct drill *drill, uint64_t step, struct concordia_point *held)
{
    uint64_t patience = drill->options->stall_ns, began_at = clock_now();
    while (ask_what_is_held(drill, held) && (!held->epoch || held->step < step)) {
        if (clock_now() - began_at > patience)
            return drill_fail(drill, "replica-failed",
                              "the replica has not caught up in %s (--stall-timeout)",
                              duration_text(patience).text);
        if (!offsite_start_pushing(drill) || !drill_wait(drill, NULL, ASKING_GAP_NS))
            break;
    }
    offsite_stop_pushing(drill);
    return !drill->failure.cause;
}

/*
 * A replica that has not heard of a rollback ends in steps that no longer count. The ranks' cut may
 * then be older than the step of the one that is furthest behind.
 */
static bool are_of_one_history(const struct drill *drill)
{
    uint64_t history = 0;
    for (unsigned rank = 0; rank < drill->ranks; rank++) {
        struct store_summary summary;
        if (store_inspect(drill->stores[rank], &summary) != CONCORDIA_OK)
            continue;
        if (history && summary.sealed.history != history)
            return false;
        history = summary.sealed.history;
    }
    return true;
}

/* Nothing that this machine had, or knew of the replica, goes on to the next. */
static bool move_to_new_machine(struct drill *drill)
{
    if (!drill_check(drill, site_clear(drill)) || !check_replica(drill, connect_replica(drill)))
        return false;
    if (replication_restore(drill->replication) == CONCORDIA_OK)
        return true;
    /* A request to stop ends a pull too. */
    return drill_wait(drill, NULL, 0) &&
           drill_fail(drill, "replica-failed",
                      "the replica cannot be pulled; standard error says why");
}

bool offsite_can_be_pulled(struct drill *drill)
{
    return !drill->replication || move_to_new_machine(drill);
}

/* A machine that is lost before its first push would show nothing, so that is always awaited. */
bool offsite_lose_stores(struct drill *drill, struct sealed_mark *mark)
{
    struct outcome *outcome = &drill->outcomes[drill->outcome_count - 1];
    struct concordia_point held = {0};
    if (!await_step(drill, outcome->plan.awaits_push ? mark->step : 0, &held))
        return false;
    outcome->replica_epoch = held.epoch;
    outcome->died_at = clock_now();
    if (!move_to_new_machine(drill))
        return false;
    if (!are_of_one_history(drill))
        held = (struct concordia_point){.epoch = 1};
    *mark = (struct sealed_mark){held.epoch, held.step, .is_replicas = true};
    return true;
}
