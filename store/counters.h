/*
 * What a store's writer publishes about itself, for `ckptctl` to read while it runs or after it has
 * died. Each writer starts them at zero. Their order is part of the format: only ever append.
 */
#ifndef STORE_COUNTERS_H
#define STORE_COUNTERS_H

#define STORE_COUNTERS(X)                                                                          \
    X(OPENED_AT_NS, "opened_at_ns", "monotonic time at which the writer opened the store")         \
    X(OPENED_EPOCH, "opened_epoch", "newest sealed epoch at that time")                            \
    X(OPENED_STEP, "opened_step", "that epoch's step")                                             \
    X(RESTORES, "restores", "restores and reads that completed")                                   \
    X(RESTORED_BYTES, "restored_bytes", "bytes that they returned")                                \
    X(RESTORE_NS, "restore_ns", "time that they took")                                             \
    X(COMMITS, "commits", "commits accepted")                                                      \
    X(FIRST_STEP, "first_step", "step of the first commit")                                        \
    X(COMMITTED_STEP, "committed_step", "step of the latest commit, sealed or not")                \
    X(SEALED, "sealed", "commits sealed")                                                          \
    X(SEALED_EPOCH, "sealed_epoch", "newest epoch that a ticket may have reported sealed")         \
    X(SEALED_STEP, "sealed_step", "that epoch's step")                                             \
    X(FIRST_SEALED_AT_NS, "first_sealed_at_ns", "monotonic time of this writer's first seal")      \
    X(SEALED_AT_NS, "sealed_at_ns", "monotonic time of its latest")                                \
    X(VOIDED, "voided", "commits accepted but not sealed")                                         \
    X(REFUSED, "refused", "commits and changes refused")                                           \
    X(REFUSED_FULL, "refused_full", "epochs refused or void for lack of room")                     \
    X(PAYLOAD_BYTES, "payload_bytes", "object bytes in sealed epochs")                             \
    X(LOGGED_BYTES, "logged_bytes", "room that they took, with records and padding")               \
    X(BOUNCED_BYTES, "bounced_bytes", "device bytes that the CPU had to copy into the log")        \
    X(RESIDENT_COMMITS, "resident_commits", "commits staged by the resident executor")             \
    X(INLINE_COMMITS, "inline_commits", "commits staged by kernels in the program's stream")       \
    X(EXECUTOR_LAUNCHES, "executor_launches", "launches of the resident executor")                 \
    X(EXITS_PARKED, "exits_parked", "times it left for a driver call that may wait")               \
    X(EXITS_SWAPPED, "exits_swapped", "times it left for a new generation of handlers")            \
    X(EXITS_LIFETIME, "exits_lifetime", "times it left at the end of its lifetime")                \
    X(EXITS_IDLE, "exits_idle", "times it left for lack of work")                                  \
    X(EXITS_WATCHDOG, "exits_watchdog", "times it left after the watchdog had given up on it")     \
    X(WATCHDOG_TRIPS, "watchdog_trips", "times the watchdog voided epochs and opened gates")       \
    X(MODULE_LOADS, "module_loads", "modules that the preload library saw the program load")       \
    X(MODULES_REWRITTEN, "modules_rewritten", "those that it replaced by instrumented ones")       \
    X(TRACED_EPOCHS, "traced_epochs", "commits that read only what traced writes had marked")      \
    X(OPAQUE_EPOCHS, "opaque_epochs", "commits that had to hash a traced region in full")          \
    X(AUDITED_EPOCHS, "audited_epochs", "epochs whose traced or declared changes were checked")    \
    X(AUDIT_MISSES, "audit_misses", "changed granules that those had left out")                    \
    X(BOUNDARIES, "boundaries", "boundaries that automatic mode has found")                        \
    X(AUTO_INTERVAL_NS, "auto_interval_ns", "time between its last two commits")                   \
    X(AUTO_COMMIT_NS, "auto_commit_ns", "time for which its commits have held the program up")     \
    X(UNPROTECTED_BYTES, "unprotected_bytes", "device memory that it cannot log")                  \
    X(USED_BYTES, "used_bytes", "room that the newest epoch and the journal take")                 \
    X(LIVE_BYTES, "live_bytes", "object bytes in the newest epoch")                                \
    X(WRITTEN_BYTES, "written_bytes", "bytes added to the log, the cleaner's included")            \
    X(MOVED_BYTES, "moved_bytes", "object bytes that the cleaner has copied")                      \
    X(JOURNAL_REWRITES, "journal_rewrites", "times it has replaced the journal by a shorter one")  \
    X(EVICTED, "evicted", "cache objects that it has dropped")                                     \
    X(HOLDS_EXPIRED, "holds_expired", "times it stopped waiting for readers")                      \
    X(CLEANER_ERRORS, "cleaner_errors", "times it met damage, or the system refused it")           \
    X(BARRIERS, "barriers", "syncs of a disk, or fences in memory")                                \
    X(URING_WRITES, "uring_writes", "writes to a disk that went through io_uring")                 \
    X(REPLAYED_CALLS, "replayed_calls", "calls that were checked against the call journal")        \
    X(LAUNCHES_SKIPPED, "launches_skipped", "launches of kernels and graphs that replay left out") \
    X(LAUNCHES_RUN, "launches_run", "those that ran, up to the last commit that can be replayed")  \
    X(CALL_JOURNAL_BYTES, "call_journal_bytes",                                                    \
      "bytes added to the call journal, besides answers")                                          \
    X(ANSWER_BYTES, "answer_bytes", "bytes of read-backs and other answers added to it")           \
    X(RANK, "rank", "its rank in a group")                                                         \
    X(RANKS, "ranks", "the size of that group, or 0")                                              \
    X(HISTORY, "history", "that of the epochs it seals, which all ranks share")                    \
    X(CUT_EPOCH, "cut_epoch", "its newest epoch at a step that all ranks have sealed")             \
    X(CUT_STEP, "cut_step", "that step")                                                           \
    X(ROLLED_BACK, "rolled_back", "epochs that it gave up to reach the group's cut")               \
    X(TOOK_OVER, "took_over", "1 if it was a standby")                                             \
    X(FOLLOWED_BYTES, "followed_bytes", "bytes that it applied to its regions as one")             \
    X(NCCL_COMMUNICATORS, "nccl_communicators", "NCCL communicators that its process holds")       \
    X(NCCL_ID, "nccl_id", "the largest one's id, which all its ranks share")                       \
    X(NCCL_RANK, "nccl_rank", "the process's rank in that one")                                    \
    X(NCCL_RANKS, "nccl_ranks", "and that one's size")                                             \
    X(NCCL_STARTED, "nccl_started", "collectives, sends and receives queued, outside graphs")      \
    X(NCCL_COMPLETED, "nccl_completed", "those that the device has finished")                      \
    X(LEFT_BEHIND, "left_behind", "1 if another rank has started again without it")                \
    X(EXITS_FOR_INLINE, "exits_for_inline", "times the executor left because auto chose inline")

