/* One writer at a time: identity, the lock, forks, leases, and writers that are killed. */
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "store/inspect.h"
#include "store/store.h"
#include "tests/core/fixture.h"

static concordia_store *open_with_text(void)
{
    concordia_store *store = open_store("store", MIB);
    OK(concordia_write(store, "text", 0, "kept", 4));
    OK(commit_and_wait(store, 1, NULL));
    return store;
}

START_TEST(another_identity_is_refused_unless_the_store_is_to_be_replaced)
{
    OK(concordia_close(open_with_text()));
    struct concordia_options options = store_options("store", MIB, 0);
    options.identity = "other model";
    concordia_store *store;
    FAILS(concordia_open(&options, &store), CONCORDIA_IDENTITY,
          "\"" IDENTITY "\", not \"other model\"");
    struct concordia_options too_small = store_options("store", 1, CONCORDIA_OPEN_FRESH);
    FAILS(concordia_open(&too_small, &store), CONCORDIA_INVALID, "size");
    store = open_store("store", 0);
    expect_object(store, "text", "kept", 4);
    OK(concordia_close(store));

    options.flags = CONCORDIA_OPEN_FRESH;
    OK(concordia_open(&options, &store));
    ck_assert_uint_eq(sealed(store).epoch, 0);
    OK(concordia_close(store));
}
END_TEST

START_TEST(a_second_writer_is_refused_and_a_reader_is_not)
{
    concordia_store *store = open_with_text(), *second;
    struct concordia_options options = store_options("store", MIB, _i ? CONCORDIA_OPEN_FRESH : 0);
    FAILS(concordia_open(&options, &second), CONCORDIA_LOCKED, "another writer");
    concordia_store *reader = open_reader("store");
    OK(concordia_write(store, "text", 0, "more", 4));
    OK(commit_and_wait(store, 2, NULL));
    expect_object(reader, "text", "kept", 4);
    OK(concordia_close(reader));

    struct store_summary summary;
    OK(store_inspect(scratch_path("store"), &summary));
    ck_assert(summary.activity.writer_alive && summary.activity.writer_pid == getpid());
    ck_assert(summary.sealed.epoch == 2 && summary.live_bytes == 4 &&
              summary.activity.medium.kind == MEDIUM_MEMORY);
    OK(concordia_close(store));
    OK(store_peek(scratch_path("store"), &summary.activity));
    ck_assert(!summary.activity.writer_alive && summary.activity.counters[COUNTER_SEALED] == 2);
}
END_TEST

START_TEST(a_forked_child_has_neither_the_handle_nor_the_lock)
{
    concordia_store *store = open_with_text();
    int until_parent_is_done[2];
    ck_assert_int_eq(pipe(until_parent_is_done), 0);
    int child = fork();
    if (child == 0) {
        close(until_parent_is_done[1]);
        bool refused =
            concordia_drop(store, "text") == CONCORDIA_INVALID && strstr(concordia_error(), "fork");
        _exit(read(until_parent_is_done[0], &(char){0}, 1) == 0 && refused ? 0 : 1);
    }
    OK(concordia_close(store));
    OK(concordia_close(open_store("store", 0)));
    close(until_parent_is_done[1]);
    ck_assert_int_eq(reap(child), 0);
}
END_TEST

START_TEST(leases_hold_until_their_writer_is_gone)
{
    int ready[2];
    ck_assert_int_eq(pipe(ready), 0);
    struct store *store;
    struct grant grant;
    struct store_request request = {scratch_path("store"), STORE_WRITE, IDENTITY, .capacity = MIB};
    int child = fork();
    if (child == 0) {
        /* Unlocked but alive, like a process whose GPU has yet to be stopped. */
        OK(store_open(&request, &store));
        OK(store_grant(store, 600 * KIB, 0, &grant));
        store_close(store, false);
        close(ready[1]);
        pause();
    }
    close(ready[1]);
    ck_assert_int_eq(read(ready[0], &(char){0}, 1), 0);

    OK(store_open(&request, &store));
    FAILS(store_grant(store, 600 * KIB, 0, &grant), CONCORDIA_FULL, "full");
    kill(child, SIGKILL);
    ck_assert_int_eq(reap(child), -SIGKILL);
    OK(store_grant(store, 600 * KIB, 0, &grant));
    store_release(store, &grant, true);
    store_close(store, true);
}
END_TEST

#define ENTRIES 64

static uint64_t history[ENTRIES][32], total;
static concordia_region *history_region;

static uint64_t resume(concordia_store **store)
{
    concordia_address history_base = (uintptr_t)history, total_base = (uintptr_t)&total;
    struct concordia_point point;
    memset(history, 0, sizeof history);
    total = 0;
    *store = open_store("store", 64 * MIB);
    history_region =
        open_region(*store, "history",
                    flat_view(CONCORDIA_MEMORY_HOST, &history_base, sizeof history[0], ENTRIES),
                    CONCORDIA_TRACK_DECLARED, 0);
    open_region(*store, "total", flat_view(CONCORDIA_MEMORY_HOST, &total_base, sizeof total, 1),
                CONCORDIA_TRACK_HASHED, 0);
    OK(concordia_restore(*store, NULL, &point));
    return point.step;
}

static void run_until_killed(_Atomic uint64_t *acknowledged)
{
    concordia_store *store;
    for (uint64_t first = resume(&store) + 1, step = first; step < first + 1000; step++) {
        total += step;
        history[step % ENTRIES][step % 32] = step;
        OK(concordia_mark(history_region, step % ENTRIES, 1));
        OK(step % 4 ? concordia_commit(store, step, NULL, 0, NULL)
                    : commit_and_wait(store, step, NULL));
        if (step % 4 == 0)
            *acknowledged = step;
    }
    pause();
}

START_TEST(a_killed_writer_leaves_one_whole_epoch_no_older_than_it_saw_sealed)
{
    _Atomic uint64_t *acknowledged =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    uint64_t seed = 11, step = 0;
    for (int kills = 0; kills < 100 || step < 2 * ENTRIES; kills++) {
        int child = fork();
        if (child == 0) {
            if (kills % 5 == 0)
                setenv("CONCORDIA_FAULT", "kill-commit@7", 1);
            run_until_killed(acknowledged);
        }
        clock_sleep(test_random(&seed) % (12 * NS_PER_MS));
        kill(child, SIGKILL);
        ck_assert_int_eq(reap(child), -SIGKILL);

        concordia_store *store;
        step = resume(&store);
        ck_assert_uint_ge(step, *acknowledged);
        ck_assert_uint_eq(total, step * (step + 1) / 2);
        for (uint64_t back = 0; back < ENTRIES && back < step; back++)
            if (history[(step - back) % ENTRIES][(step - back) % 32] != step - back)
                ck_abort_msg("step %d is missing from the history", (int)(step - back));
        OK(concordia_close(store));
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("writers");
    TCase *tests = test_case(suite, "writers");
    tcase_add_test(tests, another_identity_is_refused_unless_the_store_is_to_be_replaced);
    tcase_add_loop_test(tests, a_second_writer_is_refused_and_a_reader_is_not, 0, 2);
    tcase_add_test(tests, a_forked_child_has_neither_the_handle_nor_the_lock);
    tcase_add_test(tests, leases_hold_until_their_writer_is_gone);
    tcase_add_test(tests, a_killed_writer_leaves_one_whole_epoch_no_older_than_it_saw_sealed);
    return suite;
}
