/* What each hook does around its call, with the driver and the executors played by this file. */
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/driver.h"
#include "base/error.h"
#include "base/util.h"
#include "pkernel/parking.h"
#include "tests/preload/rows.h"
#include "tests/support/support.h"

#define HANDLE(number) ((void *)(uintptr_t)(0x7f0000000000 + 0x200 * (uint64_t)(number)))
#define THREADS 4

/* The calls that may wait for every kernel, by the start of their names. */
static const char *const always_parked[] = {"cuCtx",
                                            "cuDevice",
                                            "cuGreenCtx",
                                            "cuStreamCreate",
                                            "cuCheckpoint",
                                            "cuMem",
                                            "cuArrayDestroy",
                                            "cuMipmappedArray",
                                            "cuIpc",
                                            "cuModuleLoad",
                                            "cuLibraryLoad",
                                            "cuModuleUnload",
                                            "cuLibraryUnload",
                                            "cuGraphAdd",
                                            "cuGraphInstantiate",
                                            "cuGraphUpload",
                                            "cuGraphDestroy",
                                            "cuGraphExecDestroy",
                                            "cuFuncSet",
                                            "cuKernelSet",
                                            "cuLaunchCooperative",
                                            "cuMulticast",
                                            "cuDestroyExternalMemory"};
static const char *const never_parked[] = {"cuInit",
                                           "cuDevicePrimaryCtxRetain",
                                           "cuCtxFromGreenCtx",
                                           "cuCtxAttach",
                                           "cuStreamDestroy",
                                           "cuStreamSynchronize",
                                           "cuStreamQuery",
                                           "cuStreamAddCallback",
                                           "cuStreamBeginCapture",
                                           "cuStreamEndCapture",
                                           "cuEvent",
                                           "cuLaunchHostFunc",
                                           "cuLink",
                                           "cuMemGetInfo",
                                           "cuMemAddress",
                                           "cuTexObjectCreate",
                                           "cuModuleGetTexRef",
                                           "cuGraphNodeSetEnabled",
                                           "cuGraphKernelNodeSetAttribute"};
/* Of the calls on memory and graphs, those that are not known to wait, by a part of the name. */
static const char *const memory_never_parked[] = {
    "Async",     "cuMemcpy",    "Value",           "MemOp",        "cuMemCreate",
    "cuMemMap",  "cuMemRetain", "cuMemRelease",    "ArrayCreate",  "Array3DCreate",
    "Import",    "Export",      "GetMapped",       "cuIpcGet",     "cuMemGetHandle",
    "cuPointer", "cuFlush",     "MulticastCreate", "MulticastAdd", "cuGraphExecUpdate",
    "SetParams"};
static const char *const loaders[] = {"cuModuleLoad", "cuLibraryLoad"};

static _Thread_local int parks_held;
static _Thread_local bool was_parked;
static int driver_status;
static bool announced, forbidden;
static CUcontext context = HANDLE(1);
static CUresult outcome;
static interpose_router *route;

static bool is_never_stranger(const char *symbol)
{
    return !symbol;
}

static struct interpose_preload preload = {.is_stranger = is_never_stranger};

/* The linker sends the runtime's calls of `name` here. */
#define STAND_IN(type, name)                         \
    type fake_##name(void) __asm__("__wrap_" #name); \
    type fake_##name(void)

STAND_IN(void, parking_begin)
{
    parks_held++;
}

STAND_IN(void, parking_end)
{
    parks_held--;
}

STAND_IN(void, parking_announce)
{
    announced = true;
}

STAND_IN(void, parking_forbid_residence)
{
    forbidden = true;
}

static CUresult get_context(CUcontext *current)
{
    *current = context;
    return CUDA_SUCCESS;
}

static CUresult refuse(void)
{
    return CUDA_ERROR_NOT_SUPPORTED;
}

STAND_IN(int, driver_load)
{
    if (driver_status != CONCORDIA_OK)
        return driver_status;
    void *refusal = refuse;
    for (size_t offset = 0; offset < sizeof cu; offset += sizeof refusal)
        memcpy((char *)&cu + offset, &refusal, sizeof refusal);
    cu.CtxGetCurrent = get_context;
    return CONCORDIA_OK;
}

