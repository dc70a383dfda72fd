#include "recovery/group/group.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/thread.h"
#include "recovery/board.h"
#include "recovery/group/agreement.h"
#include "store/inspect.h"

/* Between looks at the others: while the cut trails our commits, and otherwise. */
#define BUSY_TICK_NS NS_PER_MS
#define IDLE_TICK_NS (20 * NS_PER_MS)

/* So that a program which reads JSON numbers as doubles gets it whole. */
#define HISTORY_MASK ((UINT64_C(1) << 53) - 1)

static int find_ranks(const struct concordia_group *given, struct ranks *ranks)
{
    *ranks = (struct ranks){given->rank, given->size};
    if (given->size == 0 && given->rank == 0)
        return ranks_read(ranks);
    if (given->rank >= given->size || given->size > RANKS_MAX)
        return fail(CONCORDIA_INVALID, "there is no rank %u in a group of %u; the most is %d",
                    given->rank, given->size, RANKS_MAX);
    return CONCORDIA_OK;
}

static int find_path(struct group *group, const struct store_location *location)
{
    const char *folder = location->path;
    struct stat info;
    if (lstat(folder, &info) == 0 && S_ISCHR(info.st_mode)) {
        if (!group->given.gather)
            return fail(CONCORDIA_INVALID,
                        "%s is a device, where ranks cannot meet; give the group a gather", folder);
        return (group->path = strdup(folder)) ? CONCORDIA_OK : fail_memory();
    }
    int status =
        !location->is_programs && store_is_automatic(folder) ? medium_remove(folder) : CONCORDIA_OK;
    if (!status)
        status = private_folder_make(folder);
    return status ? status : rank_store_path(folder, group->ranks.rank, &group->path);
}

static int name_identity(struct group *group, const char *identity)
{
    int length = asprintf(&group->identity, "%s; rank %u of %u", identity, group->ranks.rank,
                          group->ranks.size);
    if (length < 0) {
        group->identity = NULL;
        return fail_memory();
    }
    if (length > CONCORDIA_IDENTITY_MAX)
        return fail(CONCORDIA_INVALID, "with its rank, the identity is longer than %d bytes",
                    CONCORDIA_IDENTITY_MAX);
    return CONCORDIA_OK;
}

static int prepare(struct group *group, const struct settings *settings,
                   struct store_location *location)
{
    int status = find_ranks(&group->given, &group->ranks);
    if (!status)
        status = name_identity(group, location->request.identity);
    if (!status)
        status = find_path(group, location);
    if (status)
        return status;
    uint64_t timeout_ms = group->given.timeout_ms ? group->given.timeout_ms : settings->group_ms;
    group->meeting = (struct meeting){.postbox = &group->postbox,
                                      .ranks = group->ranks,
                                      .peers = calloc(group->ranks.size, sizeof(struct peer)),
                                      .timeout_ms = min_u64(timeout_ms, UINT32_MAX)};
    group->progress = calloc(group->ranks.size, sizeof *group->progress);
    group->postbox.folder = strdup(location->path);
    if (!group->meeting.peers || !group->progress || !group->postbox.folder)
        return fail_memory();

    struct store_request *request = &location->request;
    group->kept_epoch = request->keep;
    request->path = group->path;
    request->identity = group->identity;
    request->keep = 1; /* any epoch may turn out to be the cut */
    request->unannounced = true;
    return CONCORDIA_OK;
}

int group_create(const struct concordia_group *given, const struct settings *settings,
                 struct store_location *location, struct group **created)
{
    struct group *group = malloc(sizeof *group);
    if (!group)
        return fail_memory();
    *group = (struct group){.given = *given, .lock = PTHREAD_MUTEX_INITIALIZER, .postbox.fd = -1};
    condition_init(&group->wake);
    int status = prepare(group, settings, location);
    if (status)
        group_close(group);
    else
        *created = group;
    return status;
}

/* ---- Agreeing ---- */

static int call_gather(const struct group *group, const void *mine, void *all, size_t bytes)
{
    int result = group->given.gather(group->given.context, mine, all, bytes);
    return result ? fail(CONCORDIA_SYSTEM, "the group's gather has failed, with %d", result)
                  : CONCORDIA_OK;
}

static int gather_votes(void *context, const struct vote *mine, struct vote *all)
{
    struct group *group = context;
    return group->given.gather ? call_gather(group, mine, all, sizeof *mine)
                               : meeting_gather(&group->meeting, mine, all);
}

static int meet(struct group *group, const struct agreement *agreement, uint64_t *history,
                enum post_state *state)
{
    /* The post goes with the store's lock. */
    if (agreement->store_status == CONCORDIA_LOCKED)
        return fail(CONCORDIA_LOCKED, "%s", agreement->store_failure);
    int status = postbox_open(&group->postbox, group->ranks.rank);
    if (!status)
        status = meeting_begin(&group->meeting, agreement->nonce, agreement->store_status);
    if (status)
        return status;
    do {
        status = meeting_convene(&group->meeting, history);
        if (status && !agreement->store)
            return fail(agreement->store_status, "%s", agreement->store_failure);
        if (status == CONCORDIA_NOT_FOUND) {
            *state = POST_RUNNING_SHORT;
            notice("rank %u starts cold: %s", group->ranks.rank, error_message());
            return agreement_start_cold(agreement);
        }
        if (!status)
            status = agreement_reach(agreement, history);
    } while (status == CONCORDIA_BUSY);
    return status;
}

/* ---- Running ---- */

static int check_replaced(const struct group *group)
{
    uint32_t replaced = group->replaced;
    return replaced ? fail(CONCORDIA_VOID, "rank %u has started again, and so must rank %u",
                           replaced - 1, group->ranks.rank)
                    : CONCORDIA_OK;
}

