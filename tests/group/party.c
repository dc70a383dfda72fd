#include "tests/group/party.h"

const char *member_folder(const struct member *member)
{
    static const char *const names[] = {"a", "b", "c", "d"};
    const char *name = names[member->party->way == BY_GATHER ? member->rank : 0];
    return member->party->on_disk ? scratch_disk_path(name) : scratch_path(name);
}

const char *member_path(const struct member *member)
{
    static char path[512];
    snprintf(path, sizeof path, "%s/rank-%u", member_folder(member), member->rank);
    return path;
}

static int gather(void *context, const void *mine, void *all, size_t bytes)
{
    const struct member *member = context;
    struct party *party = member->party;
    ck_assert_uint_le(party->size * bytes, sizeof party->gathered);
    memcpy(party->gathered + member->rank * bytes, mine, bytes);
    pthread_barrier_wait(&party->barrier);
    memcpy(all, party->gathered, party->size * bytes);
    if (member->rank == 0)
        party->gathers++;
    pthread_barrier_wait(&party->barrier);
    return 0;
}

static void note(struct member *member, int status)
{
    member->status = status;
    snprintf(member->message, sizeof member->message, "%s", status ? concordia_error() : "");
}

static void find_folder(const struct member *member, char *folder, size_t size)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    snprintf(folder, size, "%s", member_folder(member));
    pthread_mutex_unlock(&lock);
}

void member_open(struct member *member)
{
    const struct party *party = member->party;
    char folder[512];
    find_folder(member, folder, sizeof folder);
    struct concordia_group group = {.struct_size = sizeof group,
                                    .rank = member->rank,
                                    .size = party->size,
                                    .timeout_ms = party->timeout_ms,
                                    .gather = party->way == BY_GATHER ? gather : NULL,
                                    .context = member};
    struct concordia_options options = {.struct_size = sizeof options,
                                        .path = party->by_last_name ? basename(folder) : folder,
                                        .identity = member->identity ? member->identity : IDENTITY,
                                        .capacity = party->capacity ? party->capacity : 8 * MIB,
                                        .flags = member->flags,
                                        .group = &group};
    concordia_address base = (uintptr_t)member->state;
    memset(member->state, 0, sizeof member->state);
    int status = concordia_open(&options, &member->store);
    if (!status)
        status = try_region(member->store, "state",
                            flat_view(CONCORDIA_MEMORY_HOST, &base, sizeof member->state, 1),
                            CONCORDIA_TRACK_HASHED, 256, NULL);
    note(member, status ? status : concordia_restore(member->store, NULL, &member->point));
}

static void *open_in_thread(void *member)
{
    member_open(member);
    return NULL;
}

static void *cut_in_thread(void *argument)
{
    struct member *member = argument;
    note(member, concordia_cut(member->store, &member->point));
    return NULL;
}

static void run_together(struct party *party, void *(*run)(void *))
{
    pthread_t threads[PARTY_MAX] = {0};
    pthread_barrier_init(&party->barrier, NULL, party->size);
    EACH_MEMBER (member, party) {
        member->party = party;
        member->rank = (uint32_t)(member - party->members);
        if (!member->stays_away)
            ck_assert_int_eq(pthread_create(&threads[member->rank], NULL, run, member), 0);
    }
    EACH_MEMBER (member, party)
        if (!member->stays_away)
            pthread_join(threads[member->rank], NULL);
    pthread_barrier_destroy(&party->barrier);
}

void party_try_open(struct party *party)
{
    run_together(party, open_in_thread);
}

void party_find_cut(struct party *party)
{
    /* In the first round through a folder, a rank may look before another has told. */
    for (int round = party->way == BY_FOLDER ? 0 : 1; round < 2; round++)
        run_together(party, cut_in_thread);
    EACH_MEMBER (member, party)
        ck_assert_msg(member->status == CONCORDIA_OK, "%s", member->message);
}

void party_close(struct party *party)
{
    EACH_MEMBER (member, party) {
        concordia_close(member->store);
        member->store = NULL;
    }
}

static uint64_t word_at(const struct member *member, uint64_t step, uint64_t salt, size_t index)
{
    uint64_t seed = ((salt * 1000003 + step) * PARTY_MAX + member->rank) * STATE_WORDS + index;
    return step ? test_random(&seed) : 0;
}

void member_expect_state(const struct member *member, uint64_t step, uint64_t salt)
{
    ck_assert_msg(member->status == CONCORDIA_OK, "rank %u: %s", member->rank, member->message);
    ck_assert_uint_eq(member->point.step, step);
    size_t wrong = 0;
    for (size_t i = 0; i < STATE_WORDS; i++)
        wrong += member->state[i] != word_at(member, step, salt, i);
    ck_assert_uint_eq(wrong, 0);
}

void party_expect_resume(struct party *party, uint64_t step, uint64_t salt)
{
    party_close(party);
    party_try_open(party);
    EACH_MEMBER (member, party)
        if (!member->stays_away)
            member_expect_state(member, step, salt);
}

int member_try_step(struct member *member, uint64_t step)
{
    for (size_t i = 0; i < STATE_WORDS; i++)
        member->state[i] = word_at(member, step, member->party->salt, i);
    return commit_and_wait(member->store, step, NULL);
}

void member_steps(struct member *member, uint64_t first, uint64_t last)
{
    for (uint64_t step = first; step <= last; step++)
        OK(member_try_step(member, step));
}

void party_steps(struct party *party, uint64_t first, uint64_t last)
{
    EACH_MEMBER (member, party)
        member_steps(member, first, last);
}
