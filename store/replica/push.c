#include "store/replica/push.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/error.h"
#include "store/replica/aside.h"
#include "store/replica/members.h"
#include "store/replica/mirror.h"
#include "store/replica/note.h"
#include "store/replica/previous.h"
#include "store/replica/removal.h"

/* For which a pull can go on with a manifest that has been replaced. */
#define GRACE_NS (60 * NS_PER_S)

/* With nothing to send, how often it checks that the replica is still its own. */
#define CONFIRMING_NS (10 * NS_PER_S)

struct pusher {
    char *path;
    struct s3 s3;

    bool is_open;
    struct source source;
    struct replica_note note;

    bool has_claim;
    struct manifest manifest; /* as the server had it when we last heard */
    struct draft draft;
    struct mirror mirror;
    struct file_list retired;
    bool may_have_orphans;
    bool is_forced; /* in the push that is under way */
    uint64_t confirmed_at;
};

struct pusher *pusher_new(const char *path, const struct location *location)
{
    struct pusher *pusher = calloc(1, sizeof *pusher);
    if (!pusher || !(pusher->path = strdup(path))) {
        free(pusher);
        return NULL;
    }
    pusher->s3.http.location = *location;
    return pusher;
}

/* Lets go of the store, and of all that it knows. */
static void pusher_rest(struct pusher *pusher)
{
    mirror_free(&pusher->mirror);
    draft_free(&pusher->draft);
    file_list_free(&pusher->retired);
    source_close(&pusher->source);
    pusher->manifest = (struct manifest){0};
    pusher->is_open = pusher->has_claim = false;
}

void pusher_free(struct pusher *pusher)
{
    if (!pusher)
        return;
    pusher_rest(pusher);
    http_close(&pusher->s3.http);
    free(pusher->path);
    free(pusher);
}

static const struct superblock *superblock_of(const struct pusher *pusher)
{
    return &pusher->source.store.superblock;
}

static int open_store(struct pusher *pusher)
{
    int status = source_open(&pusher->source, pusher->path);
    if (!status)
        status = replica_note_read(&pusher->source.store.medium, superblock_of(pusher)->store_id,
                                   &pusher->note);
    pusher->is_open = !status;
    return status;
}

static bool was_pulled_from(const struct pusher *pusher, const struct manifest *there)
{
    return pusher->note.parent != 0 && pusher->note.parent == there->owner;
}

/*
 * Repairs and rollbacks use no sequence number twice. So a journal that spans the one that was
 * pushed, and lacks its commit, is of a file copy that has gone its own way.
 */
static bool has_forked(const struct survey *survey, const struct manifest *there)
{
    return !survey->known && survey->first <= there->owner_sequence &&
           there->owner_sequence <= survey->newest.sequence;
}

/* A replica may be the only copy of its state, so only what descends from it may replace it. */
static int check_descent(const struct pusher *pusher, const struct manifest *there,
                         const struct survey *survey)
{
    const struct superblock *store = superblock_of(pusher);
    const struct seal *newest = &survey->newest;
    bool is_own = there->owner == store->store_id, is_heir = was_pulled_from(pusher, there);
    bool is_fork = is_own && has_forked(survey, there);
    if (there->newest.epoch == 0 ||
        (is_own && !is_fork && newest->sequence >= there->owner_sequence))
        return CONCORDIA_OK;
    if (!is_own && strcmp(there->identity, store->identity) != 0)
        return fail(CONCORDIA_IDENTITY,
                    "the replica %s is of another identity than %s, and is left as it is; "
                    "`ckptctl push --force` replaces it",
                    s3_url(&pusher->s3), pusher->path);
    if (is_heir &&
        (same_commit(&there->newest, &pusher->note.pulled) || newest->epoch > there->newest.epoch))
        return CONCORDIA_OK;
    const char *relation = is_own || is_heir ? "a later state of" : "another store than";
    return fail(CONCORDIA_LOCKED,
                "the replica %s holds epoch %" PRIu64 " of %s %s, and is left as it is; `ckptctl "
                "pull` fetches it, and `ckptctl push --force` replaces it",
                s3_url(&pusher->s3), there->newest.epoch, is_fork ? "another copy of" : relation,
                pusher->path);
}

