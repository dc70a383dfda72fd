#include "recovery/group/agreement.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/error.h"
#include "base/hash.h"
#include "store/inspect.h"

struct session {
    const struct agreement *agreement;
    struct vote *votes;
    bool is_abandoned;

    /* The retained epochs, oldest first. Listed only if the newest will not do. */
    struct concordia_point *epochs;
    size_t epoch_count, epoch_capacity;

    struct concordia_point offer;
    int status; /* of what this rank did last */
    char failure[ERROR_MESSAGE_MAX];
};

static void note_outcome(struct session *session, int status)
{
    session->status = status;
    snprintf(session->failure, sizeof session->failure, "%s", status ? error_message() : "");
}

static int add_epoch(void *context, const struct seal *seal, const struct records *changes)
{
    (void)changes;
    struct session *session = context;
    if (!array_reserve(&session->epochs, &session->epoch_capacity, session->epoch_count + 1,
                       sizeof *session->epochs))
        return fail_memory();
    session->epochs[session->epoch_count++] =
        (struct concordia_point){seal->epoch, seal->step, seal->history};
    return CONCORDIA_OK;
}

/* Offers the newest epoch whose step is no later than `limit`. */
static struct vote make_offer(struct session *session, uint64_t limit)
{
    struct store *store = session->agreement->store;
    session->offer = session->is_abandoned ? (struct concordia_point){0} : store_sealed(store);
    uint64_t first_step = session->offer.step;
    if (session->offer.step > limit) {
        if (!session->epochs)
            note_outcome(session, store_walk(store, add_epoch, session));
        size_t end = session->epoch_count;
        while (end > 0 && session->epochs[end - 1].step > limit)
            end--;
        session->offer = end ? session->epochs[end - 1] : (struct concordia_point){0};
        for (; end > 0 && session->epochs[end - 1].history == session->offer.history; end--)
            first_step = session->epochs[end - 1].step;
    }
    return (struct vote){.has_offer = session->offer.epoch > 0,
                         .step = session->offer.step,
                         .history = session->offer.history,
                         .first_step = first_step};
}

static int exchange(struct session *session, struct vote mine)
{
    const struct agreement *agreement = session->agreement;
    mine.version = POST_VERSION;
    mine.status = (uint32_t)session->status;
    mine.rank = agreement->ranks.rank;
    mine.size = agreement->ranks.size;
    mine.nonce = agreement->nonce;
    memset(session->votes, 0, mine.size * sizeof mine);
    int status = agreement->gather(agreement->context, &mine, session->votes);
    for (uint32_t rank = 0; rank < mine.size && !status; rank++) {
        const struct vote *vote = &session->votes[rank];
        if (vote->version != POST_VERSION || vote->rank != rank || vote->size != mine.size)
            status = fail(CONCORDIA_INVALID,
                          "the answer in place %u is not that of rank %u of %u in this release",
                          rank, rank, mine.size);
    }
    return status;
}

/* The first rank whose last deed failed, or NULL. */
static const struct vote *find_failure(const struct session *session)
{
    for (uint32_t rank = 0; rank < session->agreement->ranks.size; rank++)
        if (session->votes[rank].status)
            return &session->votes[rank];
    return NULL;
}

static int check_votes(const struct session *session)
{
    const struct vote *failed = find_failure(session);
    if (!failed)
        return CONCORDIA_OK;
    if (session->status)
        return fail((int)failed->status, "%s", session->failure);
    return fail((int)failed->status, "rank %u cannot use its store: %s", failed->rank,
                failed->status == CONCORDIA_IDENTITY  ? "it has another identity"
                : failed->status == CONCORDIA_DAMAGED ? "it is damaged"
                : failed->status == CONCORDIA_LOCKED  ? "it has another writer"
                                                      : "that rank has the reason");
}

enum verdict {
    VERDICT_AGREED,
    VERDICT_NONE,
    VERDICT_EARLIER /* than some rank's offer: at `limit` or before */
};

static enum verdict judge(const struct session *session, uint64_t *limit, uint32_t *lacking)
{
    const struct vote *votes = session->votes;
    bool same_steps = true, same_histories = true;
    uint64_t latest_start = 0;
    for (uint32_t rank = 0; rank < session->agreement->ranks.size; rank++) {
        *lacking = rank;
        if (!votes[rank].has_offer)
            return VERDICT_NONE;
        same_steps &= votes[rank].step == votes[0].step;
        same_histories &= votes[rank].history == votes[0].history;
        latest_start = max_u64(latest_start, votes[rank].first_step);
        *limit = min_u64(*limit, votes[rank].step);
    }
    if (!same_steps)
        return VERDICT_EARLIER;
    if (same_histories)
        return VERDICT_AGREED;
    /* What they have in common, if anything, lies before the latest of those histories began. */
    *limit = min_u64(*limit, latest_start) - 1;
    return *limit == UINT64_MAX ? VERDICT_NONE : VERDICT_EARLIER;
}

int agreement_start_cold(const struct agreement *agreement)
{
    int status = store_roll_back(agreement->store, 0);
    return status ? status : run_note_write(agreement->store->medium.path, ENDING_NONE, "");
}

static int go_cold(struct session *session, const char *what, uint32_t rank)
{
    const struct agreement *agreement = session->agreement;
    struct concordia_point sealed = store_sealed(agreement->store);
    if (sealed.epoch > 0)
        notice("rank %u gives up step %" PRIu64
               " and starts cold, with the whole group: rank %u %s",
               agreement->ranks.rank, sealed.step, rank, what);
    note_outcome(session, agreement_start_cold(agreement));
    int status = exchange(session, (struct vote){0});
    return status ? status : check_votes(session);
}

static int go_back(struct session *session)
{
    note_outcome(session, store_roll_back(session->agreement->store, session->offer.epoch));
    int status = exchange(session, (struct vote){0});
    const struct vote *failed = find_failure(session);
    /* The next attempt would fare no better. */
    if (!status && failed && failed->status == CONCORDIA_FULL)
        return go_cold(session, "has no room in which to roll back", failed->rank);
    return status ? status : check_votes(session);
}

static int negotiate(struct session *session)
{
    for (uint64_t limit = UINT64_MAX;;) {
        int status =
            exchange(session, session->status ? (struct vote){0} : make_offer(session, limit));
        if (!status)
            status = check_votes(session);
        if (status)
            return status;
        uint32_t lacking = 0;
        enum verdict verdict = judge(session, &limit, &lacking);
        if (verdict == VERDICT_AGREED)
            return go_back(session);
        if (verdict == VERDICT_NONE)
            return go_cold(session, "has no step in common with the others", lacking);
    }
}

int agreement_reach(const struct agreement *agreement, uint64_t *history)
{
    struct session session = {.agreement = agreement,
                              .votes = calloc(agreement->ranks.size, sizeof(struct vote))};
    if (!session.votes)
        return fail_memory();
    struct run_note note = {0};
    note_outcome(&session, agreement->store
                               ? run_note_read(&agreement->store->medium, &note)
                               : fail(agreement->store_status, "%s", agreement->store_failure));
    session.is_abandoned = note.ending == ENDING_ABANDONED;

    int status = negotiate(&session);
    *history = 0;
    for (uint32_t rank = 0; rank < agreement->ranks.size; rank++)
        *history = hash64(&session.votes[rank].nonce, sizeof(uint64_t), *history);
    free(session.votes);
    free(session.epochs);
    return status;
}
