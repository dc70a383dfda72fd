/*
 * Calls that are not hooked are noticed. Runs preloaded, between the mock driver and the mock
 * runtime, with the real runtime's watch for strangers linked in.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "interpose/loader/attachment.h"
#include "interpose/loader/strangers.h"
#include "interpose/preload/preload.h"
#include "tests/preload/libraries.h"
#include "tests/preload/mocks/mocks.h"
#include "tests/preload/rows.h"
#include "tests/support/support.h"

#define LEGACY CU_GET_PROC_ADDRESS_LEGACY_STREAM
#define PER_THREAD CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM
#define TOO_MANY "the program holds more of the driver's functions than can be watched, such as "

static void *driver;
static const char *reached;
static void (*while_loading)(void);

void trail_add(const char *who, const char *symbol)
{
    (void)who;
    reached = symbol;
}

void mock_while_loading(void)
{
    if (while_loading)
        while_loading();
}

static void *open_mock(const char *name)
{
    char path[sizeof MOCKS + 64];
    snprintf(path, sizeof path, MOCKS "/%s", name);
    return open_library(path, RTLD_LOCAL);
}

static void attach(void)
{
    struct interpose_preload **preload = dlsym(open_mock("libconcordia.so.0"), "mock_preload");
    driver = open_mock("libcuda.so.1");
    call_any(dlsym(driver, "cuInit"));
    attachment_record(*preload);
    ck_assert_ptr_null(strangers_first_called());
}

static void *ask(const char *name, int version, cuuint64_t flags)
{
    type_GetProcAddress_v2 *resolve = dlsym(driver, "cuGetProcAddress_v2");
    void *function = NULL;
    ck_assert_int_eq(resolve(name, &function, version, flags, NULL), CUDA_SUCCESS);
    return function;
}

/* Version 0 stands for dlsym. */
static const struct {
    const char *name;
    int version;
    unsigned flags;
    const char *symbol, *said;
} strangers[] = {
    {"cuMockStranger", 0, 0, "cuMockStranger", "cuMockStranger"},
    {"cuModuleUnload_v0", 0, 0, "cuModuleUnload_v0", "cuModuleUnload_v0"},
    {"cuModuleUnload_ptsz", 0, 0, "cuModuleUnload_ptsz", "cuModuleUnload_ptsz"},
    {"cuMockStranger", 13020, LEGACY, "cuMockStranger", "cuMockStranger of CUDA 13.2"},
    {"cuModuleUnload", 1000, LEGACY, "cuModuleUnload_v0", "cuModuleUnload of CUDA 1.0"},
    {"cuModuleUnload", 12000, PER_THREAD, "cuModuleUnload_ptsz", "cuModuleUnload of CUDA 12.0"},
    {"cuLaunchKernel", MOCK_FUTURE, LEGACY, "future", "cuLaunchKernel of CUDA 99.0"},
};

static void *look_up(int row)
{
    char name[64];
    snprintf(name, sizeof name, "%s", strangers[row].name);
    return strangers[row].version ? ask(name, strangers[row].version, strangers[row].flags)
                                  : dlsym(driver, name);
}

START_TEST(the_first_call_counts_and_no_lookup_does)
{
    for (size_t row = 0; row < COUNT_OF(strangers); row++)
        ck_assert_ptr_eq(look_up(row), look_up(row));
    ck_assert_ptr_null(strangers_first_called());

    ck_assert_int_eq(call_any(look_up(_i)), MOCK_RESULT);
    ck_assert_str_eq(reached, strangers[_i].symbol);
    call_any(look_up((_i + 1) % (int)COUNT_OF(strangers)));
    char phrase[128];
    snprintf(phrase, sizeof phrase, "the program called %s, which is not hooked",
             strangers[_i].said);
    ck_assert_str_eq(strangers_first_called(), phrase);
}
END_TEST

