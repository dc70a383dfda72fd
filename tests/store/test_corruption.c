/* Any byte of a store that has been cleaned goes bad. That is reported, or it did not matter. */
#include "base/error.h"
#include "store/verify.h"
#include "tests/core/fixture.h"
#include "tests/store/judge.h"

static struct model *model;
static struct simulator *simulator;
static bool in_journal[SIMULATED_BYTES];

/* Tiny, since every byte is tried; but with a base, moved extents, and epochs after them. */
static void make_small_store(enum flavour flavour)
{
    simulator = simulator_create(flavour);
    struct store *store = open_simulated(simulator, STORE_WRITE);
    for (uint64_t seed = 1; model->acknowledged < 5; seed++) {
        uint64_t trial = model->seed = seed;
        if (test_random(&trial) % 4 == 0 || test_random(&trial) % 8 == 0)
            continue; /* a group of epochs, or a long one */
        OK(model_run_epochs(model, store, false));
        if (model->acknowledged == 3)
            OK(store_compact(store, true, NULL));
    }
    const struct chain *chain = &store->journal.chain;
    ck_assert_uint_eq(chain->count, 1);
    memset(in_journal + segment_offset(&store->superblock, chain->segments[0]), true,
           chain->offset);
    store_close(store, true);
}

static void set_up(void)
{
    model = model_create(0);
}

static void tear_down(void)
{
    simulator_free(simulator);
    free(model);
}

static int open_and_close(enum store_mode mode)
{
    struct store *store;
    struct store_request request = simulator_request(simulator, mode);
    int status = store_open(&request, &store);
    if (!status)
        store_close(store, true);
    return status;
}

START_TEST(a_flipped_byte_in_the_journal_is_never_taken_for_a_torn_tail)
{
    make_small_store(_i);
    for (size_t at = 0; at < SIMULATED_BYTES; at++) {
        if (!in_journal[at])
            continue;
        simulator->visible[at] ^= 1 << at % 8;
        FAILS(open_and_close(at % 2 ? STORE_READ : STORE_WRITE), CONCORDIA_DAMAGED,
              "the record at");
        simulator->visible[at] ^= 1 << at % 8;
    }
    ck_assert_pstr_eq(judge(simulator, model), NULL);
}
END_TEST

START_TEST(a_journal_that_is_cut_at_any_length_is_damage)
{
    make_small_store(_i);
    for (size_t at = SIMULATED_BYTES; at-- > 0;) {
        if (!in_journal[at])
            continue;
        simulator->visible[at] = simulator->visible[at] ? 0 : 0xff;
        FAILS(open_and_close(STORE_READ), CONCORDIA_DAMAGED, "fails its checksum");
    }
}
END_TEST

START_TEST(a_store_that_is_cut_at_any_length_is_damage)
{
    make_small_store(LIKE_DISK);
    while (simulator->medium.size-- > 0) {
        int wanted =
            simulator->medium.size < strlen(FORMAT_MAGIC) ? CONCORDIA_NOT_FOUND : CONCORDIA_DAMAGED;
        if (open_and_close(STORE_READ) != wanted)
            ck_abort_msg("cut at %d: %s", (int)simulator->medium.size, error_message());
    }
}
END_TEST

static uint64_t tail_of(const struct store *store)
{
    const struct chain *chain = &store->journal.chain;
    return segment_offset(&store->superblock, chain->segments[chain->count - 1]) + chain->offset;
}

static void seal_empty_epoch(struct store *store)
{
    store_end_epoch(store, 0);
    OK(store_seal(store));
}

/* The same epochs at the same place, as an earlier journal in that segment could leave them. */
START_TEST(records_from_another_journal_do_not_join_this_one)
{
    simulator = simulator_create(LIKE_DISK);
    struct simulator *twin = simulator_copy(simulator);
    struct store *stores[] = {open_simulated(simulator, STORE_WRITE),
                              open_simulated(twin, STORE_WRITE)};
    for (int i = 0; i < 2; i++) {
        seal_empty_epoch(stores[i]);
        OK(store_compact(stores[i], false, NULL));
    }
    uint64_t tail = tail_of(stores[0]);
    ck_assert_uint_eq(tail_of(stores[1]), tail);
    seal_empty_epoch(stores[1]);
    memcpy(simulator->visible + tail, twin->visible + tail, FORMAT_PAGE);
    for (int i = 0; i < 2; i++)
        store_close(stores[i], true);
    simulator_free(twin);

    struct store *store = open_simulated(simulator, STORE_READ);
    ck_assert_uint_eq(store_sealed(store).epoch, 1);
    store_close(store, true);
}
END_TEST

/* The link is moved up over the last epoch before it, and the next segment is left whole. */
START_TEST(a_hole_at_the_end_of_a_segment_is_damage)
{
    simulator = simulator_create(LIKE_DISK);
    struct store *store = open_simulated(simulator, STORE_WRITE);
    uint64_t link = 0;
    while (store->journal.chain.count == 1) {
        link = tail_of(store);
        seal_empty_epoch(store);
    }
    store_close(store, true);
    memcpy(simulator->visible + link - FORMAT_PAGE, simulator->visible + link, FORMAT_PAGE);
    FAILS(open_and_close(STORE_READ), CONCORDIA_DAMAGED, "fails its checksum");
}
END_TEST

