/* Going back to a retained epoch, with the power failing at every write and barrier. */
#include "tests/core/fixture.h"
#include "tests/store/judge.h"

static struct model *model;
static uint64_t seed, target, crashes;

static void expect_epoch(struct simulator *simulator, uint64_t epoch)
{
    struct store *store;
    struct store_request request = simulator_request(simulator, STORE_READ);
    request.epoch = epoch;
    OK(store_open(&request, &store));
    ck_assert_uint_eq(store_sealed(store).epoch, epoch);
    ck_assert_pstr_eq(model_compare(model_at(model, epoch), store), NULL);
    store_close(store, true);
}

/* Until the switch, the group may yet settle on any epoch from the target on. */
static int crash(struct simulator *simulator, enum operation operation)
{
    for (int i = 0; i < 3 && operation != READ; i++, crashes++) {
        struct simulator *after = simulator_cut_power(simulator, &seed);
        struct store *store = open_simulated(after, STORE_WRITE);
        uint64_t epoch = store_sealed(store).epoch;
        store_close(store, true);
        ck_assert(epoch == target || epoch == model->acknowledged);
        expect_epoch(after, epoch);
        if (target > 0)
            expect_epoch(after, target);
        simulator_free(after);
    }
    return 0;
}

START_TEST(a_crash_leaves_the_store_rolled_back_or_as_it_was)
{
    model = model_create(seed = (uint64_t)_i);
    struct simulator *simulator = aged_store(_i % FLAVOURS, model, 120);
    struct store *store = open_simulated(simulator, STORE_WRITE);
    while (store_sealed(store).epoch < store->oldest_epoch + 3)
        OK(model_run_step(model, store));
    store_close(store, true);

    store = open_simulated(simulator, STORE_WRITE);
    uint64_t targets[] = {store->oldest_epoch, model->acknowledged - 1, 0};
    target = targets[_i / FLAVOURS % COUNT_OF(targets)];
    simulator->before = crash;
    OK(store_roll_back(store, target));
    simulator->before = NULL;
    ck_assert_uint_gt(crashes, 10);
    ck_assert_pstr_eq(model_compare(model_at(model, target), store), NULL);

    store->next_history = 77;
    store_end_epoch(store, target + 1);
    OK(store_seal(store));
    struct concordia_point sealed = store_sealed(store);
    ck_assert(sealed.epoch == target + 1 && sealed.history == 77);
    store_close(store, true);
    model->history[(target + 1) % MODEL_EPOCHS] = *model_at(model, target);
    model->acknowledged = model->submitted = target + 1;
    ck_assert_pstr_eq(judge(simulator, model), NULL);
    simulator_free(simulator);
    free(model);
}
END_TEST

START_TEST(an_epoch_that_has_gone_is_refused)
{
    model = model_create(1);
    struct simulator *simulator = aged_store(LIKE_PMEM, model, 120);
    struct store *store = open_simulated(simulator, STORE_WRITE);
    FAILS(store_roll_back(store, store->oldest_epoch - 1), CONCORDIA_EXPIRED, "no longer has");
    store_close(store, true);
    ck_assert_pstr_eq(judge(simulator, model), NULL);
    simulator_free(simulator);
    free(model);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("rollback");
    TCase *tests = test_case(suite, "rollback");
    tcase_add_loop_test(tests, a_crash_leaves_the_store_rolled_back_or_as_it_was, 0,
                        6 * FLAVOURS * (int)test_rounds());
    tcase_add_test(tests, an_epoch_that_has_gone_is_refused);
    return suite;
}