START_TEST(a_stranger_is_watched_in_every_scope)
{
    ck_assert_ptr_null(dlsym(RTLD_DEFAULT, "cuMockStranger"));
    void *door = dlsym(driver, "cuMockStranger"), *found;
    __typeof__(plugin_dlsym) *from_plugin = dlsym(open_mock("libplugin.so"), "plugin_dlsym");
    from_plugin(RTLD_DEFAULT, "cuMockStranger", &found);
    ck_assert_ptr_eq(found, door);
    ck_assert_ptr_nonnull(dlopen(DRIVER_SONAME, RTLD_NOW | RTLD_GLOBAL));
    ck_assert_ptr_eq(dlsym(RTLD_DEFAULT, "cuMockStranger"), door);
    ck_assert_ptr_eq(dlsym(RTLD_NEXT, "cuMockStranger"), door);
}
END_TEST

START_TEST(a_door_keeps_every_argument)
{
    __typeof__(cuMockPrint) *print = dlsym(driver, "cuMockPrint");
    struct mock_text printed = print("%d %d %d %d %d %d %d %d %d, %g %g %g %g %g %g %g %g %g", 1, 2,
                                     3, 4, 5, 6, 7, 8, 9, .1, .2, .3, .4, .5, .6, .7, .8, .9);
    ck_assert_str_eq(printed.text, "1 2 3 4 5 6 7 8 9, 0.1 0.2 0.3 0.4 0.5 0.6 0.7 0.8 0.9");
    ck_assert_ptr_nonnull(strangers_first_called());
}
END_TEST

static void assert_untouched(void *library, const char *symbol)
{
    Dl_info place;
    ck_assert(dladdr(dlsym(library, symbol), &place));
    ck_assert_pstr_eq(place.dli_sname, symbol);
}

START_TEST(what_is_harmless_or_not_a_function_of_the_driver_is_untouched)
{
    assert_untouched(driver, "cuGetErrorName");
    assert_untouched(driver, "cuGetExportTable");
    assert_untouched(driver, "cuMockVariable");
#define X(name) assert_untouched(open_mock("liblookalikes.so"), #name);
    MOCK_LOOKALIKES(X)
#undef X
    __typeof__(mock_find) *find = dlsym(driver, "mock_find");
    ck_assert_ptr_eq(ask("cuGetExportTable", 13000, 0), find("cuGetExportTable", 13000, 0));
    call_any(ask("cuGetErrorName", MOCK_FUTURE, LEGACY));
    ck_assert_ptr_null(strangers_first_called());
}
END_TEST

START_TEST(running_out_of_doors_for_strangers_is_noticed)
{
    char *unwatched = dlsym(driver, "cuMockVariable");
    for (int i = 1; i <= STRANGER_DOORS; i++)
        ck_assert_ptr_ne(ask("cuMockEndless", i, LEGACY), unwatched + i);
    ck_assert_ptr_null(strangers_first_called());
    assert_untouched(driver, "cuMockStranger");
    assert_untouched(driver, "cuMockPrint");
    ck_assert_str_eq(strangers_first_called(), TOO_MANY "cuMockStranger");
}
END_TEST

START_TEST(running_out_of_doors_for_a_row_is_noticed)
{
    for (int taken = 1; taken < SPARE_DOORS; taken++)
        ck_assert_ptr_nonnull(dlsym(open_copy_of(MOCKS "/libcuda.so.1"), "cuInit"));
    ck_assert_ptr_null(strangers_first_called());
    assert_untouched(open_copy_of(MOCKS "/libcuda.so.1"), "cuInit");
    ck_assert_str_eq(strangers_first_called(), TOO_MANY "cuInit");
}
END_TEST

START_TEST(other_imports_do_not_count)
{
    open_mock("libplugin.so");
    open_mock("libimports-cuGetErrorName.so");
    open_mock("libimports-cuFileRead.so");
    open_mock("libimports-cuMockVariable.so");
    ck_assert_ptr_null(strangers_first_called());
}
END_TEST

