#include "tools/ckptctl/drill/plan.h"

#include "base/hash.h"
#include "base/util.h"

#define MOST_MISSES 10
#define MOST_STEPS_TO_LINGER 4
#define READY_BEFORE_THE_REST 8

const char *const kind_names[KIND_COUNT] = {"kill", "kill-commit", "kill-restore", "device-error",
                                            "hang", "lose-store",  "stop"};

static uint64_t random_below(struct planner *planner, uint64_t bound)
{
    planner->random = hash64(&planner->random, sizeof planner->random, 0);
    return bound ? planner->random % bound : 0;
}

static unsigned pick_weighted(struct planner *planner, const unsigned *weights, unsigned count)
{
    uint64_t total = 0;
    for (unsigned i = 0; i < count; i++)
        total += weights[i];
    uint64_t ticket = random_below(planner, total);
    unsigned index = 0;
    for (; index + 1 < count && ticket >= weights[index]; index++)
        ticket -= weights[index];
    return index;
}

/* Each kind comes once before any comes twice. Then plain kills lead, as they can land anywhere. */
static enum kind choose_kind(struct planner *planner, struct position position)
{
    unsigned weights[KIND_COUNT] = {6, 2, 2, 1, 1, 4, 3};
    if (position.faults_left == 1) /* the one chance in a round to strike the exit */
        weights[KIND_KILL] *= 4;
    unsigned candidates = planner->owed ? planner->owed : planner->kinds;
    if (position.store_empty && candidates != KIND_BIT(KIND_KILL_RESTORE))
        candidates &= ~KIND_BIT(KIND_KILL_RESTORE);
    if (planner->has_standby && position.must_leave_epoch &&
        candidates != KIND_BIT(KIND_LOSE_STORE))
        candidates &= ~KIND_BIT(KIND_LOSE_STORE);
    for (unsigned kind = 0; kind < KIND_COUNT; kind++)
        if (!(candidates & KIND_BIT(kind)))
            weights[kind] = 0;
    return (enum kind)pick_weighted(planner, weights, KIND_COUNT);
}

static enum phase choose_phase(struct planner *planner, struct position position)
{
    if (planner->evenly || (position.store_empty && position.must_leave_epoch))
        return PHASE_STEP;
    /* No step is left after a kill in the exit, so only a round's last fault goes there. */
    unsigned weights[PHASE_COUNT] = {
        [PHASE_START_UP] = !position.takes_over,
        [PHASE_TAKEOVER] = position.takes_over ? 2 : 0,
        [PHASE_AGREEMENT] = planner->ranks > 1 && !position.takes_over ? 2 : 0,
        [PHASE_RESTORE] = 1,
        [PHASE_STEP] = 4,
        [PHASE_EXIT] = position.faults_left == 1 ? 6 : 0,
    };
    return (enum phase)pick_weighted(planner, weights, PHASE_COUNT);
}

/* The first faults leave the standby alone, so that even a short drill shows a takeover. */
static enum standby_plan choose_standby(struct planner *planner, struct position position,
                                        const struct plan *plan)
{
    static const unsigned weights[STANDBY_PLAN_COUNT] = {0, 6, 1, 1};
    if (!planner->has_standby || plan->phase < PHASE_STEP || plan->kind == KIND_LOSE_STORE)
        return STANDBY_NONE;
    if (planner->evenly || position.must_leave_epoch || plan->kind == KIND_STOP)
        return STANDBY_READY;
    /* By now, what chance has not brought is owed. */
    for (unsigned way = STANDBY_READY; way < STANDBY_PLAN_COUNT; way++)
        if (planner->standbys[STANDBY_READY] >= READY_BEFORE_THE_REST && !planner->standbys[way])
            return (enum standby_plan)way;
    return (enum standby_plan)pick_weighted(planner, weights, STANDBY_PLAN_COUNT);
}

/* A commit, counted from 1, that leaves the round's other faults their share on average. */
static uint64_t choose_commit(struct planner *planner, struct position position, enum kind kind)
{
    uint64_t share = position.commits_left / (position.faults_left + 1);
    uint64_t commit = planner->evenly ? share : 1 + random_below(planner, 2 * share);
    uint64_t earliest =
        position.store_empty && position.must_leave_epoch ? 2 : planner_fewest_commits(planner);
    commit = max_u64(commit >> planner->misses[kind], earliest);
    return max_u64(1, min_u64(commit, position.commits_left));
}

/* Drawn as a fraction, so that a seed's later choices do not depend on measured times. */
static uint64_t random_part(struct planner *planner, uint64_t whole_ns)
{
    return whole_ns * random_below(planner, 1000) / 1000;
}

struct plan planner_choose(struct planner *planner, struct position position)
{
    struct plan plan = {.kind = choose_kind(planner, position), .phase = PHASE_STEP};
    if (planner->ranks > 1) {
        plan.rank = (unsigned)random_below(planner, planner->ranks);
        plan.linger_ns = random_part(planner, MOST_STEPS_TO_LINGER * planner->phase_ns[PHASE_STEP]);
    }
    if (plan.kind == KIND_KILL_RESTORE && !position.store_empty) {
        plan.at = 1 + random_below(planner, planner->pieces);
        return plan;
    }
    if (plan.kind == KIND_KILL_RESTORE) {
        plan.kind = KIND_KILL;
        plan.preparatory = true;
    } else if (plan.kind == KIND_KILL) {
        plan.phase = choose_phase(planner, position);
    }
    plan.awaits_push = plan.kind == KIND_LOSE_STORE && random_below(planner, 2);
    plan.standby = choose_standby(planner, position, &plan);
    plan.at = choose_commit(planner, position, plan.kind);
    plan.delay_ns =
        random_part(planner, planner->phase_ns[plan.phase]) >> planner->misses[plan.kind];
    return plan;
}

bool planner_look_ahead(struct planner *planner, struct position position, const struct plan *plan,
                        struct plan *next)
{
    position.commits_left -= plan->phase == PHASE_STEP ? min_u64(plan->at, position.commits_left)
                                                       : position.commits_left;
    position.store_empty = position.must_leave_epoch = false;
    position.takes_over = true;
    if (--position.faults_left == 0 || position.commits_left < planner_fewest_commits(planner))
        return false;
    struct planner later = *planner;
    planner_learn(&later, plan, true);
    *next = planner_choose(&later, position);
    planner->random = later.random;
    return true;
}

bool planner_learn(struct planner *planner, const struct plan *plan, bool fired)
{
    if (plan->kind == KIND_KILL_RESTORE)
        planner->pieces = fired ? max_u64(planner->pieces, 2 * plan->at) : plan->at / 2;
    if (fired && !plan->preparatory)
        planner->owed &= ~KIND_BIT(plan->kind);
    planner->standbys[plan->standby] += fired;
    planner->misses[plan->kind] = fired ? 0 : planner->misses[plan->kind] + 1;
    return planner->misses[plan->kind] < MOST_MISSES;
}