static CUresult target(void)
{
    was_parked = parks_held > 0;
    return outcome;
}

static void attach(void)
{
    setenv("CONCORDIA_AUTO", "0", 1);
    route = concordia_interpose_attach(interpose_contract, &preload);
    ck_assert(route);
}

/* Makes a call, as a door would, and tells whether the executors were parked during it. */
#define PARKS(id, ...) (((type_##id *)route(ENTRY_##id, target))(__VA_ARGS__), was_parked)

static bool row_parks(enum entry entry)
{
    /* A pointer would be taken for the length of a list. */
    bool takes_list = strstr(rows[entry].name, "Batch") && !strstr(rows[entry].name, "Graph");
    if (takes_list || strstr(rows[entry].name, "SetAccess"))
        ck_assert_int_eq(call_with(route(entry, target), NULL), outcome);
    else
        ck_assert_int_eq(call_any(route(entry, target)), outcome);
    ck_assert_int_eq(parks_held, 0);
    return was_parked;
}

static bool launch_parks(CUfunction function)
{
    return PARKS(LaunchKernel, function, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
}

static bool starts_with_any(const char *name, const char *const *starts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strncmp(name, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

static bool is_unparked_memory_call(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(memory_never_parked); i++)
        if (strstr(name, memory_never_parked[i]))
            return strcmp(name, "cuMemcpyDtoD") != 0 && strcmp(name, "cuLaunchGridAsync") != 0;
    return false;
}

START_TEST(each_row_parks_always_or_at_first_or_never)
{
    const char *name = rows[_i].name;
    bool never = starts_with_any(name, never_parked, COUNT_OF(never_parked)) ||
                 is_unparked_memory_call(name);
    bool always = !never && starts_with_any(name, always_parked, COUNT_OF(always_parked));

    outcome = CUDA_ERROR_OUT_OF_MEMORY;
    ck_assert_msg(row_parks(_i) == !never, "%s, failing", name);
    outcome = CUDA_SUCCESS;
    ck_assert_msg(row_parks(_i) == !never, "%s, at first", name);
    ck_assert_msg(row_parks(_i) == always, "%s, again", name);
    ck_assert_int_eq(parking_module_loads(),
                     starts_with_any(name, loaders, COUNT_OF(loaders)) ? 2 : 0);
    ck_assert_int_eq(forbidden, strstr(name, "Cooperative") != NULL);
}
END_TEST

/* The compiler checks the types, but cannot tell grid_x from grid_y. */
START_TEST(each_row_forwards_its_parameters_in_order)
{
    for (const struct row *row = rows; row < rows + ENTRY_COUNT; row++) {
        char names[256] = "(";
        for (const char *end = row->parameters; (end = strpbrk(end + 1, ",)"));) {
            const char *start = end;
            while (!strchr(" *(", start[-1]))
                start--;
            size_t length = strlen(names);
            snprintf(names + length, sizeof names - length, "%.*s%s", (int)(end - start), start,
                     *end == ',' ? ", " : ")");
        }
        ck_assert_str_eq(row->arguments, strcmp(names, "(void)") == 0 ? "()" : names);
    }
}
END_TEST

START_TEST(a_launch_parks_once_for_each_function_and_context)
{
    ck_assert(launch_parks(HANDLE(10)));
    ck_assert(launch_parks(HANDLE(11)));
    ck_assert(!launch_parks(HANDLE(10)));
    ck_assert(!PARKS(LaunchKernelEx_ptsz, &(CUlaunchConfig){0}, HANDLE(11), NULL, NULL));
    context = HANDLE(2);
    ck_assert(launch_parks(HANDLE(10)));
    context = HANDLE(1);
    ck_assert(!launch_parks(HANDLE(10)));
}
END_TEST

START_TEST(a_query_does_not_stand_in_for_the_first_launch)
{
    int value;
    ck_assert(PARKS(FuncGetAttribute, &value, CU_FUNC_ATTRIBUTE_NUM_REGS, HANDLE(10)));
    ck_assert(launch_parks(HANDLE(10)));
}
END_TEST

START_TEST(a_lookup_parks_once_for_each_name)
{
    CUfunction function;
    char name[] = "first";
    ck_assert(PARKS(ModuleGetFunction, &function, HANDLE(5), name));
    ck_assert(!PARKS(ModuleGetFunction, &function, HANDLE(5), "first"));
    name[0] = 'w';
    ck_assert(PARKS(ModuleGetFunction, &function, HANDLE(5), name));
    ck_assert(PARKS(ModuleGetFunction, &function, HANDLE(6), name));
    ck_assert(PARKS(ModuleGetFunction, &function, HANDLE(6), NULL));
}
END_TEST

START_TEST(a_launch_parks_again_after_a_new_setting)
{
    const CUfunction_attribute shared = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    for (int bytes = 1024; bytes <= 2048; bytes += 1024) {
        ck_assert(PARKS(FuncSetAttribute, HANDLE(10), shared, bytes));
        ck_assert(launch_parks(HANDLE(10)));
        ck_assert(PARKS(FuncSetAttribute, HANDLE(10), shared, bytes));
        ck_assert(!launch_parks(HANDLE(10)));
    }
}
END_TEST

static const enum entry forgetters[] = {ENTRY_ModuleUnload,
                                        ENTRY_LibraryUnload,
                                        ENTRY_CtxDestroy_v2,
                                        ENTRY_CtxSetLimit,
                                        ENTRY_DevicePrimaryCtxReset_v2,
                                        ENTRY_DevicePrimaryCtxRelease_v2};

START_TEST(a_handle_that_may_be_reused_is_forgotten)
{
    /* More rounds than a key has bits to count. */
    for (int round = 0; round < 600; round++) {
        ck_assert(launch_parks(HANDLE(10)));
        ck_assert(PARKS(GraphLaunch, HANDLE(20), NULL));
        ck_assert(!launch_parks(HANDLE(10)));
        row_parks(forgetters[_i]);
    }
}
END_TEST

START_TEST(destroying_a_graph_forgets_that_graph_alone)
{
    ck_assert(launch_parks(HANDLE(10)));
    ck_assert(PARKS(GraphLaunch, HANDLE(20), NULL));
    ck_assert(PARKS(GraphLaunch, HANDLE(21), NULL));
    context = NULL;
    ck_assert(PARKS(GraphExecDestroy, HANDLE(20)));
    context = HANDLE(1);
    ck_assert(PARKS(GraphLaunch, HANDLE(20), NULL));
    ck_assert(!PARKS(GraphLaunch_ptsz, HANDLE(21), NULL));
    ck_assert(!launch_parks(HANDLE(10)));
}
END_TEST

START_TEST(a_cooperative_attribute_ends_residence)
{
    CUlaunchAttribute attributes[] = {{.id = CU_LAUNCH_ATTRIBUTE_PRIORITY, .value.priority = 1},
                                      {.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE}};
    CUlaunchConfig config = {.attrs = attributes, .numAttrs = 2};
    for (int cooperative = 0; cooperative <= 1; cooperative++) {
        launch_parks(HANDLE(10));
        attributes[1].value.cooperative = cooperative;
        bool parked = _i ? PARKS(LaunchKernelEx, &config, HANDLE(10), NULL, NULL)
                         : PARKS(GraphKernelNodeSetAttribute, HANDLE(30), attributes[1].id,
                                 &attributes[1].value);
        ck_assert_int_eq(parked, cooperative);
        ck_assert_int_eq(forbidden, cooperative);
    }
}
END_TEST

START_TEST(null_arguments_are_left_for_the_driver_to_refuse)
{
    outcome = CUDA_ERROR_INVALID_VALUE;
    ck_assert(PARKS(LaunchKernelEx, NULL, NULL, NULL, NULL));
    ck_assert(PARKS(LaunchKernelEx, &(CUlaunchConfig){.numAttrs = 3}, NULL, NULL, NULL));
    ck_assert(!PARKS(GraphKernelNodeSetAttribute, NULL, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, NULL));
}
END_TEST

static unsigned count_parked_launches(unsigned first, unsigned count)
{
    unsigned parked = 0;
    for (unsigned i = 0; i < count; i++)
        parked += launch_parks(HANDLE(first + i));
    return parked;
}

START_TEST(a_crowd_of_functions_never_hides_a_first_launch)
{
    ck_assert_uint_eq(count_parked_launches(0, 200000), 200000);
    row_parks(ENTRY_ModuleUnload);
    ck_assert_uint_eq(count_parked_launches(0, 3000), 3000);
    ck_assert_uint_eq(count_parked_launches(0, 3000), 0);
}
END_TEST

static void *launch_twice(void *first)
{
    unsigned at_first = count_parked_launches((uintptr_t)first, 500);
    return (void *)(uintptr_t)(at_first == 500 &&
                               count_parked_launches((uintptr_t)first, 500) == 0);
}

START_TEST(threads_share_what_has_been_launched)
{
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, launch_twice, (void *)(i * 500)), 0);
    for (int i = 0; i < THREADS; i++) {
        void *right;
        pthread_join(threads[i], &right);
        ck_assert(right);
    }
    ck_assert_uint_eq(count_parked_launches(0, THREADS * 500), 0);
}
END_TEST

