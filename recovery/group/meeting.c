#include "recovery/group/meeting.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/thread.h"
#include "base/util.h"
#include "store/inspect.h"

#define NAMED_MAX 8
#define ROLL_CALL_NS (50 * NS_PER_MS)

struct names {
    char text[128];
    uint32_t count;
};

typedef bool rank_test(const struct meeting *meeting, uint32_t rank);

/* "rank 1", or "ranks 1, 4 and 7 more". */
static struct names name_ranks(const struct meeting *meeting, rank_test *is_meant)
{
    struct names names = {0};
    char list[96] = "";
    int length = 0;
    for (uint32_t rank = 0; rank < meeting->ranks.size; rank++)
        if (is_meant(meeting, rank) && names.count++ < NAMED_MAX)
            length += sprintf(list + length, "%s%u", length ? ", " : "", rank);
    if (names.count > NAMED_MAX)
        sprintf(list + length, " and %u more", names.count - NAMED_MAX);
    snprintf(names.text, sizeof names.text, "rank%s %s", names.count > 1 ? "s" : "", list);
    return names;
}

static bool any(const struct meeting *meeting, rank_test *is_meant)
{
    for (uint32_t rank = 0; rank < meeting->ranks.size; rank++)
        if (is_meant(meeting, rank))
            return true;
    return false;
}

/* A rank's part in the meeting that we are in, or NULL. */
static const struct ballot *ballot_of(const struct meeting *meeting, uint32_t rank)
{
    const struct post *post = &meeting->peers[rank].post;
    uint64_t echo = meeting->postbox->post.ballot.echo;
    return post->ballot.echo == echo    ? &post->ballot
           : post->earlier.echo == echo ? &post->earlier
                                        : NULL;
}

static bool is_absent(const struct meeting *meeting, uint32_t rank)
{
    return !ballot_of(meeting, rank);
}

static bool is_silent(const struct meeting *meeting, uint32_t rank)
{
    const struct ballot *ballot = ballot_of(meeting, rank);
    return !ballot || ballot->round < meeting->postbox->post.ballot.round;
}

static bool has_writer(const struct meeting *meeting, uint32_t rank)
{
    char *path = NULL;
    struct store_activity activity;
    bool found = rank_store_path(meeting->postbox->folder, rank, &path) == CONCORDIA_OK &&
                 store_peek(path, &activity) == CONCORDIA_OK && activity.writer_alive;
    free(path);
    return found;
}

static bool is_running(const struct meeting *meeting, uint32_t rank)
{
    return meeting->peers[rank].post.state >= POST_RUNNING && has_writer(meeting, rank);
}

static void look_for_absentees(struct meeting *meeting)
{
    for (uint32_t rank = 0; rank < meeting->ranks.size; rank++)
        if (is_absent(meeting, rank) && has_writer(meeting, rank))
            meeting->peers[rank].was_alive = true;
}

/* Such a rank can be mended and started again, which is no reason to give up everybody's state. */
static bool was_kept_out(const struct meeting *meeting, uint32_t rank)
{
    const struct peer *peer = &meeting->peers[rank];
    return is_absent(meeting, rank) && (peer->was_alive || peer->post.status);
}

/* Returns the digest of their nonces. A post that cannot be read just now stays as it was. */
static uint64_t read_posts(struct meeting *meeting)
{
    uint64_t digest = meeting->ranks.size;
    for (uint32_t rank = 0; rank < meeting->ranks.size; rank++) {
        struct post post;
        if (postbox_read(meeting->postbox, rank, &post))
            meeting->peers[rank].post = post;
        digest = hash64(&meeting->peers[rank].post.nonce, sizeof post.nonce, digest);
    }
    return digest;
}

/* A process id would not do: a container's is the same at every start. */
static uint64_t this_process(uint64_t random)
{
    static _Atomic uint64_t token;
    atomic_compare_exchange_strong(&token, &(uint64_t){0}, random);
    return token + (uint64_t)process_id();
}

