/* Each read, write, barrier and allocation fails in turn. */
#include <errno.h>

#include "base/error.h"
#include "store/verify.h"
#include "tests/core/fixture.h"
#include "tests/store/judge.h"
#include "tests/store/starve.h"

static uint64_t countdown;
static bool writer_has_failed;

static int fail_in_turn(struct simulator *simulator, enum operation operation)
{
    (void)simulator;
    if (writer_has_failed && operation != READ)
        ck_abort_msg("the medium is written after it has failed");
    if (--countdown != 0)
        return 0;
    writer_has_failed = operation != READ;
    return operation == READ ? ETIMEDOUT : EIO; /* a read's EIO would be tried again */
}

static int count(int status, uint64_t *failures)
{
    if (status != CONCORDIA_OK && status != CONCORDIA_FULL && status != CONCORDIA_SYSTEM)
        ck_abort_msg("a failure was taken for something else (%d): %s", status, error_message());
    *failures += status == CONCORDIA_SYSTEM;
    return status;
}

/* A life with a little of everything. It goes on after a failure, as a program would. */
static void live(struct simulator *simulator, struct model *model, uint64_t *failures)
{
    struct store *store;
    struct store_request request = simulator_request(simulator, STORE_WRITE);
    if (count(store_open(&request, &store), failures))
        return;
    for (int step = 0; step < 4 && !store->medium.error; step++)
        count(model_run_epochs(model, store, true), failures);
    count(store_compact(store, true, NULL), failures);
    if (store->medium.error) {
        store_end_epoch(store, 0);
        FAILS(store_seal(store), CONCORDIA_SYSTEM, "until it is opened again: Input/output error");
    } else {
        count(model_run_epochs(model, store, true), failures);
    }
    store_close(store, true);
}

static void fail_each(int round, bool of_memory)
{
    uint64_t seed = (uint64_t)round, failures = 0, nth = 0;
    struct model *aged = model_create(seed), *model = model_create(0);
    struct simulator *original = aged_store(round % FLAVOURS, aged, 12);
    for (bool reached = true; reached;) {
        struct simulator *simulator = simulator_copy(original);
        *model = *aged;
        countdown = ++nth;
        writer_has_failed = false;
        if (of_memory)
            starve_at(nth);
        else
            simulator->before = fail_in_turn;
        live(simulator, model, &failures);
        reached = of_memory ? starve_end() : countdown == 0 || countdown > nth;

        struct simulator *after = simulator_cut_power(simulator, &seed);
        const char *fault = judge(after, model);
        if (fault)
            ck_abort_msg("after failure %d: %s", (int)nth, fault);
        simulator_free(after);
        simulator_free(simulator);
    }
    /* Those at the very end, or of a mark, cost no epoch and need no report. */
    ck_assert_uint_gt(failures, nth * 3 / 4);
    printf("%llu failures\n", (unsigned long long)nth - 1);
    simulator_free(original);
    free(model);
    free(aged);
}

START_TEST(no_failed_transfer_costs_an_acknowledged_epoch)
{
    fail_each(_i, false);
}
END_TEST

START_TEST(no_failed_allocation_costs_an_acknowledged_epoch)
{
    fail_each(_i, true);
}
END_TEST

/* A repair that took a failure for damage would drop epochs that are whole. */
START_TEST(verifying_never_takes_a_failure_for_damage)
{
    struct model *model = model_create(3);
    struct simulator *simulator = aged_store(LIKE_DISK, model, 12);
    struct store_request request = simulator_request(simulator, STORE_MAINTAIN);
    for (uint64_t nth = 1;; nth++) {
        struct verification result;
        countdown = nth;
        simulator->before = _i ? NULL : fail_in_turn;
        starve_at(_i ? nth : 0);
        int status = store_verify(&request, NULL, &result);
        bool reached = _i ? starve_end() : countdown == 0 || countdown > nth;
        ck_assert(!result.repaired && (status || verification_is_clean(&result)));
        verification_free(&result);
        ck_assert(status == CONCORDIA_SYSTEM || (!status && (_i || !reached)));
        if (!reached)
            break;
    }
    simulator_free(simulator);
    free(model);
}
END_TEST

#define STEPS 3

static uint64_t words[STEPS + 1];

/* Returns the last step that it knows to be sealed. */
static uint64_t use_the_api(const struct concordia_options *options)
{
    concordia_store *store;
    concordia_address base = (uintptr_t)words;
    uint64_t sealed_step = 0;
    if (concordia_open(options, &store))
        return 0;
    if (!try_region(store, "words", flat_view(CONCORDIA_MEMORY_HOST, &base, 8, STEPS + 1),
                    CONCORDIA_TRACK_HASHED, 0, NULL) &&
        !concordia_restore(store, NULL, NULL))
        for (uint64_t step = 1; step <= STEPS; step++) {
            words[step] = step;
            concordia_write(store, "step", 0, &step, sizeof step);
            concordia_drop(store, "cached");
            concordia_truncate(store, "cached", step);
            concordia_set_cache(store, "cached", true);
            if (commit_and_wait(store, step, NULL) == CONCORDIA_OK)
                sealed_step = step;
            else if (concordia_acknowledge(store, NULL))
                break;
        }
    concordia_compact(store, 0);
    concordia_close(store);
    return sealed_step;
}

START_TEST(the_api_survives_each_failed_allocation)
{
    const char *path = _i ? scratch_disk_path("store") : scratch_path("store");
    ck_assert_ptr_nonnull(freopen("/dev/null", "w", stderr));
    struct concordia_options options = {sizeof options, path, IDENTITY, .capacity = MIB};
    for (uint64_t nth = 1, reached = path != NULL; reached; nth++) {
        OK(medium_remove(path));
        memset(words, 0, sizeof words);
        starve_at(nth);
        uint64_t step = use_the_api(&options);
        reached = starve_end();
        ck_assert(reached || (step == STEPS && nth > 40));

        concordia_store *store;
        OK(concordia_open(&options, &store));
        ck_assert_uint_eq(sealed(store).step, step);
        memset(words + step + 1, 0, (STEPS - step) * sizeof *words);
        if (step) {
            expect_object(store, "step", &step, sizeof step);
            expect_object(store, "words", words, sizeof words);
        }
        OK(concordia_close(store));
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("failures");
    TCase *tests = test_case(suite, "failures");
    int rounds = FLAVOURS * (int)test_rounds();
    tcase_add_loop_test(tests, no_failed_transfer_costs_an_acknowledged_epoch, 0, rounds);
    tcase_add_loop_test(tests, no_failed_allocation_costs_an_acknowledged_epoch, 0, rounds);
    tcase_add_loop_test(tests, verifying_never_takes_a_failure_for_damage, 0, 2);
    tcase_add_loop_test(tests, the_api_survives_each_failed_allocation, 0, 2);
    return suite;
}
