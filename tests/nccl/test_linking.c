/* The ways in which a program comes by NCCL, or finds that it has none. */
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "tests/nccl/mocks/nccl.h"
#include "tests/nccl/ticks.h"
#include "tests/trace/harness.h"

#pragma weak ncclAllReduce
#pragma weak ncclCommInitRank

static void *load(const char *name, int flags)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/lib%s.so", MOCKS, name);
    void *library = dlopen(path, flags);
    ck_assert_msg(library, "%s", dlerror());
    return library;
}

static bool call(void *plugin, const char *name)
{
    bool (*function)(void) = dlsym(plugin, name);
    return function();
}

static void expect_started(uint64_t count)
{
    CU(cuCtxSynchronize());
    OK(concordia_close(open_store(STORE, 0)));
    ck_assert_uint_eq(activity_of(STORE).counters[COUNTER_NCCL_STARTED], count);
    ck_assert_uint_eq(activity_of(STORE).counters[COUNTER_NCCL_COMPLETED], count);
}

static void expect_no_nccl(void)
{
    ck_assert(!ncclAllReduce && !ncclCommInitRank);
    void *handles[] = {RTLD_DEFAULT, RTLD_NEXT, dlopen(NULL, RTLD_NOW)};
    for (size_t i = 0; i < COUNT_OF(handles); i++) {
        ck_assert_ptr_null(dlsym(handles[i], "ncclCommInitRank"));
        ck_assert_ptr_nonnull(strstr(dlerror(), "ncclCommInitRank"));
    }
}

START_TEST(no_probe_finds_an_nccl_that_is_absent_or_private)
{
    expect_no_nccl();
    gpu_start();
    expect_no_nccl();
    void *nccl = load("mock-nccl", RTLD_NOW | RTLD_LOCAL);
    expect_no_nccl();
    ck_assert_ptr_null(dlsym(nccl, "ncclWaitSignal"));
    ck_assert_ptr_nonnull(dlerror());
}
END_TEST

START_TEST(functions_from_dlsym_are_wrapped_though_taken_before_the_driver_starts)
{
    void *nccl = load("mock-nccl", RTLD_NOW | (_i ? RTLD_GLOBAL : RTLD_LOCAL));
    nccl_type_CommInitRank *join = dlsym(_i ? RTLD_DEFAULT : nccl, "ncclCommInitRank");
    nccl_type_Bcast *broadcast = dlsym(_i ? RTLD_NEXT : nccl, "ncclBcast");
    ck_assert_ptr_null(dlerror());
    ck_assert_ptr_eq(dlsym(nccl, "ncclBcast"), broadcast);
    gpu_start();
    ncclComm_t comm;
    ck_assert_int_eq(join(&comm, 1, (ncclUniqueId){"id"}, 0), NCCL_OK);
    ck_assert_int_eq(broadcast(NULL, 0, 0, 0, comm, gpu.stream), NCCL_OK);
    expect_started(1);
}
END_TEST

static const char *const plugins[] = {"plugin-lazy", "plugin-now", "plugin-no-plt"};

/* The places and rights of a library's pages. */
static char *mappings_of(const char *name)
{
    char *text = NULL, line[PATH_MAX + 128];
    size_t length;
    FILE *maps = fopen("/proc/self/maps", "r"), *out = open_memstream(&text, &length);
    while (fgets(line, sizeof line, maps))
        if (strstr(line, name))
            fprintf(out, "%.31s", line);
    fclose(maps);
    fclose(out);
    return text;
}

START_TEST(a_private_plug_in_is_wrapped_however_and_whenever_it_is_bound)
{
    const char *name = plugins[_i / 2];
    bool comes_late = _i % 2;
    if (comes_late)
        gpu_start();
    void *plugin = load(name, RTLD_LAZY | RTLD_LOCAL);
    char *before = mappings_of(name);
    if (!comes_late)
        gpu_start();
    ck_assert(call(plugin, "plugin_broadcast"));
    ck_assert(!call(plugin, "plugin_sees_more"));
    expect_started(1);
    ck_assert_uint_ne(activity_of(STORE).counters[COUNTER_NCCL_ID], 0);
    char *after = mappings_of(name);
    ck_assert_str_eq(before, after);
    free(before);
    free(after);

    ck_assert_int_eq(dlclose(plugin), 0);
    expect_said(NULL, 0);
}
END_TEST

START_TEST(a_plug_in_can_be_unloaded_with_a_communicator_that_the_watchdog_will_ask)
{
    take_over_the_clock();
    gpu_start();
    void *plugin = load("plugin-now", RTLD_NOW | RTLD_LOCAL);
    ck_assert(call(plugin, "plugin_broadcast"));
    ck_assert_int_eq(dlclose(plugin), 0);
    let_pass(2 * TICK_MS);
    char *left = mappings_of("plugin-now");
    ck_assert_str_eq(left, "");
    free(left);
    ck_assert(call(load("plugin-now", RTLD_NOW | RTLD_LOCAL), "plugin_broadcast"));
    expect_started(2);
    expect_said(NULL, 0);
}
END_TEST