/* Before the program can hear of it and exit, so that a supervisor knows whose fault that is. */
static void note_replaced(struct group *group, uint32_t rank)
{
    group->replaced = rank + 1;
    check_replaced(group);
    notice("%s", error_message());
    store_set(group->cut.store, COUNTER_LEFT_BEHIND, 1);
    store_publish(group->cut.store);
    board_resign();
}

static void read_post(struct group *group, uint32_t rank)
{
    struct peer *peer = &group->meeting.peers[rank];
    struct post now;
    if (!postbox_read(&group->postbox, rank, &now))
        return;
    bool is_ours = now.progress.history == group->postbox.post.progress.history;
    if (is_ours)
        group->progress[rank] = now.progress;
    if (peer->is_member && now.process != peer->post.process && !group->replaced)
        note_replaced(group, rank);
    if (!peer->is_member && is_ours) /* it came late */
        *peer = (struct peer){now, .is_member = true};
}

static void publish_progress(struct group *group)
{
    struct progress *told = &group->postbox.post.progress, now = cut_progress(&group->cut);
    group->progress[group->ranks.rank] = now;
    if (memcmp(&now, told, sizeof now) == 0)
        return;
    *told = now;
    postbox_publish(&group->postbox);
}

/* With the lock. */
static void swap_posts(struct group *group)
{
    publish_progress(group);
    for (uint32_t rank = 0; rank < group->ranks.size; rank++)
        if (rank != group->ranks.rank)
            read_post(group, rank);
    cut_advance(&group->cut, group->progress, group->ranks.size, group->ranks.rank);
    publish_progress(group);
}

static void *watch_others(void *argument)
{
    struct group *group = argument;
    pthread_mutex_lock(&group->lock);
    while (group->running && !group->replaced) {
        swap_posts(group);
        uint64_t tick = cut_is_behind(&group->cut) ? BUSY_TICK_NS : IDLE_TICK_NS;
        condition_wait(&group->wake, &group->lock, clock_now() + tick);
    }
    pthread_mutex_unlock(&group->lock);
    return NULL;
}

static int begin_running(struct group *group, struct store *store, enum post_state state)
{
    store_set(store, COUNTER_RANK, group->ranks.rank);
    store_set(store, COUNTER_RANKS, group->ranks.size);
    cut_begin(&group->cut, store, group->kept_epoch);
    int status = activity_begin(store);
    if (status || group->given.gather)
        return status;
    for (uint32_t rank = 0; rank < group->ranks.size; rank++)
        group->meeting.peers[rank].is_member = state == POST_RUNNING;
    group->postbox.post.state = state;
    group->postbox.post.progress = cut_progress(&group->cut);
    status = postbox_publish(&group->postbox);
    group->running = true;
    if (!status)
        status = thread_start(&group->thread, "concordia-group", watch_others, group);
    if (status)
        group->running = false;
    return status;
}

int group_join(struct group *group, struct store *store, int status)
{
    char failure[ERROR_MESSAGE_MAX];
    snprintf(failure, sizeof failure, "%s", error_message());
    struct agreement agreement = {.ranks = group->ranks,
                                  .gather = gather_votes,
                                  .context = group,
                                  .store = status ? NULL : store,
                                  .store_status = status,
                                  .store_failure = failure};
    uint64_t history = 0;
    enum post_state state = POST_RUNNING;
    status = random_fill(&agreement.nonce, sizeof agreement.nonce);
    if (!status)
        status = group->given.gather ? agreement_reach(&agreement, &history)
                                     : meet(group, &agreement, &history, &state);
    if (status)
        return status;
    store->next_history = max_u64(history & HISTORY_MASK, 1);
    return begin_running(group, store, state);
}

void group_note_commit(struct group *group, uint64_t step)
{
    bool was_idle = !cut_is_behind(&group->cut);
    cut_note_commit(&group->cut, step);
    /* Without the lock, which may be held during I/O. A signal that is missed costs one tick. */
    if (was_idle)
        pthread_cond_signal(&group->wake);
}

int group_find_cut(struct group *group, struct concordia_point *point)
{
    int status = CONCORDIA_OK;
    pthread_mutex_lock(&group->lock);
    if (group->given.gather) {
        for (bool has_more = true; has_more && !status;) {
            struct progress mine = cut_progress(&group->cut);
            status = call_gather(group, &mine, group->progress, sizeof mine);
            has_more = !status && cut_advance(&group->cut, group->progress, group->ranks.size,
                                              group->ranks.rank);
        }
    } else {
        swap_posts(group);
        status = check_replaced(group);
    }
    pthread_mutex_unlock(&group->lock);
    *point = cut_point(&group->cut);
    return status;
}

void group_abandon(const struct group *group)
{
    char damage[ERROR_MESSAGE_MAX];
    snprintf(damage, sizeof damage, "%s", error_message());
    bool noted = run_note_write(group->path, ENDING_ABANDONED, "its cut is damaged") == 0;
    error_set("%s%s", damage, noted ? "; the group's next start will be cold" : "");
}

void group_close(struct group *group)
{
    if (!group)
        return;
    pthread_mutex_lock(&group->lock);
    bool was_running = group->running;
    if (was_running)
        swap_posts(group);
    group->running = false;
    pthread_cond_signal(&group->wake);
    pthread_mutex_unlock(&group->lock);
    if (was_running)
        pthread_join(group->thread, NULL);
    cut_free(&group->cut);
    postbox_close(&group->postbox);
    free(group->meeting.peers);
    free(group->progress);
    free(group->path);
    free(group->identity);
    free(group);
}