#define OPAQUE_REASON_BYTES 256 /* of the text that says why the last opaque epoch was */

enum counter {
#define X(id, name, meaning) COUNTER_##id,
    STORE_COUNTERS(X)
#undef X
    COUNTER_COUNT
};

/* The others are times, positions and levels, of which a sum or a rate means nothing. */
static inline _Bool counter_adds_up(enum counter counter)
{
    switch (counter) {
    case COUNTER_OPENED_AT_NS:
    case COUNTER_OPENED_EPOCH:
    case COUNTER_OPENED_STEP:
    case COUNTER_FIRST_STEP:
    case COUNTER_COMMITTED_STEP:
    case COUNTER_SEALED_EPOCH:
    case COUNTER_SEALED_STEP:
    case COUNTER_FIRST_SEALED_AT_NS:
    case COUNTER_SEALED_AT_NS:
    case COUNTER_AUTO_INTERVAL_NS:
    case COUNTER_UNPROTECTED_BYTES:
    case COUNTER_USED_BYTES:
    case COUNTER_LIVE_BYTES:
    case COUNTER_RANK:
    case COUNTER_RANKS:
    case COUNTER_HISTORY:
    case COUNTER_CUT_EPOCH:
    case COUNTER_CUT_STEP:
    case COUNTER_NCCL_COMMUNICATORS:
    case COUNTER_NCCL_ID:
    case COUNTER_NCCL_RANK:
    case COUNTER_NCCL_RANKS:
        return 0;
    default:
        return 1;
    }
}

#endif