START_TEST(an_import_outlives_the_handle_with_which_the_program_looked_for_nccl)
{
    gpu_start();
    void *plugin = load("plugin-unlinked", RTLD_LAZY);
    void *nccl = load("mock-nccl", RTLD_NOW | RTLD_LOCAL);
    Dl_info place;
    ck_assert(dladdr(dlsym(nccl, "ncclCommCount"), &place));
    ck_assert_int_eq(dlclose(nccl), 0);
    /* If it has gone, it must come back at another address. */
    (void)!mmap(place.dli_fbase, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE,
                -1, 0);
    load("mock-nccl", RTLD_NOW | RTLD_GLOBAL);
    ck_assert(call(plugin, "plugin_broadcast"));
    expect_started(1);
}
END_TEST

static atomic_bool is_constructing, has_broadcast;

/* A plug-in's constructor calls this, with the loader's lock. */
__attribute__((visibility("default"))) void while_constructing(void);
void while_constructing(void)
{
    is_constructing = true;
    while (!has_broadcast)
        clock_sleep(NS_PER_MS);
}

static void *load_constructor(void *unused)
{
    (void)unused;
    return dlopen(PLUGIN, RTLD_NOW);
}

START_TEST(a_first_communicator_does_not_wait_for_another_threads_constructor)
{
    gpu_start();
    bool (*broadcast)(void) = dlsym(load("plugin-now", RTLD_NOW), "plugin_broadcast");
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, load_constructor, NULL), 0);
    while (!is_constructing)
        clock_sleep(NS_PER_MS);
    ck_assert(broadcast());
    has_broadcast = true;
    void *plugin;
    ck_assert(pthread_join(thread, &plugin) == 0 && plugin);
    expect_started(1);
}
END_TEST

START_TEST(two_definitions_are_left_to_the_loader_and_named_once)
{
    gpu_start();
    load("second-nccl", RTLD_NOW | RTLD_LOCAL);
    for (size_t i = 0; i < COUNT_OF(plugins); i++)
        ck_assert(call(load(plugins[i], RTLD_LAZY), "plugin_broadcast"));
    expect_started(0);
    expect_said("not all calls to NCCL can be seen", 1);
}
END_TEST

START_TEST(a_forked_child_is_not_wrapped)
{
    gpu_start();
    concordia_store *store = open_store(STORE, 0);
    void *plugin = load("plugin-now", RTLD_NOW);
    ck_assert(call(plugin, "plugin_broadcast"));
    int child = fork();
    if (child == 0)
        _exit(!call(plugin, "plugin_broadcast") ||
              !call(load("plugin-lazy", RTLD_LAZY), "plugin_broadcast"));
    ck_assert_int_eq(reap(child), 0);
    ck_assert_uint_eq(counter(store, "nccl_communicators"), 1);
    OK(concordia_close(store));
}
END_TEST

static void *look_up(void *library)
{
    return dlsym(library, "plugin_broadcast");
}

static void *let_go(void *library)
{
    return dlclose(library) == 0 ? library : NULL;
}

struct walk {
    void *(*ask)(void *library);
    void *library;
    pthread_t neighbour;
};

static int ask_during_a_walk(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)object, (void)size;
    struct walk *walk = argument;
    ck_assert_int_eq(pthread_create(&walk->neighbour, NULL, walk->ask, walk->library), 0);
    clock_sleep(200 * NS_PER_MS); /* for it to get as far as it can */
    return walk->ask(walk->library) != NULL;
}

/* As Python's threadpoolctl does. */
START_TEST(a_thread_that_holds_the_loaders_list_can_use_the_loader_beside_another)
{
    gpu_start();
    struct walk walk = {.ask = _i ? let_go : look_up};
    for (int i = 0; i < 3; i++)
        walk.library = load("plugin-now", RTLD_NOW);
    ck_assert(dl_iterate_phdr(ask_during_a_walk, &walk));
    void *answer;
    pthread_join(walk.neighbour, &answer);
    ck_assert_ptr_nonnull(answer);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("finding NCCL");
    TCase *tests = test_case(suite, "linking");
    tcase_add_test(tests, no_probe_finds_an_nccl_that_is_absent_or_private);
    tcase_add_loop_test(
        tests, functions_from_dlsym_are_wrapped_though_taken_before_the_driver_starts, 0, 2);
    tcase_add_loop_test(tests, a_private_plug_in_is_wrapped_however_and_whenever_it_is_bound, 0,
                        2 * COUNT_OF(plugins));
    tcase_add_test(tests, a_plug_in_can_be_unloaded_with_a_communicator_that_the_watchdog_will_ask);
    tcase_add_test(tests, an_import_outlives_the_handle_with_which_the_program_looked_for_nccl);
    tcase_add_test(tests, a_first_communicator_does_not_wait_for_another_threads_constructor);
    tcase_add_test(tests, two_definitions_are_left_to_the_loader_and_named_once);
    tcase_add_test(tests, a_forked_child_is_not_wrapped);
    tcase_add_loop_test(
        tests, a_thread_that_holds_the_loaders_list_can_use_the_loader_beside_another, 0, 2);
    return suite;
}
