/* Every way to every entry point, between a mock driver and a mock runtime. Runs preloaded. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>

#include "base/util.h"
#include "interpose/preload/preload.h"
#include "tests/preload/libraries.h"
#include "tests/preload/mocks/mocks.h"
#include "tests/preload/rows.h"
#include "tests/support/support.h"

#define LEGACY CU_GET_PROC_ADDRESS_LEGACY_STREAM
#define PER_THREAD CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM
#define THREADS 8

static _Thread_local char trail[512];
static void *driver, *runtime;
static type_GetProcAddress *resolver;
static type_GetProcAddress_v2 *resolver_v2;

void trail_add(const char *who, const char *symbol)
{
    size_t length = strlen(trail);
    snprintf(trail + length, sizeof trail - length, "%s %s;", who, symbol);
}

static void open_driver(void)
{
    driver = open_library(MOCKS "/libcuda.so.1", RTLD_LOCAL);
    resolver = dlsym(driver, "cuGetProcAddress");
    resolver_v2 = dlsym(driver, "cuGetProcAddress_v2");
}

static void open_mocks(void)
{
    runtime = open_library(MOCKS "/libconcordia.so.0", RTLD_LOCAL);
    open_driver();
}

static void assert_call(void *function, bool hooked, const char *who, const char *symbol)
{
    ck_assert_msg(function, "%s was not found", symbol);
    trail[0] = '\0';
    if (hooked)
        trail_add("hook", symbol);
    trail_add(who, symbol);
    char expected[sizeof trail];
    memcpy(expected, trail, sizeof trail);

    trail[0] = '\0';
    ck_assert_int_eq(call_any(function), MOCK_RESULT);
    ck_assert_str_eq(trail, expected);
}

static void *ask(const char *name, int version, cuuint64_t flags)
{
    void *function = NULL;
    ck_assert_int_eq(resolver_v2(name, &function, version, flags, NULL), CUDA_SUCCESS);
    return function;
}

static void assert_exports_found_in(void *handle)
{
    for (const struct row *row = rows + FIRST_HOOK; row < rows + ENTRY_COUNT; row++)
        assert_call(dlsym(handle, row->symbol), true, "export", row->symbol);
}

static void assert_imports_hooked(void)
{
    void *const *imports = dlsym(open_library(MOCKS "/libplugin.so", RTLD_LOCAL), "plugin_imports");
    for (enum entry entry = FIRST_HOOK; entry < ENTRY_COUNT; entry++)
        assert_call(imports[entry], true, "export", rows[entry].symbol);
    resolver_v2 = imports[ENTRY_GetProcAddress_v2];
    assert_call(ask("cuMemFree", 3020, LEGACY), true, "resolved", "cuMemFree_v2");
}

START_TEST(linking_reaches_a_driver_in_a_local_scope)
{
    assert_imports_hooked();
}
END_TEST

START_TEST(linking_reaches_a_driver_in_the_global_scope)
{
    open_library("libcuda.so.1", RTLD_GLOBAL);
    assert_imports_hooked();
}
END_TEST

START_TEST(dlsym_hooks_every_symbol_in_every_scope)
{
    assert_exports_found_in(driver);
    open_library("libcuda.so.1", RTLD_GLOBAL);
    assert_exports_found_in(RTLD_DEFAULT);
    assert_exports_found_in(RTLD_NEXT);
    assert_exports_found_in(open_library(NULL, RTLD_LOCAL));
}
END_TEST

START_TEST(a_plugin_finds_hooks_in_its_own_scope)
{
    __typeof__(plugin_dlsym) *look_up =
        dlsym(open_library(MOCKS "/libplugin.so", RTLD_LOCAL), "plugin_dlsym");
    void *found;
    look_up(RTLD_DEFAULT, "cuMemFree_v2", &found);
    assert_call(found, true, "export", "cuMemFree_v2");
    ck_assert_ptr_null(dlsym(RTLD_DEFAULT, "cuMemFree_v2"));
}
END_TEST

START_TEST(dlsym_leaves_other_symbols_alone)
{
    assert_call(dlsym(driver, "cuModuleUnload_v0"), false, "export", "cuModuleUnload_v0");
    assert_call(dlsym(driver, "cuGetErrorName"), false, "export", "cuGetErrorName");
}
END_TEST

START_TEST(both_resolvers_hook_every_row_and_forward_to_their_own_answer)
{
    for (const struct row *row = rows + FIRST_HOOK; row < rows + ENTRY_COUNT; row++) {
        cuuint64_t flags = row->per_thread ? PER_THREAD : CU_GET_PROC_ADDRESS_DEFAULT;
        void *exported = dlsym(driver, row->symbol), *function = NULL;
        ck_assert_int_eq(resolver(row->name, &function, row->version, flags), CUDA_SUCCESS);
        assert_call(function, true, "resolved", row->symbol);
        assert_call(exported, true, "export", row->symbol);
        ck_assert_ptr_eq(ask(row->name, row->version, flags), function);
        ck_assert_ptr_eq(ask(row->name, row->version + 1, flags), function);
    }
}
END_TEST

static const struct {
    const char *name;
    int version;
    unsigned flags;
    const char *symbol;
    bool hooked;
} questions[] = {
    {"cuCtxSynchronize", 12090, LEGACY, "cuCtxSynchronize", true},
    {"cuCtxSynchronize", 13020, LEGACY, "cuCtxSynchronize_v2", true},
    {"cuCtxSynchronize", MOCK_FUTURE, LEGACY, "future", false},
    {"cuModuleUnload", 1000, LEGACY, "cuModuleUnload_v0", false},
    {"cuModuleUnload", 12000, PER_THREAD, "cuModuleUnload_ptsz", false},
    {"cuMemFree", 12000, PER_THREAD, "cuMemFree_v2", true},
    {"cuGetErrorName", 6000, LEGACY, "cuGetErrorName", false},
    {"cuLaunchKernel", 13000, LEGACY, "cuLaunchKernel", true},
    {"cuLaunchKernel", 13000, PER_THREAD, "cuLaunchKernel_ptsz", true},
    {"cuLaunchKernel", 4000, PER_THREAD, "cuLaunchKernel", true},
    {"cuLaunchKernel", MOCK_FUTURE, PER_THREAD, "future", false},
};

START_TEST(the_driver_decides_which_abi_a_version_means)
{
    void *function = ask(questions[_i].name, questions[_i].version, questions[_i].flags);
    assert_call(function, questions[_i].hooked, "resolved", questions[_i].symbol);
}
END_TEST

START_TEST(a_resolver_that_asks_for_itself_stays_hooked)
{
    resolver_v2 = ask("cuGetProcAddress", 12000, LEGACY);
    resolver_v2 = ask("cuGetProcAddress", 13000, PER_THREAD);
    assert_call(ask("cuMemFree", 3020, LEGACY), true, "resolved", "cuMemFree_v2");

    void *function = NULL;
    resolver = ask("cuGetProcAddress", 11080, LEGACY);
    ck_assert_int_eq(resolver("cuNothing", &function, 11080, LEGACY), CUDA_ERROR_NOT_FOUND);
    ck_assert_int_eq(resolver("cuMemFree", &function, 11080, LEGACY), CUDA_SUCCESS);
    assert_call(function, true, "resolved", "cuMemFree_v2");
}
END_TEST

START_TEST(odd_questions_get_the_drivers_answer)
{
    ck_assert_ptr_null(ask("", 0, CU_GET_PROC_ADDRESS_DEFAULT));
    ck_assert_ptr_null(ask("cuMemFree_v2", 13000, LEGACY));
    ck_assert_ptr_null(ask("cuLibraryLoadData", 11080, LEGACY));

    void *function = trail;
    CUdriverProcAddressQueryResult status;
    ck_assert_int_eq(resolver_v2(NULL, &function, 13000, 0, &status), CUDA_ERROR_INVALID_VALUE);
    ck_assert_ptr_eq(function, trail);
    ck_assert_int_eq(resolver_v2("cuInit", NULL, 13000, 0, &status), CUDA_ERROR_INVALID_VALUE);
    ck_assert_int_eq(resolver_v2("cuNothing", &function, 13000, 0, &status), CUDA_SUCCESS);
    ck_assert_int_eq(status, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
    ck_assert_int_eq(resolver_v2("cuInit", &function, 13000, 0, &status), CUDA_SUCCESS);
    ck_assert_int_eq(status, CU_GET_PROC_ADDRESS_SUCCESS);
}
END_TEST

START_TEST(more_drivers_than_doors_still_work)
{
    for (int i = 0; i < SPARE_DOORS + 2; i++)
        assert_call(dlsym(open_copy_of(MOCKS "/libcuda.so.1"), "cuInit"), i < SPARE_DOORS, "export",
                    "cuInit");
}
END_TEST

static void *first_call(void *door)
{
    bool hooked = call_any(door) == MOCK_RESULT && strcmp(trail, "hook cuInit;export cuInit;") == 0;
    return hooked ? door : NULL;
}

START_TEST(threads_may_race_to_the_first_call)
{
    void *const *imports = dlsym(open_library(MOCKS "/libplugin.so", RTLD_LOCAL), "plugin_imports");
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, first_call, imports[ENTRY_Init]), 0);
    for (int i = 0; i < THREADS; i++) {
        void *hooked;
        pthread_join(threads[i], &hooked);
        ck_assert_ptr_nonnull(hooked);
    }
}
END_TEST

static void call_the_driver_and_fail_a_lookup(void)
{
    assert_call(dlsym(driver, "cuMemFree_v2"), false, "export", "cuMemFree_v2");
    ck_assert_ptr_null(dlsym(driver, "nothing"));
    errno = ENOENT;
}

START_TEST(attaching_may_be_reentered_and_leaves_no_error_behind)
{
    *(void **)dlsym(runtime, "mock_while_attaching") = call_the_driver_and_fail_a_lookup;
    void *const *imports = dlsym(open_library(MOCKS "/libplugin.so", RTLD_LOCAL), "plugin_imports");
    errno = EDOM;
    call_any(imports[ENTRY_Init]);
    int after = errno;
    ck_assert_int_eq(after, EDOM);
    ck_assert_ptr_null(dlerror());
    ck_assert_str_eq(trail, "export cuMemFree_v2;hook cuInit;export cuInit;");

    ck_assert_ptr_null(dlsym(driver, "nothing"));
    call_any(imports[ENTRY_MemFree_v2]);
    ck_assert_ptr_nonnull(dlerror());
}
END_TEST

START_TEST(lookups_do_not_load_the_runtime)
{
    open_driver();
    ck_assert_ptr_nonnull(dlsym(driver, "cuInit"));
    ck_assert_ptr_nonnull(ask("cuInit", 13000, LEGACY));
    ck_assert_ptr_nonnull(ask("cuGetExportTable", 13000, LEGACY));
    ck_assert_ptr_null(dlopen("libconcordia.so.0", RTLD_NOW | RTLD_NOLOAD));
}
END_TEST

START_TEST(the_first_call_loads_the_real_runtime)
{
    type_Init *init = dlsym(open_library(SOFTGPU, RTLD_LOCAL), "cuInit");
    ck_assert_ptr_null(dlopen("libconcordia.so.0", RTLD_NOW | RTLD_NOLOAD));
    setenv("CONCORDIA_STRICT", "1", 1);
    ck_assert_int_eq(init(0), CUDA_SUCCESS);
    ck_assert_ptr_nonnull(dlsym(open_library("libconcordia.so.0", RTLD_NOLOAD), "concordia_open"));
}
END_TEST

/* Only a weak reference, or a program that would not have started, gets here. */
START_TEST(an_export_without_a_driver_loads_nothing)
{
    ck_assert_int_eq(call_any(dlvsym(RTLD_DEFAULT, "cuInit", "CONCORDIA_DRIVER")),
                     CUDA_ERROR_NOT_FOUND);
    ck_assert_ptr_null(dlerror());
    ck_assert_ptr_null(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD));
    ck_assert_ptr_null(dlopen("libconcordia.so.0", RTLD_NOW | RTLD_NOLOAD));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("doors");
    TCase *tests = test_case(suite, "with the runtime");
    tcase_add_checked_fixture(tests, open_mocks, NULL);
    tcase_add_test(tests, linking_reaches_a_driver_in_a_local_scope);
    tcase_add_test(tests, linking_reaches_a_driver_in_the_global_scope);
    tcase_add_test(tests, dlsym_hooks_every_symbol_in_every_scope);
    tcase_add_test(tests, a_plugin_finds_hooks_in_its_own_scope);
    tcase_add_test(tests, dlsym_leaves_other_symbols_alone);
    tcase_add_test(tests, both_resolvers_hook_every_row_and_forward_to_their_own_answer);
    tcase_add_loop_test(tests, the_driver_decides_which_abi_a_version_means, 0,
                        COUNT_OF(questions));
    tcase_add_test(tests, a_resolver_that_asks_for_itself_stays_hooked);
    tcase_add_test(tests, odd_questions_get_the_drivers_answer);
    tcase_add_test(tests, more_drivers_than_doors_still_work);
    tcase_add_test(tests, threads_may_race_to_the_first_call);
    tcase_add_test(tests, attaching_may_be_reentered_and_leaves_no_error_behind);

    tests = test_case(suite, "without it");
    tcase_add_test(tests, lookups_do_not_load_the_runtime);
    tcase_add_test(tests, the_first_call_loads_the_real_runtime);
    tcase_add_test(tests, an_export_without_a_driver_loads_nothing);
    return suite;
}