static CUresult load_through_another_interposer(CUmodule *module, const void *image)
{
    return ((type_ModuleLoadData *)route(ENTRY_ModuleLoadData, target))(module, image);
}

START_TEST(a_call_within_a_call_is_hooked_once)
{
    CUmodule module = NULL;
    type_ModuleLoadData *hook = route(ENTRY_ModuleLoadData, load_through_another_interposer);
    ck_assert_int_eq(hook(&module, ""), CUDA_SUCCESS);
    ck_assert(was_parked);
    ck_assert_int_eq(parking_module_loads(), 1);
    ck_assert(row_parks(ENTRY_CtxSynchronize));
}
END_TEST

START_TEST(a_forked_child_keeps_out_of_the_runtime)
{
    pid_t child = fork();
    if (child == 0)
        _exit(route(ENTRY_MemFree_v2, target) == target ? 0 : 1);
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
    ck_assert(row_parks(ENTRY_MemFree_v2));
}
END_TEST

START_TEST(another_build_is_refused)
{
    char contract[sizeof interpose_contract + 16];
    snprintf(contract, sizeof contract, "%s MemFree_v3", interpose_contract);
    ck_assert(!concordia_interpose_attach(contract, &preload));
    ck_assert(!concordia_interpose_attach(CONCORDIA_VERSION, &preload));
    ck_assert(!concordia_interpose_attach(NULL, &preload));
    ck_assert(!announced);
    attach();
    ck_assert(announced);
}
END_TEST