int meeting_begin(struct meeting *meeting, uint64_t nonce, int status)
{
    struct post *own = &meeting->postbox->post;
    /* Ranks that have yet to close still go by the progress. */
    *own = (struct post){.state = POST_MEETING,
                         .status = (uint16_t)status,
                         .process = this_process(nonce),
                         .nonce = nonce,
                         .earlier = own->ballot,
                         .progress = own->progress};
    meeting->deadline = clock_now() + meeting->timeout_ms * NS_PER_MS;
    return postbox_publish(meeting->postbox);
}

/* Ranks that have started cold without us. A rank that was once among them is not late. */
static bool find_short_group(const struct meeting *meeting, uint64_t *history)
{
    for (uint32_t rank = 0; rank < meeting->ranks.size && !meeting->has_voted; rank++) {
        const struct post *post = &meeting->peers[rank].post;
        if (post->state == POST_RUNNING_SHORT &&
            post->progress.history != meeting->postbox->post.progress.history &&
            is_running(meeting, rank)) {
            *history = post->progress.history;
            return true;
        }
    }
    return false;
}

static int fail_left(const struct meeting *meeting)
{
    return fail(CONCORDIA_TIMEOUT,
                "%s left while the ranks were agreeing on their cut; restart the whole group",
                name_ranks(meeting, is_silent).text);
}

static int give_up(const struct meeting *meeting, uint64_t *history)
{
    if (any(meeting, is_running))
        return fail(CONCORDIA_TIMEOUT, "%s did not stop when rank %u did; restart the whole group",
                    name_ranks(meeting, is_running).text, meeting->ranks.rank);
    if (meeting->has_voted)
        return fail_left(meeting);
    if (any(meeting, was_kept_out))
        return fail(CONCORDIA_TIMEOUT,
                    "%s came, but did not join this group of %u; restart the whole group",
                    name_ranks(meeting, was_kept_out).text, meeting->ranks.size);
    *history = meeting->postbox->post.ballot.echo;
    return fail(CONCORDIA_NOT_FOUND, "%s of %u did not arrive in %s within %" PRIu64 " ms",
                name_ranks(meeting, is_absent).text, meeting->ranks.size, meeting->postbox->folder,
                meeting->timeout_ms);
}

int meeting_convene(struct meeting *meeting, uint64_t *history)
{
    struct post *own = &meeting->postbox->post;
    for (uint64_t start = clock_now(), roll_call = start;; clock_back_off(start)) {
        bool is_late = clock_now() > meeting->deadline;
        uint64_t echo = read_posts(meeting);
        if (echo != own->ballot.echo) {
            own->ballot = (struct ballot){.echo = echo};
            int status = postbox_publish(meeting->postbox);
            if (status)
                return status;
            meeting->peers[meeting->ranks.rank].post = *own;
        }
        if (find_short_group(meeting, history))
            return fail(CONCORDIA_NOT_FOUND, "the others have done so, when a rank was late");
        if (!any(meeting, is_absent))
            return CONCORDIA_OK;
        if (clock_now() >= roll_call) {
            look_for_absentees(meeting);
            roll_call = clock_now() + ROLL_CALL_NS;
        }
        if (is_late)
            return give_up(meeting, history);
    }
}

int meeting_gather(struct meeting *meeting, const struct vote *mine, struct vote *all)
{
    struct ballot *own = &meeting->postbox->post.ballot;
    own->votes[++own->round % 2] = *mine;
    meeting->has_voted = true;
    int status = postbox_publish(meeting->postbox);
    if (status)
        return status;
    /* Posts are read one by one, so one may be older than the news in the next: read again. */
    bool has_newcomer = false;
    for (uint64_t start = clock_now();; clock_back_off(start)) {
        bool is_late = clock_now() - start > meeting->timeout_ms * NS_PER_MS;
        uint64_t echo = read_posts(meeting);
        if (!any(meeting, is_silent))
            break;
        if (has_newcomer)
            return fail(CONCORDIA_BUSY, "a rank has been replaced");
        has_newcomer = echo != own->echo;
        if (is_late && !has_newcomer)
            return fail_left(meeting);
    }
    for (uint32_t rank = 0; rank < meeting->ranks.size; rank++)
        all[rank] = ballot_of(meeting, rank)->votes[own->round % 2];
    return CONCORDIA_OK;
}