START_TEST(an_imported_stranger_counts_even_if_its_plugin_has_gone)
{
    const char *symbol = _i & 1 ? "cuMockStranger" : "cuModuleUnload_v0";
    char name[64], phrase[sizeof MOCKS + 256];
    snprintf(name, sizeof name, "libimports-%s.so", symbol);
    void *plugin = open_mock(name);
    if (_i & 2)
        ck_assert_int_eq(dlclose(plugin), 0);
    snprintf(phrase, sizeof phrase, "%s is linked against %s, which is not hooked", name, symbol);
    ck_assert_pstr_eq(strangers_first_called(), phrase);
}
END_TEST

START_TEST(a_plugin_that_binds_past_the_preload_counts)
{
    if (dlsym(RTLD_DEFAULT, "__asan_init")) {
        test_skip("AddressSanitizer refuses RTLD_DEEPBIND");
        return;
    }
    open_library(DRIVER_SONAME, RTLD_DEEPBIND);
    ck_assert_ptr_null(dlopen(MOCKS "/libplugin.so", RTLD_NOW | RTLD_DEEPBIND | RTLD_NOLOAD));
    ck_assert_ptr_null(strangers_first_called());
    open_library(MOCKS "/libplugin.so", RTLD_DEEPBIND);
    ck_assert_pstr_eq(strangers_first_called(),
                      "RTLD_DEEPBIND hides the driver calls of libplugin.so");
}
END_TEST

static sem_t loading, scanned;

static void wait_for_a_scan(void)
{
    sem_post(&loading);
    sem_wait(&scanned);
}

static void *load_importer(void *unused)
{
    (void)unused;
    return open_mock("libimports-cuFileRead.so");
}

START_TEST(a_scan_does_not_wait_for_a_constructor)
{
    sem_init(&loading, 0, 0);
    sem_init(&scanned, 0, 0);
    while_loading = wait_for_a_scan;
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, load_importer, NULL), 0);
    sem_wait(&loading);
    ck_assert_ptr_null(strangers_first_called());
    sem_post(&scanned);
    pthread_join(thread, NULL);
}
END_TEST

static void *keep_scanning(void *done)
{
    while (!*(atomic_bool *)done)
        if (strangers_first_called())
            abort();
    return NULL;
}

START_TEST(a_child_forked_during_a_scan_can_load_and_unload)
{
    atomic_bool done = false;
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, keep_scanning, &done), 0);
    for (int i = 0; i < 50; i++) {
        int status;
        pid_t child = fork();
        if (child == 0) {
            alarm(60);
            _exit(dlclose(dlopen(MOCKS "/liblookalikes.so", RTLD_NOW)));
        }
        ck_assert_int_eq(waitpid(child, &status, 0), child);
        ck_assert_int_eq(status, 0);
    }
    done = true;
    pthread_join(thread, NULL);
}
END_TEST

START_TEST(a_runtime_that_was_there_first_is_the_programs)
{
    ck_assert(attachment_found_runtime());
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("strangers");
    TCase *tests = test_case(suite, "strangers");
    tcase_add_checked_fixture(tests, attach, NULL);
    tcase_add_loop_test(tests, the_first_call_counts_and_no_lookup_does, 0, COUNT_OF(strangers));
    tcase_add_test(tests, a_stranger_is_watched_in_every_scope);
    tcase_add_test(tests, a_door_keeps_every_argument);
    tcase_add_test(tests, what_is_harmless_or_not_a_function_of_the_driver_is_untouched);
    tcase_add_test(tests, running_out_of_doors_for_strangers_is_noticed);
    tcase_add_test(tests, running_out_of_doors_for_a_row_is_noticed);
    tcase_add_test(tests, other_imports_do_not_count);
    tcase_add_loop_test(tests, an_imported_stranger_counts_even_if_its_plugin_has_gone, 0, 4);
    tcase_add_test(tests, a_plugin_that_binds_past_the_preload_counts);
    tcase_add_test(tests, a_scan_does_not_wait_for_a_constructor);
    tcase_add_test(tests, a_child_forked_during_a_scan_can_load_and_unload);
    tcase_add_test(tests, a_runtime_that_was_there_first_is_the_programs);
    return suite;
}
