/* Random changes against a model, beside the sealer, the cleaner, a reader and a compactor. */
#include "base/clock.h"
#include "store/verify.h"
#include "tests/store/media.h"
#include "tests/store/model.h"

#define IN_FLIGHT 3

static struct model *model;
static pthread_mutex_t history_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool done;
static _Atomic uint64_t exact_reads, compactions;

static const char *compare_epoch(concordia_store *store)
{
    pthread_mutex_lock(&history_lock);
    struct digest digest = *model_at(model, store_sealed(log_of(store)).epoch);
    pthread_mutex_unlock(&history_lock);
    return model_compare(&digest, log_of(store));
}

/* A reader may be overtaken, and must then be told so. */
static void check_reading(const char *fault)
{
    if (fault && !strstr(fault, "has reused room") && !strstr(fault, "no longer has epoch"))
        ck_abort_msg("a reader found: %s", fault);
    exact_reads += !fault;
}

static void *keep_reading(void *unused)
{
    for (uint64_t round = 0, epoch = 0; !done; round++) {
        concordia_store *reader;
        if (try_reader(epoch, &reader)) {
            check_reading(concordia_error());
            epoch = 0;
            continue;
        }
        clock_sleep(round % 4 * NS_PER_MS);
        check_reading(compare_epoch(reader));
        epoch = round % 2 ? log_of(reader)->oldest_epoch : 0;
        concordia_close(reader);

        struct verification result;
        int status =
            store_verify(&(struct store_request){medium_path(), .mode = STORE_READ}, NULL, &result);
        check_reading(status                           ? concordia_error()
                      : verification_is_clean(&result) ? NULL
                                                       : "damage");
        verification_free(&result);
    }
    return unused;
}

static void *compact(void *store)
{
    int status = store_compact(log_of(store), true, NULL);
    if (status != CONCORDIA_BUSY && status != CONCORDIA_FULL)
        OK(status);
    compactions += !status;
    return NULL;
}

static int make_change(concordia_store *store, struct model_change change)
{
    if (change.type == RECORD_WRITE)
        return concordia_write(store, change.name, change.value, change.bytes, change.length);
    if (change.type == RECORD_TRUNCATE)
        return concordia_truncate(store, change.name, change.value);
    if (change.type == RECORD_DROP)
        return concordia_drop(store, change.name);
    int status = concordia_set_cache(store, change.name, (int)change.value);
    if (status != CONCORDIA_NOT_FOUND || change.value)
        return status;
    model_note_eviction(model, change.name);
    return CONCORDIA_OK;
}

static int commit_epoch(concordia_store *store, concordia_ticket *ticket)
{
    int status = CONCORDIA_OK;
    for (size_t count = model_epoch_length(model), i = 0; i < count && !status; i++)
        status = make_change(store, model_change(model, count));
    pthread_mutex_lock(&history_lock);
    model_submit(model);
    pthread_mutex_unlock(&history_lock);
    return status ? status : concordia_commit(store, model->submitted, NULL, 0, ticket);
}

static void commit_some(concordia_store *store)
{
    static struct state states[IN_FLIGHT + 1];
    concordia_ticket ticket;
    int status = CONCORDIA_OK;
    states[0] = model->next;
    for (size_t i = 1; i <= IN_FLIGHT && !status; i++) {
        status = commit_epoch(store, &ticket);
        states[i] = model->next;
    }
    if (!status)
        status = concordia_wait(store, ticket, model->submitted % 2 ? CONCORDIA_FOREVER : 600000);
    if (status)
        FAILS(status, status == CONCORDIA_VOID ? status : CONCORDIA_FULL, "the store is full");

    struct concordia_point point;
    OK(concordia_acknowledge(store, &point));
    ck_assert(status ? point.epoch < model->submitted : point.epoch == model->submitted);
    model->next = states[point.epoch - model->acknowledged];
    model->acknowledged = model->submitted = point.epoch;
    if (status)
        clock_sleep(NS_PER_MS);
}

