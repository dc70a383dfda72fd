/* The power fails before every write and barrier of epochs, cleaning, recovery and repair. */
#include "base/error.h"
#include "store/verify.h"
#include "tests/core/fixture.h"
#include "tests/store/judge.h"

#define RECOVERY_EVERY 16 /* of the crashes, are followed by a recovery that crashes too */

static struct model *model;
static uint64_t seed, crashes, recoveries;
static char first_fault[ERROR_MESSAGE_MAX];

static void note(const char *fault, const char *when)
{
    if (fault && !*first_fault)
        snprintf(first_fault, sizeof first_fault, "%s, at crash %llu: %s", when,
                 (unsigned long long)crashes, fault);
}

static void cut_power_and_judge(struct simulator *simulator, const char *when)
{
    struct simulator *after = simulator_cut_power(simulator, &seed);
    crashes++;
    note(judge(after, model), when);
    simulator_free(after);
}

static int crash_in_recovery(struct simulator *simulator, enum operation operation)
{
    if (operation != READ)
        cut_power_and_judge(simulator, "in recovery");
    return 0;
}

/* An epoch that a writer has opened at is as good as acknowledged: the program builds on it. */
static void recover(struct simulator *simulator)
{
    uint64_t acknowledged = model->acknowledged, submitted = model->submitted;
    struct store *store;
    struct store_request request = simulator_request(simulator, STORE_WRITE);
    simulator->before = crash_in_recovery;
    recoveries++;
    if (store_open(&request, &store)) {
        note(error_message(), "opening");
    } else {
        uint64_t epoch = model->acknowledged = store_sealed(store).epoch;
        struct digest next = *model_at(model, epoch + 1);
        cut_power_and_judge(simulator, "after recovery");

        /* An empty epoch goes where the torn tail was. */
        model->history[(epoch + 1) % MODEL_EPOCHS] = *model_at(model, epoch);
        model->submitted = epoch + 1;
        simulator->before = NULL;
        store_end_epoch(store, epoch + 1);
        OK(store_seal(store));
        model->acknowledged = epoch + 1;
        cut_power_and_judge(simulator, "after the next epoch");
        store_close(store, true);
        model->history[(epoch + 1) % MODEL_EPOCHS] = next;
    }
    model->acknowledged = acknowledged;
    model->submitted = submitted;
    simulator_free(simulator);
}

static int crash(struct simulator *simulator, enum operation operation)
{
    if (operation == READ || *first_fault)
        return 0;
    for (int i = operation == BARRIER ? 3 : 1; i > 0; i--)
        cut_power_and_judge(simulator, "at work");
    if (test_random(&seed) % RECOVERY_EVERY == 0)
        recover(simulator_cut_power(simulator, &seed));
    if (operation == BARRIER && test_random(&seed) % (RECOVERY_EVERY / 4) == 0)
        recover(simulator_kill(simulator));
    return 0;
}

static bool has_done_everything(const struct store *store)
{
    const _Atomic uint64_t *counters = store->activity->counters;
    return counters[COUNTER_MOVED_BYTES] && counters[COUNTER_JOURNAL_REWRITES] > 1 &&
           counters[COUNTER_EVICTED] && counters[COUNTER_SEALED] > 20;
}

static void run_with_crashes(int round, bool ignores_barriers)
{
    seed = (uint64_t)round;
    model = model_create(seed);
    struct simulator *simulator = aged_store(round % FLAVOURS, model, round % 4 < 2 ? 150 : 0);
    simulator->ignores_barriers = ignores_barriers;
    struct store *store = open_simulated(simulator, STORE_WRITE);
    simulator->before = crash;
    while (!*first_fault && !has_done_everything(store))
        OK(model_run_step(model, store));
    OK(store_compact(store, true, NULL));
    store_close(store, true);
    simulator_free(simulator);
    free(model);
}

START_TEST(the_store_opens_at_one_epoch_no_older_than_the_last_acknowledged)
{
    run_with_crashes(_i, false);
    ck_assert_str_eq(first_fault, "");
    printf("%llu crashes, %llu recoveries\n", (unsigned long long)crashes,
           (unsigned long long)recoveries);
}
END_TEST

START_TEST(the_judge_notices_a_medium_that_ignores_barriers)
{
    run_with_crashes(_i, true);
    ck_assert_str_ne(first_fault, "");
}
END_TEST