/* What is damaged stays until the whole store has been sent anew. */
static int begin_draft(struct pusher *pusher, bool anew)
{
    struct draft *draft = &pusher->draft;
    pusher->may_have_orphans = true;
    if (anew && pusher->manifest.newest.epoch > 0)
        return draft_begin_empty(draft, &pusher->s3);
    int status = pusher->manifest.newest.epoch == 0
                     ? draft_begin_empty(draft, &pusher->s3)
                     : draft_begin_from(draft, &pusher->s3, &pusher->manifest);
    if (!status)
        status = retire_orphans(&pusher->s3, &pusher->retired, &draft->index, &pusher->manifest);
    if (status != CONCORDIA_DAMAGED && status != CONCORDIA_NOT_FOUND) {
        pusher->may_have_orphans = false;
        return status;
    }
    draft_free(draft);
    status = manifest_confirm(&pusher->s3, &pusher->manifest);
    return status ? status : draft_begin_empty(draft, &pusher->s3);
}

static int take_over(struct pusher *pusher, const struct found_manifest *found, bool anew)
{
    const struct superblock *store = superblock_of(pusher);
    struct manifest claimed = found->manifest;
    if (claimed.owner != store->store_id)
        claimed.owner_sequence = 0;
    claimed.owner = store->store_id;
    int status = manifest_claim(&pusher->s3, found, &claimed);
    if (status)
        return status;
    pusher->manifest = claimed;
    status = begin_draft(pusher, anew);
    uint32_t rank;
    bool is_rank = rank_of_name(basename(pusher->path), &rank);
    mirror_begin(&pusher->mirror, &pusher->source, &pusher->draft,
                 is_rank ? trail_budget(store->capacity) : 0);
    pusher->has_claim = !status;
    return status;
}

/* A store with nothing of its own to send makes none, and so displaces no other's pusher. */
static int make_claim(struct pusher *pusher, bool replaces)
{
    struct survey survey;
    struct found_manifest found;
    int status = manifest_get(&pusher->s3, &found);
    if (status == CONCORDIA_DAMAGED && !replaces)
        return fail(status, "%s; `ckptctl push --force` replaces it", error_message());
    if (status && status != CONCORDIA_DAMAGED)
        return status;
    const struct manifest *there = &found.manifest;
    status = source_rewind(&pusher->source, &there->newest, 0, &survey);
    if (status)
        return status;
    bool succeeds = !replaces && there->owner != superblock_of(pusher)->store_id &&
                    replica_is_set_aside(pusher->path, there) && !was_pulled_from(pusher, there);
    replaces |= succeeds;
    bool is_mere_copy =
        was_pulled_from(pusher, there) && same_commit(&survey.newest, &pusher->note.pulled);
    if (is_mere_copy && !replaces) {
        pusher->manifest = *there;
        return CONCORDIA_OK;
    }
    status = replaces ? CONCORDIA_OK : check_descent(pusher, there, &survey);
    if (status)
        pusher->note.held = (struct seal){0};
    if (succeeds && survey.newest.epoch > 0)
        status = previous_keep(&pusher->s3, there);
    return status || survey.newest.epoch == 0 ? status : take_over(pusher, &found, replaces);
}

static int publish(struct pusher *pusher)
{
    const struct superblock *store = superblock_of(pusher);
    struct draft *draft = &pusher->draft;
    struct manifest next = pusher->manifest;
    uint32_t ranks = source_ranks(&pusher->source);
    next.ranks = ranks ? ranks : next.ranks;
    next.owner_sequence = pusher->mirror.at.sequence;
    next.capacity = store->capacity;
    memcpy(next.identity, store->identity, sizeof next.identity);
    int status = draft_send_packs(draft);
    if (!status)
        status = draft_shorten(draft);
    if (!status)
        status = draft_send_log(draft, &next);
    if (!status && !pusher->is_forced && previous_is_due(&pusher->manifest, &next))
        status = previous_keep(&pusher->s3, &pusher->manifest);
    if (!status)
        status = manifest_update(&pusher->s3, &next);
    if (status)
        return status;
    struct manifest before = pusher->manifest;
    pusher->manifest = next;
    draft->sent_length = draft->log.length;
    return retire_files(&pusher->retired, &draft->index, &before, &next);
}