START_TEST(the_store_matches_the_model_at_every_epoch)
{
    if (!use_medium(_i % MEDIA))
        return;
    setenv("CONCORDIA_HOLD_MS", "2", 1);
    model = model_create((uint64_t)_i);
    concordia_store *store = open_writer(MIB);
    pthread_t reader, compactor;
    ck_assert_int_eq(pthread_create(&reader, NULL, keep_reading, NULL), 0);

    uint64_t moved = 0, evicted = 0;
    for (int life = 0; life < 8 || !moved || !evicted || !compactions || exact_reads < 20; life++) {
        for (int round = 0; round < 30; round++) {
            if (round == 20)
                ck_assert_int_eq(pthread_create(&compactor, NULL, compact, store), 0);
            if (round == 19) {
                moved += counter(store, "moved_bytes");
                evicted += counter(store, "evicted");
            }
            commit_some(store);
            ck_assert_pstr_eq(compare_epoch(store), NULL);
        }
        pthread_join(compactor, NULL);
        ck_assert_uint_eq(counter(store, "cleaner_errors"), 0);
        OK(concordia_close(store));
        store = open_writer(0);
        ck_assert_uint_eq(sealed(store).epoch, model->acknowledged);
    }
    done = true;
    pthread_join(reader, NULL);
    OK(concordia_close(store));
    free(model);
}
END_TEST

static int write_pieces(concordia_store *store, uint64_t seed, uint64_t count, uint64_t length)
{
    static const unsigned char zeros[256 * KIB];
    uint64_t objects = 1 + test_random(&seed) % 40;
    while (count-- > 0) {
        char name[8];
        snprintf(name, sizeof name, "%d", (int)(test_random(&seed) % objects));
        concordia_write(store, name, test_random(&seed) % (256 * KIB), zeros, length);
    }
    int status = commit_and_wait(store, 0, NULL);
    OK(concordia_acknowledge(store, NULL));
    return status;
}

static uint64_t bytes_needed(struct store *log)
{
    pthread_mutex_lock(&log->journal_lock);
    uint64_t bytes = log->catalog.usage.live_bytes + 3 * catalog_index_bytes(&log->catalog);
    pthread_mutex_unlock(&log->journal_lock);
    return bytes;
}

/* From a few large pieces to thousands of tiny ones, in a store that keeps filling up. */
START_TEST(an_epoch_that_fits_is_taken_once_the_cleaner_has_come_to_rest)
{
    if (!use_medium(_i % MEDIA))
        return;
    ck_assert_ptr_nonnull(freopen("/dev/null", "w", stderr));
    uint64_t seed = (uint64_t)_i, capacity = (2 + seed / MEDIA % 5) * MIB, drops = 0;
    concordia_store *store = open_writer(capacity);
    for (int round = 0; round < 300; round++) {
        uint64_t length = 1 + test_random(&seed) % (UINT64_C(16) << test_random(&seed) % 15);
        uint64_t count = 1 + test_random(&seed) % (400 * KIB / (length + 300));
        bool fits =
            bytes_needed(log_of(store)) + count * (length + 300) <= capacity / 4 * 3 - 256 * KIB;
        int tries = 0;
        while (tries < 4 && write_pieces(store, seed, count, length) != CONCORDIA_OK) {
            finish_cleaning(store);
            tries++;
        }
        ck_assert_msg(tries < 4 || !fits, "round %d is refused for good", round);
        for (int i = 0; tries == 4 && i < 8; i++, drops++) {
            char name[8];
            snprintf(name, sizeof name, "%d", (int)(test_random(&seed) % 40));
            OK(concordia_drop(store, name));
            OK(commit_and_wait(store, 0, NULL));
        }
        if (round % 40 == 39) {
            OK(concordia_close(store));
            store = open_writer(0);
        }
    }
    ck_assert_uint_gt(drops, 0);
    OK(concordia_close(store));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("random");
    TCase *tests = test_case(suite, "random");
    int rounds = MEDIA * (int)test_rounds();
    tcase_add_loop_test(tests, the_store_matches_the_model_at_every_epoch, 0, rounds);
    tcase_add_loop_test(tests, an_epoch_that_fits_is_taken_once_the_cleaner_has_come_to_rest, 0,
                        rounds);
    return suite;
}
