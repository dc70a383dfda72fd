/*
 * A store of each format version, which every later release must open whole. The fixtures never
 * change, and nor does what is expected of them. fixtures/README.md says what they hold.
 */
#include <zstd.h>

#include "base/files.h"
#include "store/verify.h"
#include "tests/store/media.h"

#define KV_BYTES 70000

static void unpack(const char *fixture)
{
    static char packed[64 * KIB], store[MIB];
    FILE *file = fopen(fixture, "re");
    ck_assert_ptr_nonnull(file);
    size_t length = fread(packed, 1, sizeof packed, file);
    fclose(file);
    ck_assert_uint_eq(ZSTD_decompress(store, sizeof store, packed, length), sizeof store);
    OK(private_file_write(medium_path(), store, sizeof store));
}

static void expect_version_1(concordia_store *store, uint64_t epoch)
{
    static unsigned char kv[KV_BYTES];
    for (size_t i = 0; i < KV_BYTES; i++)
        kv[i] = (unsigned char)(i % 251);
    memset(kv + 100, 'a', 50);
    if (epoch >= 5)
        memset(kv + 65000, 'b', 1000);
    expect_object(store, "kv", kv, KV_BYTES);
    expect_object(store, "sparse", "\0\0\0\0tail\0\0", 10);
    expect_object(store, "empty", "", 0);
    expect_object(store, "block \xe2\x98\x83", "cached", 6);
    ck_assert_int_eq(concordia_size(store, "dropped", &(uint64_t){0}),
                     epoch >= 5 ? CONCORDIA_NOT_FOUND : CONCORDIA_OK);
    struct object_facts facts;
    OK(store_stat(log_of(store), "block \xe2\x98\x83", &facts));
    ck_assert(facts.is_cache);
}

START_TEST(version_1_opens_on_every_medium)
{
    if (!use_medium(_i))
        return;
    unpack(FIXTURES "/version-1.zst");
    struct verification result;
    OK(store_verify(&(struct store_request){medium_path(), .mode = STORE_READ}, NULL, &result));
    ck_assert(verification_is_clean(&result) && result.oldest_epoch == 3);
    verification_free(&result);

    concordia_store *store = open_writer(0), *reader;
    struct concordia_point point = sealed(store);
    ck_assert(point.epoch == 5 && point.step == 50 && point.history == 1);
    OK(concordia_write(store, "new", 0, "x", 1));
    OK(commit_and_wait(store, 60, NULL));
    OK(concordia_close(store));
    for (uint64_t epoch = 3; epoch <= 6; epoch++) {
        OK(try_reader(epoch, &reader));
        expect_version_1(reader, epoch);
        ck_assert_uint_eq(sealed(reader).step, 10 * epoch);
        OK(concordia_close(reader));
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("versions");
    tcase_add_loop_test(test_case(suite, "versions"), version_1_opens_on_every_medium, 0, MEDIA);
    return suite;
}