static bool is_published(const struct pusher *pusher)
{
    return pusher->draft.sent_length == pusher->draft.log.length;
}

static int tidy(struct pusher *pusher, bool is_last)
{
    if (pusher->may_have_orphans && pusher->draft.seed == pusher->manifest.seed) {
        int status =
            retire_orphans(&pusher->s3, &pusher->retired, &pusher->draft.index, &pusher->manifest);
        if (status)
            return status;
        pusher->may_have_orphans = false;
    }
    uint64_t now = clock_now();
    return remove_retired(&pusher->s3, &pusher->retired,
                          is_last ? now : now - min_u64(now, GRACE_NS));
}

static int update(struct pusher *pusher, const struct push_request *request, bool *is_new)
{
    /* What killed pushes left goes first, in case this one is killed too. */
    int status = remove_retired(&pusher->s3, &pusher->retired, 0);
    /* While the server is away, no more is read than waits for it already. */
    if (!status)
        status = draft_send_packs(&pusher->draft);
    if (!status)
        status = mirror_catch_up(&pusher->mirror);
    /* A store that has gone back to nothing leaves a jump with nowhere to land, for now. */
    if (status || pusher->draft.jumps)
        return status;
    if (!is_published(pusher)) {
        status = publish(pusher);
        *is_new = is_published(pusher);
    } else if (request->is_last || clock_now() - pusher->confirmed_at > CONFIRMING_NS) {
        status = manifest_confirm(&pusher->s3, &pusher->manifest);
        pusher->confirmed_at = status ? 0 : clock_now();
    }
    return status ? status : tidy(pusher, request->is_last);
}

/* It is for `status` alone, so a failure to write it fails no push. */
static void write_note(struct pusher *pusher, int status, uint64_t sent_bytes)
{
    struct replica_note note = pusher->note;
    char message[ERROR_MESSAGE_MAX];
    snprintf(message, sizeof message, "%s", status ? error_message() : "");
    if (strcmp(note.url, s3_url(&pusher->s3)) != 0)
        note.held = (struct seal){0};
    if (!status || pusher->has_claim)
        note.held = status == CONCORDIA_LOCKED ? (struct seal){0} : pusher->manifest.newest;
    if (pusher->has_claim)
        note.held_sequence = pusher->manifest.owner_sequence;
    memcpy(note.url, s3_url(&pusher->s3), sizeof note.url);
    note.sent_bytes += sent_bytes;
    note.failures = status ? note.failures + 1 : 0;
    memset(note.error, 0, sizeof note.error);
    memcpy(note.error, message, strnlen(message, sizeof note.error - 1));
    if (memcmp(&note, &pusher->note, sizeof note) != 0)
        replica_note_write(pusher->path, superblock_of(pusher)->store_id, &note);
    pusher->note = note;
    error_set("%s", message);
}

/* After any other, what we believe of the replica or the store may be wrong. */
static bool may_pass(int status)
{
    return status == CONCORDIA_SYSTEM || status == CONCORDIA_TIMEOUT || status == CONCORDIA_EXPIRED;
}

int pusher_push(struct pusher *pusher, const struct push_request *request,
                struct push_result *result)
{
    *result = (struct push_result){0};
    pusher->s3.http.patience = request->patience;
    pusher->s3.sent_bytes = 0;
    pusher->is_forced = request->replaces;
    if (pusher->is_open && source_has_gone(&pusher->source))
        pusher_rest(pusher);
    int status = pusher->is_open ? CONCORDIA_OK : open_store(pusher);
    if (!status && !pusher->has_claim)
        status = make_claim(pusher, request->replaces);
    if (!status && pusher->has_claim)
        status = update(pusher, request, &result->is_new);

    result->oldest = pusher->manifest.oldest;
    result->newest = pusher->manifest.newest;
    result->sent_bytes = pusher->s3.sent_bytes;
    pusher->may_have_orphans |= status != CONCORDIA_OK;
    if (pusher->is_open && !(request->patience.cancelled && *request->patience.cancelled))
        write_note(pusher, status, result->sent_bytes);
    if (status && (!pusher->has_claim || pusher->draft.is_lost || !may_pass(status)))
        pusher_rest(pusher);
    return status;
}
