/* A follower beside a writer that cleans and rewrites at random, and then in its place. */
#include "store/follow/follower.h"
#include "tests/store/media.h"
#include "tests/store/model.h"

/* What a follower's user has: a copy, of which it reads again only what it is told has changed. */
static struct copy {
    unsigned char bytes[MODEL_OBJECT_BYTES];
    bool stale[MODEL_OBJECT_BYTES];
} copies[MODEL_OBJECTS];

static void *find_copy(void *context, const char *name)
{
    for (size_t i = 0; i < MODEL_OBJECTS; i++)
        if (strcmp(name, model_name(i)) == 0)
            return &copies[i];
    return context;
}

static int note_change(void *object, uint64_t start, uint64_t end)
{
    struct copy *copy = object;
    end = min_u64(end, MODEL_OBJECT_BYTES);
    if (start < end)
        memset(copy->stale + start, true, end - start);
    return CONCORDIA_OK;
}

static int place(void *context, uint64_t offset, const void *bytes, uint64_t length)
{
    memcpy((unsigned char *)context + offset, bytes, length);
    return CONCORDIA_OK;
}

static void expect_told(struct store *store)
{
    static unsigned char now[MODEL_OBJECT_BYTES];
    for (size_t i = 0; i < MODEL_OBJECTS; i++) {
        struct object_facts facts;
        memset(now, 0, sizeof now);
        if (store_stat(store, model_name(i), &facts) == CONCORDIA_OK)
            OK(store_read(store, model_name(i), 0, facts.size, place, now));
        size_t untold = 0;
        for (size_t at = 0; at < sizeof now; at++)
            untold += now[at] != copies[i].bytes[at] && !copies[i].stale[at];
        ck_assert_uint_eq(untold, 0);
        memcpy(copies[i].bytes, now, sizeof now);
        memset(copies[i].stale, false, sizeof now);
    }
}

static void expect_in_step(struct store *store, const struct model *model)
{
    ck_assert_uint_eq(store_sealed(store).epoch, model->acknowledged);
    ck_assert_pstr_eq(model_compare(model_at(model, model->acknowledged), store), NULL);
    expect_told(store);
}

static struct store_request request_for(enum store_mode mode)
{
    return (struct store_request){medium_path(), mode, IDENTITY, .capacity = MIB};
}

static void follow(struct follower *follower)
{
    struct store_request request = request_for(STORE_WRITE);
    memset(copies, 0, sizeof copies);
    OK(follower_open(follower, &request, (struct change_listener){NULL, find_copy, note_change}));
}

static void expect_as_if_opened(const struct store *heir)
{
    struct store *reader;
    struct store_request request = request_for(STORE_READ);
    OK(store_open(&request, &reader));
    ck_assert_uint_eq(heir->oldest_epoch, reader->oldest_epoch);
    ck_assert_uint_eq(heir->base_sequence, reader->base_sequence);
    ck_assert_uint_eq(heir->journal.chain.seed, reader->journal.chain.seed);
    ck_assert_uint_eq(heir->catalog.usage.occupied, reader->catalog.usage.occupied);
    store_close(reader, true);
}

START_TEST(it_hears_of_every_change_and_can_take_over)
{
    if (!use_medium(_i % MEDIA))
        return;
    uint64_t seed = (uint64_t)_i, rewrites = 0;
    struct model *model = model_create(seed);
    struct store *writer;
    struct store_request request = request_for(STORE_WRITE);
    OK(store_open(&request, &writer));
    for (int life = 0; life < 4; life++) {
        struct follower follower;
        follow(&follower);
        for (int look = 0; look < 12; look++) {
            for (uint64_t lag = test_random(&seed) % (look % 4 ? 3 : 24); lag > 0; lag--)
                OK(model_run_step(model, writer));
            store_publish(writer);
            OK(follower_advance(&follower, UINT64_MAX));
            expect_in_step(follower.store, model);
        }
        OK(model_run_step(model, writer));
        rewrites += writer->activity->counters[COUNTER_JOURNAL_REWRITES];
        store_close(writer, true);

        OK(follower_inherit(&follower, &request));
        writer = follower.store;
        follower_free(&follower);
        expect_in_step(writer, model);
        expect_as_if_opened(writer);
    }
    ck_assert_uint_gt(rewrites, 1);
    store_close(writer, true);
    free(model);
}
END_TEST

START_TEST(it_stops_at_the_epoch_that_it_is_given)
{
    use_medium(MEDIUM_MEMORY);
    concordia_store *writer = open_writer(MIB);
    struct follower follower;
    follow(&follower);
    for (int i = 0; i < 5; i++)
        OK(put(writer, "a", 0, &i, sizeof i));
    for (uint64_t epoch = 0; epoch <= 5; epoch++) {
        OK(follower_advance(&follower, epoch));
        ck_assert_uint_eq(store_sealed(follower.store).epoch, epoch);
    }
    follower_free(&follower);
    store_close(follower.store, true);
    OK(concordia_close(writer));
}
END_TEST

static int ignore(void *context, uint64_t offset, const void *bytes, uint64_t length)
{
    (void)context, (void)offset, (void)bytes, (void)length;
    return CONCORDIA_OK;
}

START_TEST(one_that_stalls_costs_the_writer_nothing_and_reads_nothing_wrong)
{
    static char bytes[64 * KIB];
    uint64_t seed = 1;
    use_medium(MEDIUM_MEMORY);
    concordia_store *writer = open_writer(2 * MIB);
    struct follower follower;
    follow(&follower);
    for (int i = 0; i < 200; i++) {
        fill_random(bytes, sizeof bytes, &seed);
        put_patiently(writer, "a", 0, bytes, sizeof bytes);
        if (i == 0)
            OK(follower_advance(&follower, UINT64_MAX));
    }
    ck_assert_uint_eq(counter(writer, "holds_expired"), 0);
    ck_assert_int_ne(store_read(follower.store, "a", 0, sizeof bytes, ignore, NULL), CONCORDIA_OK);
    ck_assert(follower_is_overtaken(&follower));
    OK(follower_advance(&follower, UINT64_MAX));
    static char found[sizeof bytes];
    OK(store_read(follower.store, "a", 0, sizeof bytes, place, found));
    ck_assert_mem_eq(found, bytes, sizeof bytes);
    follower_free(&follower);
    store_close(follower.store, true);
    OK(concordia_close(writer));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("following");
    TCase *tests = test_case(suite, "following");
    tcase_add_loop_test(tests, it_hears_of_every_change_and_can_take_over, 0,
                        2 * MEDIA * (int)test_rounds());
    tcase_add_test(tests, it_stops_at_the_epoch_that_it_is_given);
    tcase_add_test(tests, one_that_stalls_costs_the_writer_nothing_and_reads_nothing_wrong);
    return suite;
}
