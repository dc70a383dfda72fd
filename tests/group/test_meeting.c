/* Ranks that are missing, late, still running, or unable to open their stores. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/ranks.h"
#include "recovery/group/post.h"
#include "tests/group/party.h"

#define SHORT_MS 300

static struct party party;
static struct member *const ranks = party.members;

static void begin(enum way way, uint32_t size)
{
    party = (struct party){.way = way, .size = size};
    party_expect_resume(&party, 0, 0);
    party_steps(&party, 1, 3);
}

static void expect_failure(const struct member *member, int status, const char *words)
{
    ck_assert_msg(member->status == status && strstr(member->message, words), "rank %u: %d, %s",
                  member->rank, member->status, member->message);
}

static const char *capture_errors(void)
{
    const char *path = scratch_path("errors");
    ck_assert_ptr_nonnull(freopen(path, "w", stderr));
    setbuf(stderr, NULL);
    return path;
}

static void expect_said(const char *path, const char *words)
{
    char text[4096] = "";
    FILE *file = fopen(path, "r");
    ck_assert_uint_gt(fread(text, 1, sizeof text - 1, file), 0);
    fclose(file);
    ck_assert_msg(strstr(text, words), "%s", text);
}

START_TEST(a_rank_that_never_arrives_is_named_and_all_start_cold)
{
    begin(BY_FOLDER, 2);
    const char *errors = capture_errors();
    party.timeout_ms = SHORT_MS;
    ranks[1].stays_away = true;
    party_expect_resume(&party, 0, 0);
    expect_said(errors, "rank 0 starts cold: rank 1 of 2 did not arrive");

    /* When it does come, it joins them at once rather than resume alone. */
    party.timeout_ms = 3600000;
    member_open(&ranks[1]);
    member_expect_state(&ranks[1], 0, 0);
    ranks[1].stays_away = false;
    party.salt = 1;
    party_steps(&party, 1, 2);
    party_find_cut(&party);
    ck_assert_uint_eq(ranks[0].point.step, 2);
    party_expect_resume(&party, 2, 1);
    party_close(&party);
}
END_TEST

START_TEST(a_rank_that_restarts_alone_fails_and_loses_nothing)
{
    begin(BY_FOLDER, 3);
    party.timeout_ms = SHORT_MS;
    OK(concordia_close(ranks[1].store));
    member_open(&ranks[1]);
    expect_failure(&ranks[1], CONCORDIA_TIMEOUT, "ranks 0, 2 did not stop");
    party.timeout_ms = 0;
    party_expect_resume(&party, 3, 0);
    party_close(&party);
}
END_TEST

START_TEST(a_rank_that_comes_but_cannot_join_costs_nothing)
{
    begin(BY_FOLDER, 2);
    party_close(&party);
    party.timeout_ms = SHORT_MS;
    party.size = 3;
    member_open(&ranks[1]);
    expect_failure(&ranks[1], CONCORDIA_IDENTITY, "rank 1 of 3");
    party.size = 2;
    member_open(&ranks[0]);
    expect_failure(&ranks[0], CONCORDIA_TIMEOUT, "rank 1 came, but did not join this group of 2");
    party.timeout_ms = 0;
    party_expect_resume(&party, 3, 0);
    party_close(&party);
}
END_TEST

START_TEST(the_others_hear_of_its_restart)
{
    begin(BY_FOLDER, 2);
    if (_i) { /* in a group that it had joined late */
        party.timeout_ms = SHORT_MS;
        ranks[1].stays_away = true;
        party_expect_resume(&party, 0, 0);
        member_open(&ranks[1]);
        party_steps(&party, 1, 3);
    }
    party.timeout_ms = SHORT_MS;
    OK(concordia_close(ranks[1].store));
    OK(concordia_cut(ranks[0].store, &ranks[0].point));
    pid_t child = fork();
    if (child == 0) {
        member_open(&ranks[1]);
        _exit(ranks[1].status);
    }
    ck_assert_int_eq(reap(child), CONCORDIA_TIMEOUT);
    FAILS(concordia_cut(ranks[0].store, &ranks[0].point), CONCORDIA_VOID,
          "rank 1 has started again");
    ck_assert_uint_eq(ranks[0].point.step, 3);
    ck_assert_uint_eq(counter(ranks[0].store, "left_behind"), 1);
    OK(concordia_close(ranks[0].store));
}
END_TEST

