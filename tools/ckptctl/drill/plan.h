/* Choosing the next fault and its moment, from a seed and from how the program has behaved. */
#ifndef CKPTCTL_DRILL_PLAN_H
#define CKPTCTL_DRILL_PLAN_H

#include <stdbool.h>
#include <stdint.h>

enum kind {
    KIND_KILL,
    KIND_KILL_COMMIT,
    KIND_KILL_RESTORE,
    KIND_DEVICE_ERROR,
    KIND_HANG,
    KIND_LOSE_STORE,
    KIND_STOP,
    KIND_COUNT
};

#define KIND_BIT(kind) (1u << (kind))

extern const char *const kind_names[KIND_COUNT];

/* Whether the drill asks it of the runtime, by CONCORDIA_FAULT. The others begin with a signal. */
static inline bool kind_is_injected(enum kind kind)
{
    return kind >= KIND_KILL_COMMIT && kind <= KIND_HANG;
}

/* The parts of a program's life. */
enum phase {
    PHASE_START_UP,  /* until it opens the store */
    PHASE_TAKEOVER,  /* the same for a standby, from its promotion */
    PHASE_AGREEMENT, /* while a rank has its store, and the group has not settled on a cut */
    PHASE_RESTORE,   /* from there to its first commit */
    PHASE_STEP,
    PHASE_EXIT, /* from its last seal */
    PHASE_COUNT
};

/* What a fault finds of the standby, or does to it. */
enum standby_plan {
    STANDBY_NONE,
    STANDBY_READY,
    STANDBY_REPLACED, /* killed beforehand; the fault waits for the next one */
    STANDBY_KILLED,   /* with the writer */
    STANDBY_PLAN_COUNT
};

struct plan {
    enum kind kind;
    uint64_t at;        /* the commit or piece; for a kill in a step, the seals to let pass */
    enum phase phase;   /* a kill's */
    uint64_t delay_ns;  /* into that phase */
    bool preparatory;   /* only there to give kill-restore something to restore; not counted */
    unsigned rank;      /* that it strikes */
    uint64_t linger_ns; /* for which the other ranks outlive it */
    enum standby_plan standby;
    bool awaits_push; /* the store is lost only once the replica has caught up */
};

struct planner {
    uint64_t random;
    unsigned ranks;
    unsigned kinds, owed; /* KIND_BITs: those allowed, and those of them not yet delivered */
    bool has_standby;
    bool evenly;                           /* at equal distances, and only in steps */
    uint64_t phase_ns[PHASE_COUNT];        /* how long each took when last seen */
    uint64_t pieces;                       /* a guess at how many a restore has */
    unsigned misses[KIND_COUNT];           /* since the kind last fired */
    unsigned standbys[STANDBY_PLAN_COUNT]; /* faults delivered with each */
};

/* Where a round stands. */
struct position {
    uint64_t commits_left, faults_left; /* the latter is at least 1 */
    bool store_empty;
    bool must_leave_epoch; /* the drill has not seen the program resume yet */
    bool takes_over;       /* the next attempt is a standby's */
};

static inline bool plan_ends_in_takeover(const struct plan *plan)
{
    return plan->standby == STANDBY_READY || plan->standby == STANDBY_REPLACED;
}

/* A standby is started after its writer's first seal, so a fault has to wait for the second. */
static inline uint64_t planner_fewest_commits(const struct planner *planner)
{
    return planner->has_standby ? 2 : 1;
}

struct plan planner_choose(struct planner *planner, struct position position);

/*
 * A standby is given its fault when it starts, so that is chosen before `plan` has struck, on the
 * assumption that it will. False: no room will be left for one.
 */
bool planner_look_ahead(struct planner *planner, struct position position, const struct plan *plan,
                        struct plan *next);

/* False: that kind has now missed so often that the program must be out of its reach. */
bool planner_learn(struct planner *planner, const struct plan *plan, bool fired);

#endif