START_TEST(a_driver_that_the_runtime_cannot_use_is_left_alone)
{
    driver_status = CONCORDIA_UNSUPPORTED;
    attach();
    ck_assert(!announced);
    ck_assert(!launch_parks(HANDLE(10)));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("plans");
    TCase *tests = test_case(suite, "hooks");
    tcase_add_checked_fixture(tests, attach, NULL);
    tcase_add_loop_test(tests, each_row_parks_always_or_at_first_or_never, FIRST_HOOK, ENTRY_COUNT);
    tcase_add_test(tests, each_row_forwards_its_parameters_in_order);
    tcase_add_test(tests, a_launch_parks_once_for_each_function_and_context);
    tcase_add_test(tests, a_query_does_not_stand_in_for_the_first_launch);
    tcase_add_test(tests, a_lookup_parks_once_for_each_name);
    tcase_add_test(tests, a_launch_parks_again_after_a_new_setting);
    tcase_add_loop_test(tests, a_handle_that_may_be_reused_is_forgotten, 0, COUNT_OF(forgetters));
    tcase_add_test(tests, destroying_a_graph_forgets_that_graph_alone);
    tcase_add_loop_test(tests, a_cooperative_attribute_ends_residence, 0, 2);
    tcase_add_test(tests, null_arguments_are_left_for_the_driver_to_refuse);
    tcase_add_test(tests, a_crowd_of_functions_never_hides_a_first_launch);
    tcase_add_test(tests, threads_share_what_has_been_launched);
    tcase_add_test(tests, a_call_within_a_call_is_hooked_once);
    tcase_add_test(tests, a_forked_child_keeps_out_of_the_runtime);

    tests = test_case(suite, "attaching");
    tcase_add_test(tests, another_build_is_refused);
    tcase_add_test(tests, a_driver_that_the_runtime_cannot_use_is_left_alone);
    return suite;
}