START_TEST(a_sector_that_cannot_be_read_is_damage_and_can_be_repaired)
{
    simulator = simulator_create(LIKE_DISK);
    struct store *store = open_simulated(simulator, STORE_WRITE);
    uint64_t bad_byte = 0, good_epoch = 0;
    while (!bad_byte) {
        const struct segment_usage *second = &store->catalog.usage.segments[2];
        good_epoch = model->acknowledged;
        uint64_t tail = tail_of(store);
        OK(model_run_epochs(model, store, false));
        if (good_epoch > 0 && (_i || second->live_bytes))
            bad_byte = _i ? tail : segment_offset(&store->superblock, 2) + second->end - 1;
    }
    store_close(store, true);
    simulator->bad_byte = bad_byte;

    struct verification result;
    struct store_request request = simulator_request(simulator, STORE_MAINTAIN);
    OK(store_verify(&request, NULL, &result));
    ck_assert(result.repaired && (!_i || result.good.epoch == good_epoch));
    model->acknowledged = model->submitted = result.good.epoch;
    verification_free(&result);
    ck_assert_pstr_eq(judge(simulator, model), NULL);
}
END_TEST

START_TEST(either_anchor_finds_a_rewritten_journal_and_the_other_is_mended)
{
    make_small_store(LIKE_DISK);
    struct store *store = open_simulated(simulator, STORE_WRITE);
    uint64_t old = segment_offset(&store->superblock, store->anchor.journal_segment);
    OK(rewrite_for_room(store));
    store_close(store, true);
    simulator->visible[old] ^= 1;
    ((struct header *)simulator->visible)->anchor_pages[_i].anchor.floor ^= 1;
    ck_assert_pstr_eq(judge(simulator, model), NULL);

    for (int round = 0; round < 2; round++) {
        struct verification result;
        struct store_request request = simulator_request(simulator, STORE_MAINTAIN);
        OK(store_verify(&request, NULL, &result));
        ck_assert_int_eq(result.spare_anchor_damaged, round == 0);
        verification_free(&result);
    }
    simulator->visible[3] ^= 1;
    FAILS(open_and_close(STORE_WRITE), CONCORDIA_DAMAGED, "should begin with");
}
END_TEST

/* Every byte that the header uses, and a stride through the rest that a round moves on. */
START_TEST(no_flipped_byte_is_returned_as_data)
{
    make_small_store(_i % FLAVOURS);
    uint64_t reported = 0, harmless = 0;
    for (size_t at = 0; at < SIMULATED_BYTES; at++) {
        bool used = at < sizeof(struct header) && at % FORMAT_PAGE < 64;
        if (!used && (simulator->visible[at] == 0 || (at + (size_t)_i / FLAVOURS) % 97 != 0))
            continue;
        simulator->visible[at] ^= 0x10;
        const char *fault = judge(simulator, model);
        if (fault && strstr(fault, "WRONG"))
            ck_abort_msg("with byte %zu flipped, %s", at, fault);
        *(fault ? &reported : &harmless) += 1;
        simulator->visible[at] ^= 0x10;
    }
    ck_assert(reported > 200 && harmless > 200);
}
END_TEST

START_TEST(a_repair_leaves_one_whole_epoch_or_changes_nothing)
{
    uint64_t seed = (uint64_t)_i, repairs = 0, rollbacks = 0;
    simulator = aged_store(_i % FLAVOURS, model, 60 + 7 * (unsigned)_i % 200);
    struct store *store = open_simulated(simulator, STORE_WRITE);
    OK(store_compact(store, false, NULL));
    for (uint64_t until = model->acknowledged + 4, tries = 0;
         model->acknowledged < until && tries < 99; tries++)
        model_run_epochs(model, store, false);
    store_close(store, true);

    uint64_t newest = model->acknowledged;
    for (int round = 0; round < 300; round++) {
        struct simulator *copy = simulator_copy(simulator);
        uint64_t at = sizeof(struct header) +
                      test_random(&seed) % (SIMULATED_BYTES - 2 * sizeof(struct header));
        fill_random(copy->visible + at, 1 + test_random(&seed) % 3000, &seed);
        memcpy(copy->durable, copy->visible, SIMULATED_BYTES);

        struct verification result;
        struct store_request request = simulator_request(copy, STORE_MAINTAIN);
        OK(store_verify(&request, NULL, &result));
        model->acknowledged = model->submitted = result.repaired ? result.good.epoch : newest;
        if (result.repaired || verification_is_clean(&result))
            ck_assert_pstr_eq(judge(copy, model), NULL);
        if (!result.repaired)
            ck_assert(memcmp(copy->visible, copy->durable, SIMULATED_BYTES) == 0 &&
                      !copy->pending_count);
        repairs += result.repaired;
        rollbacks += result.repaired && result.history == 1 && result.good.epoch < newest;
        verification_free(&result);
        simulator_free(copy);
    }
    ck_assert(repairs > 0 && rollbacks > 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("corruption");
    TCase *tests = test_case(suite, "corruption");
    int rounds = FLAVOURS * (int)test_rounds();
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, a_flipped_byte_in_the_journal_is_never_taken_for_a_torn_tail, 0,
                        FLAVOURS);
    tcase_add_loop_test(tests, a_journal_that_is_cut_at_any_length_is_damage, 0, FLAVOURS);
    tcase_add_test(tests, a_store_that_is_cut_at_any_length_is_damage);
    tcase_add_test(tests, records_from_another_journal_do_not_join_this_one);
    tcase_add_test(tests, a_hole_at_the_end_of_a_segment_is_damage);
    tcase_add_loop_test(tests, a_sector_that_cannot_be_read_is_damage_and_can_be_repaired, 0, 2);
    tcase_add_loop_test(tests, either_anchor_finds_a_rewritten_journal_and_the_other_is_mended, 0,
                        2);
    tcase_add_loop_test(tests, no_flipped_byte_is_returned_as_data, 0, rounds);
    tcase_add_loop_test(tests, a_repair_leaves_one_whole_epoch_or_changes_nothing, 0, rounds);
    return suite;
}