START_TEST(one_ranks_failure_is_everybodys_and_loses_nothing)
{
    begin(_i, 3);
    party_close(&party);
    ranks[1].identity = "another model";
    party_try_open(&party);
    expect_failure(&ranks[0], CONCORDIA_IDENTITY, "rank 1 cannot use its store");
    expect_failure(&ranks[1], CONCORDIA_IDENTITY, "another model; rank 1 of 3");
    expect_failure(&ranks[2], CONCORDIA_IDENTITY, "rank 1 cannot use its store");
    ranks[1].identity = NULL;

    party.size = 2;
    party_try_open(&party);
    expect_failure(&ranks[0], CONCORDIA_IDENTITY, "rank 0 of 3");
    party.size = 3;
    party_expect_resume(&party, 3, 0);
    party_close(&party);
}
END_TEST

static _Thread_local uint64_t nap_seed; /* 0: this thread does not nap */

/* Stands in for libc's, so that what a rank has read of one post can be old by the next. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
ssize_t pread(int fd, void *buffer, size_t bytes, off_t offset)
{
    ssize_t result = syscall(SYS_pread64, fd, buffer, bytes, offset);
    if (nap_seed && bytes == sizeof(struct post) && test_random(&nap_seed) % 8 == 0)
        clock_sleep(5 * NS_PER_MS);
    return result;
}

/* Each goes at its own pace: a fast one begins its next opening while a slow one ends the last. */
static void *open_often(void *argument)
{
    struct member *member = argument;
    nap_seed = member->rank + 1;
    for (uint64_t step = 3; step < 60; step++) {
        member_open(member);
        member_expect_state(member, step, 0);
        member_steps(member, step + 1, step + 1 + (member->rank == step % 3));
        OK(concordia_close(member->store));
    }
    return NULL;
}

START_TEST(a_group_can_be_opened_again_and_again)
{
    begin(BY_FOLDER, 3);
    party_close(&party);
    pthread_t threads[PARTY_MAX];
    EACH_MEMBER (member, &party)
        ck_assert_int_eq(pthread_create(&threads[member->rank], NULL, open_often, member), 0);
    EACH_MEMBER (member, &party)
        pthread_join(threads[member->rank], NULL);
}
END_TEST

struct record {
    _Atomic uint64_t sealed[PARTY_MAX], resumed[PARTY_MAX];
};

#define NOT_RESUMED UINT64_MAX

static void live(struct member *member, struct record *record)
{
    member_open(member);
    member_expect_state(member, member->point.step, 0);
    record->resumed[member->rank] = member->point.step;
    for (uint64_t step = member->point.step + 1;; step++) {
        struct concordia_point cut;
        do
            concordia_cut(member->store, &cut);
        while (step > cut.step + 20 && usleep(100) == 0);
        member_steps(member, step, step);
        record->sealed[member->rank] = step;
    }
}

