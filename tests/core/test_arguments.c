/* A bad argument gets a message that names it, and changes nothing. */
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "tests/core/fixture.h"

#define INVALID(call, words) FAILS(call, CONCORDIA_INVALID, words)

static unsigned char memory[4096];
static concordia_address base;
static concordia_store *store;

/* Each test begins with a change that is not committed, and ends by finding it intact. */
static void begin(void)
{
    base = (uintptr_t)memory;
    store = open_store("store", MIB);
    OK(concordia_write(store, "earlier", 0, "change", 6));
}

static void end(void)
{
    OK(commit_and_wait(store, 100, NULL));
    expect_object(store, "earlier", "change", 6);
    OK(concordia_close(store));
}

static struct concordia_view good_view(void)
{
    return flat_view(CONCORDIA_MEMORY_HOST, &base, 256, 16);
}

static int try_open(struct concordia_options options)
{
    concordia_store *other = store;
    int status = concordia_open(&options, &other);
    ck_assert(status == CONCORDIA_OK || other == NULL);
    if (!status)
        OK(concordia_close(other));
    return status;
}

START_TEST(options)
{
    const struct concordia_options good = store_options("other", MIB, 0);
    struct concordia_options bad = good;
    INVALID(concordia_open(NULL, &(concordia_store *){NULL}), "concordia_options is NULL");
    INVALID(concordia_open(&good, NULL), "NULL");
    bad.struct_size = 0;
    INVALID(try_open(bad), "struct_size");
    bad = good, bad.identity = NULL;
    INVALID(try_open(bad), "identity is missing");
    static char long_identity[CONCORDIA_IDENTITY_MAX + 2];
    bad.identity = memset(long_identity, 'i', CONCORDIA_IDENTITY_MAX + 1);
    INVALID(try_open(bad), "longer than 2047");
    bad = good, bad.flags = 64;
    INVALID(try_open(bad), "flags");
    bad = good, bad.capacity = 4096;
    INVALID(try_open(bad), "from 1.0 MiB");
    bad.capacity = 30000 * GIB;
    FAILS(try_open(bad), CONCORDIA_FULL, "is free");
    ck_assert_int_ne(access(good.path, F_OK), 0);

    struct {
        struct concordia_options options;
        uint64_t later_field;
    } later = {good, 1};
    later.options.struct_size = sizeof later;
    concordia_store *other;
    FAILS(concordia_open(&later.options, &other), CONCORDIA_UNSUPPORTED, "does not have");
    later.later_field = 0;
    OK(concordia_open(&later.options, &other));
    OK(concordia_close(other));
}
END_TEST

START_TEST(paths)
{
    FAILS(try_open(store_options("none", 0, CONCORDIA_OPEN_READ_ONLY)), CONCORDIA_NOT_FOUND,
          "no store");
    FAILS(try_open(store_options("no/folder", MIB, 0)), CONCORDIA_SYSTEM, "No such file");
    mkdir(scratch_path("folder"), 0700);
    INVALID(try_open(store_options("folder", MIB, 0)), "is a folder");
    ck_assert_int_eq(symlink(scratch_path("store"), scratch_path("link")), 0);
    INVALID(try_open(store_options("link", MIB, 0)), "symbolic link");

    char *text;
    OK(private_file_write(scratch_path("notes"), "my notes", 8));
    INVALID(try_open(store_options("notes", MIB, CONCORDIA_OPEN_FRESH)), "not a Concordia store");
    OK(private_file_read(scratch_path("notes"), &text, &(size_t){0}));
    ck_assert_str_eq(text, "my notes");
    free(text);

    struct stat info;
    umask(0277);
    OK(try_open(store_options("a name with spaces \xe2\x98\x83", MIB, 0)));
    ck_assert_int_eq(stat(scratch_path("a name with spaces \xe2\x98\x83"), &info), 0);
    ck_assert_int_eq(info.st_mode & 0777, 0600);
    ck_assert_int_ge(info.st_blocks * 512, MIB);
}
END_TEST