static int repair(struct simulator *simulator, struct verification *result)
{
    struct store_request request = simulator_request(simulator, STORE_MAINTAIN);
    return store_verify(&request, NULL, result);
}

static int crash_in_repair(struct simulator *simulator, enum operation operation)
{
    if (operation == READ)
        return 0;
    struct simulator *after = simulator_cut_power(simulator, &seed);
    struct verification result;
    OK(repair(after, &result));
    verification_free(&result);
    note(judge(after, model), "repairing again");
    struct store *store = open_simulated(after, STORE_READ);
    ck_assert_uint_eq(store_sealed(store).history, 1);
    store_close(store, true);
    simulator_free(after);
    crashes++;
    return 0;
}

START_TEST(a_repair_can_be_interrupted_and_repeated)
{
    model = model_create(seed = (uint64_t)_i);
    struct simulator *simulator = aged_store(_i % FLAVOURS, model, 100);
    struct store *store = open_simulated(simulator, STORE_WRITE);
    OK(store_compact(store, false, NULL));
    struct chain *chain = &store->journal.chain;
    uint64_t end =
        segment_offset(&store->superblock, chain->segments[chain->count - 1]) + chain->offset;
    for (uint64_t i = 1; i <= 3; i++) {
        store_end_epoch(store, model->acknowledged + i);
        OK(store_seal(store));
    }
    store_close(store, true);
    simulator->visible[end] = simulator->durable[end] ^= 1;

    struct verification result;
    simulator->before = crash_in_repair;
    OK(repair(simulator, &result));
    ck_assert(result.repaired && result.good.epoch == model->acknowledged);
    ck_assert_uint_eq(result.promised_epoch, model->acknowledged + 3);
    ck_assert_uint_gt(crashes, 4);
    ck_assert_str_eq(first_fault, "");
    verification_free(&result);
    simulator_free(simulator);
    free(model);
}
END_TEST

static int crash_in_creation(struct simulator *simulator, enum operation operation)
{
    for (int i = 0; i < 20 && operation != READ; i++, crashes++) {
        struct simulator *after = simulator_cut_power(simulator, &seed);
        /* Over another store, that is what may be left; over zeros, nobody need be asked. */
        struct store *store = open_simulated(after, STORE_WRITE);
        uint64_t epoch = store_sealed(store).epoch;
        ck_assert(epoch == 0 || epoch == model->acknowledged);
        ck_assert_pstr_eq(model_compare(model_at(model, epoch), store), NULL);
        store_close(store, true);
        simulator_free(after);
    }
    return 0;
}

START_TEST(a_device_is_left_with_the_old_store_or_the_new)
{
    model = model_create(1);
    struct simulator *simulator =
        _i ? aged_store(LIKE_PMEM, model, 50) : simulator_create(LIKE_PMEM);
    simulator->before = crash_in_creation;
    struct store *store = open_simulated(simulator, STORE_WRITE_FRESH);
    ck_assert(store_sealed(store).epoch == 0 && store->created && crashes > 100);
    store_close(store, true);
    simulator_free(simulator);
    free(model);
}
END_TEST

/* Its tail is in the middle of a sector, which a disk must not write again. */
START_TEST(a_store_can_be_copied_from_memory_to_a_disk)
{
    model = model_create(seed = 5);
    struct simulator *memory = aged_store(LIKE_PMEM, model, 100);
    memory->flavour = LIKE_DISK;
    recover(simulator_copy(memory));
    ck_assert_str_eq(first_fault, "");
    simulator_free(memory);
    free(model);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("crashes");
    TCase *tests = test_case(suite, "crashes");
    int rounds = (int)test_rounds();
    tcase_add_loop_test(tests, the_store_opens_at_one_epoch_no_older_than_the_last_acknowledged, 0,
                        FLAVOURS * rounds);
    tcase_add_loop_test(tests, the_judge_notices_a_medium_that_ignores_barriers, 0, FLAVOURS);
    tcase_add_loop_test(tests, a_repair_can_be_interrupted_and_repeated, 0, FLAVOURS * rounds);
    tcase_add_loop_test(tests, a_device_is_left_with_the_old_store_or_the_new, 0, 2);
    tcase_add_test(tests, a_store_can_be_copied_from_memory_to_a_disk);
    return suite;
}