/* With no collective to hold them together, and kills that often fall in the agreement. */
START_TEST(killed_at_any_moment_all_resume_at_one_step_that_loses_nothing)
{
    begin(BY_FOLDER, 3);
    party_close(&party);
    struct record *record =
        mmap(NULL, sizeof *record, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    uint64_t seed = 1, promised = 3;
    for (unsigned life = 0; life < 150 * test_rounds(); life++) {
        pid_t children[PARTY_MAX] = {0};
        EACH_MEMBER (member, &party) {
            record->sealed[member->rank] = 0;
            record->resumed[member->rank] = NOT_RESUMED;
        }
        EACH_MEMBER (member, &party)
            if ((children[member->rank] = fork()) == 0)
                live(member, record);
        while (life % 4 == 0 && record->sealed[0] == 0)
            clock_sleep(NS_PER_MS);
        for (uint32_t i = 0; i < party.size; i++) {
            clock_sleep(test_random(&seed) % (4 * NS_PER_MS));
            kill(children[(i + life) % party.size], SIGKILL);
        }
        uint64_t resumed = NOT_RESUMED, slowest = UINT64_MAX;
        EACH_MEMBER (member, &party) {
            ck_assert_int_eq(reap(children[member->rank]), -SIGKILL);
            uint64_t own = record->resumed[member->rank];
            ck_assert(own >= promised &&
                      (own == NOT_RESUMED || resumed == NOT_RESUMED || own == resumed));
            resumed = min_u64(resumed, own);
            slowest = min_u64(slowest, record->sealed[member->rank]);
        }
        promised = max_u64(promised, slowest);
    }
    ck_assert_uint_gt(promised, 3);
    munmap(record, sizeof *record);
}
END_TEST

static int fail_to_gather(void *context, const void *mine, void *all, size_t bytes)
{
    for (int rank = 0; rank < 2; rank++)
        memcpy((char *)all + rank * bytes, mine, bytes);
    return *(int *)context;
}

static int try_group(struct concordia_group group, uint64_t flags)
{
    concordia_store *store;
    group.struct_size = sizeof group;
    struct concordia_options options = store_options("folder", MIB, flags);
    options.group = &group;
    int status = concordia_open(&options, &store);
    concordia_close(store);
    return status;
}

START_TEST(mistakes_are_named)
{
    FAILS(try_group((struct concordia_group){.rank = 2, .size = 2}, 0), CONCORDIA_INVALID,
          "no rank 2");
    FAILS(try_group((struct concordia_group){.rank = 1}, 0), CONCORDIA_INVALID, "no rank 1");
    FAILS(try_group((struct concordia_group){0}, CONCORDIA_OPEN_READ_ONLY), CONCORDIA_INVALID,
          "reader");
    struct concordia_group group = {.size = 2, .gather = fail_to_gather, .context = &(int){5}};
    FAILS(try_group(group, 0), CONCORDIA_SYSTEM, "gather has failed, with 5");
    group.context = &(int){0};
    FAILS(try_group(group, 0), CONCORDIA_INVALID, "in place 1 is not that of rank 1");
}
END_TEST

START_TEST(its_files_are_private_whatever_the_umask)
{
    umask(0);
    OK(try_group((struct concordia_group){.size = 1}, 0));
    ck_assert_int_eq(chdir(scratch_path("folder")), 0);
    struct stat info;
    ck_assert(stat(".", &info) == 0 && (info.st_mode & 0777) == 0700);
    ck_assert(stat("post-0", &info) == 0 && (info.st_mode & 0777) == 0600);
    ck_assert(unlink("post-0") == 0 && symlink("elsewhere", "post-0") == 0);
    FAILS(try_group((struct concordia_group){.size = 1}, 0), CONCORDIA_SYSTEM, "post-0");
}
END_TEST

static const struct {
    const char *variables[6];
    struct ranks ranks;
    const char *mistake;
} launches[] = {
    {{NULL}, {0, 1}, NULL},
    {{"RANK=3", "WORLD_SIZE=4", "SLURM_PROCID=1", "SLURM_STEP_NUM_TASKS=2"}, {3, 4}, NULL},
    {{"OMPI_COMM_WORLD_RANK=2", "OMPI_COMM_WORLD_SIZE=3", "SLURM_PROCID=0",
      "SLURM_STEP_NUM_TASKS=1"},
     {2, 3},
     NULL},
    {{"WORLD_SIZE=2", "SLURM_PROCID=1", "SLURM_STEP_NUM_TASKS=2"}, {1, 2}, NULL},
    {{"SLURM_PROCID=0", "SLURM_NTASKS=8"}, {0, 1}, NULL},
    {{"WORLD_SIZE=2"}, {0}, "RANK is not"},
    {{"RANK=2", "WORLD_SIZE=2"}, {0}, "RANK is \"2\""},
    {{"RANK=0", "WORLD_SIZE=two"}, {0}, "WORLD_SIZE is \"two\""},
};

START_TEST(the_innermost_launcher_gives_the_rank)
{
    clearenv();
    for (const char *const *variable = launches[_i].variables; *variable; variable++)
        putenv((char *)*variable);
    struct ranks found;
    if (launches[_i].mistake) {
        FAILS(ranks_read(&found), CONCORDIA_INVALID, launches[_i].mistake);
        return;
    }
    OK(ranks_read(&found));
    ck_assert_mem_eq(&found, &launches[_i].ranks, sizeof found);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("meeting");
    TCase *tests = test_case(suite, "meeting");
    tcase_add_test(tests, a_rank_that_never_arrives_is_named_and_all_start_cold);
    tcase_add_test(tests, a_rank_that_restarts_alone_fails_and_loses_nothing);
    tcase_add_test(tests, a_rank_that_comes_but_cannot_join_costs_nothing);
    tcase_add_loop_test(tests, the_others_hear_of_its_restart, 0, 2);
    tcase_add_loop_test(tests, one_ranks_failure_is_everybodys_and_loses_nothing, 0, WAY_COUNT);
    tcase_add_test(tests, a_group_can_be_opened_again_and_again);
    tcase_add_test(tests, killed_at_any_moment_all_resume_at_one_step_that_loses_nothing);
    tcase_add_test(tests, mistakes_are_named);
    tcase_add_test(tests, its_files_are_private_whatever_the_umask);
    tcase_add_loop_test(tests, the_innermost_launcher_gives_the_rank, 0, COUNT_OF(launches));
    return suite;
}