START_TEST(views)
{
    struct concordia_view view;
#define BAD_VIEW(change, words) \
    view = good_view(), (change), INVALID(concordia_write_view(store, "v", 0, &view), words)
    BAD_VIEW(view.struct_size = 8, "struct_size");
    BAD_VIEW(view.memory = 0, "neither host nor device");
    BAD_VIEW(view.base_count = 0, "no bases");
    BAD_VIEW(view.bases = &(concordia_address){0}, "base 0");
    BAD_VIEW(view.row_bytes = 0, "row_bytes");
    BAD_VIEW(view.entry_count = UINT64_MAX, "overflow");
    BAD_VIEW(view.entry_stride = (uint64_t)-256, "overflow");
    BAD_VIEW(view.dims[1].count = UINT64_C(1) << 60, "overflow");
    BAD_VIEW(view.blocks = (int32_t[]){0}, "block_entries");
    BAD_VIEW(view.block_entries = 8, "block_stride");
    BAD_VIEW((view.block_entries = 8, view.block_stride = 2048, view.blocks = (int32_t[]){1, -1}),
             "block 1 of the view is -1");
    INVALID(concordia_write_view(store, "v", 0, NULL), "NULL");
}
END_TEST

START_TEST(objects)
{
    char name[CONCORDIA_NAME_MAX + 2] = "";
    INVALID(concordia_write(store, name, 0, "x", 1), "empty");
    INVALID(concordia_drop(store, memset(name, 'n', CONCORDIA_NAME_MAX + 1)), "longer than 255");
    INVALID(concordia_write(store, "a", 0, NULL, 1), "buffer is NULL");
    INVALID(concordia_write(store, "a", UINT64_MAX - 1, "xyz", 3), "beyond 2^62");
    INVALID(concordia_truncate(store, "a", UINT64_MAX), "beyond 2^62");
    INVALID(concordia_write(NULL, "a", 0, "x", 1), "store is NULL");
    INVALID(concordia_wait(store, 1, 0), "never issued");
    INVALID(concordia_commit(store, 1, NULL, 2, NULL), "streams");
    FAILS(concordia_counter(store, "nonsense", &(uint64_t){0}), CONCORDIA_NOT_FOUND, "nonsense");

    OK(commit_and_wait(store, 5, NULL));
    FAILS(concordia_size(store, "a", &(uint64_t){0}), CONCORDIA_NOT_FOUND, "\"a\"");
    INVALID(concordia_commit(store, 4, NULL, 0, NULL), "step 4 after step 5");
    INVALID(concordia_read(store, "earlier", 4, memory, 3), "which has 6");

    concordia_store *reader = open_reader("store");
    INVALID(concordia_drop(reader, "earlier"), "reading only");
    OK(concordia_close(reader));
}
END_TEST

START_TEST(regions)
{
    INVALID(try_region(store, "r", good_view(), 0, 0, NULL), "no tracker 0");
    INVALID(try_region(store, "r", good_view(), CONCORDIA_TRACK_HASHED, 1000, NULL),
            "power of two");
    INVALID(try_region(store, "r", good_view(), CONCORDIA_TRACK_DECLARED, 256, NULL), "granule");
    INVALID(try_region(store, "earlier", good_view(), CONCORDIA_TRACK_HASHED, 0, NULL),
            "commit them first");

    concordia_region *declared = open_region(store, "r", good_view(), CONCORDIA_TRACK_DECLARED, 0);
    concordia_region *hashed = open_region(store, "h", good_view(), CONCORDIA_TRACK_HASHED, 0);
    INVALID(try_region(store, "r", good_view(), CONCORDIA_TRACK_HASHED, 0, NULL), "open already");
    INVALID(concordia_commit(store, 1, NULL, 0, NULL), "has not been restored");
    OK(concordia_restore(store, NULL, NULL));
    INVALID(concordia_mark(declared, 15, 2), "which has 16");
    INVALID(concordia_mark(declared, 1, UINT64_MAX), "which has 16");
    INVALID(concordia_mark(hashed, 0, 1), "not declared");
    INVALID(concordia_mark(NULL, 0, 1), "region is NULL");
    INVALID(concordia_mark_device(declared, 64, 1, 4), "not on the device");
    INVALID(concordia_truncate(store, "r", 0), "is a region");

    OK(commit_and_wait(store, 1, NULL));
    OK(concordia_region_close(hashed));
    hashed = open_region(store, "h", flat_view(CONCORDIA_MEMORY_HOST, &base, 256, 8),
                         CONCORDIA_TRACK_HASHED, 0);
    memory[0] = 7;
    INVALID(concordia_restore(store, NULL, NULL), "has 4096 bytes, and its view only 2048");
    ck_assert_int_eq(memory[0], 7);
    OK(concordia_region_close(hashed));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("arguments");
    TCase *tests = test_case(suite, "arguments");
    tcase_add_checked_fixture(tests, begin, end);
    tcase_add_test(tests, options);
    tcase_add_test(tests, paths);
    tcase_add_test(tests, views);
    tcase_add_test(tests, objects);
    tcase_add_test(tests, regions);
    return suite;
}
