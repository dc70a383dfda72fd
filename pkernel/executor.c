#include "pkernel/executor.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/thread.h"
#include "base/util.h"
#include "pkernel/granule_hash.h"
#include "pkernel/plan.h"

static pthread_mutex_t executors_lock = PTHREAD_MUTEX_INITIALIZER;
static struct executor *executors;

int executor_enter(const struct executor *executor, struct context_visit *visit)
{
    return driver_enter(executor->context, visit);
}

static int describe_device(struct executor *executor)
{
    CUdevice device;
    int major = 0, minor = 0;
    CUresult result = cu.CtxGetDevice(&device);
    if (!result)
        result =
            cu.DeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    if (!result)
        result =
            cu.DeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
    if (!result)
        result = cu.DeviceGetAttribute(&executor->multiprocessors,
                                       CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
    executor->capability = major * 10 + minor;
    const char *blocking = getenv("CUDA_LAUNCH_BLOCKING");
    executor->launches_block = blocking && *blocking && strcmp(blocking, "0") != 0;
    const char *connections = getenv("CUDA_DEVICE_MAX_CONNECTIONS");
    executor->shares_queue = connections && strcmp(connections, "1") == 0;
    return driver_check(result, "query the device");
}

static int make_control(struct executor *executor)
{
    int status = pinned_allocate(executor, sizeof(struct control), &executor->control_memory);
    if (status)
        return status;
    struct control *control = executor->control_memory.host;
    control->state = executor_state(0, PHASE_GONE);
    for (uint32_t slot = 0; slot < HANDLER_FIRST_OPERATOR; slot++)
        control->operators[slot] = slot;
    executor->slot_count = HANDLER_FIRST_OPERATOR;
    executor->control = executor->spot.control = control;
    parking_join(&executor->spot);
    return gates_start(&executor->gates, &executor->spot,
                       executor->settings.watchdog_ms * NS_PER_MS);
}

static int make_device_memory(struct executor *executor)
{
    const void *key;
    int status = granule_hash_key(&key);
    if (!status)
        status = device_allocate(executor, GRANULE_MAX + sizeof(struct desk), &executor->hash_key);
    if (!status) {
        executor->desk = executor->hash_key + GRANULE_MAX;
        CUresult result =
            cu.MemcpyHtoDAsync(executor->hash_key, key, GRANULE_MAX, executor->stream);
        status = driver_check(result ? result : cu.StreamSynchronize(executor->stream),
                              "upload the hash key");
    }
    return status;
}

static int set_up(struct executor *executor)
{
    struct context_visit visit;
    int status = settings_read(&executor->settings);
    if (!status)
        status = executor_check_drain(NULL);
    if (!status)
        status = executor_enter(executor, &visit);
    if (status)
        return status;
    parking_begin();
    status = describe_device(executor);
    /* Non-blocking, or the program's legacy stream would wait for the resident kernel. */
    if (!status)
        status = driver_check(cu.StreamCreate(&executor->stream, CU_STREAM_NON_BLOCKING),
                              "create a stream");
    if (!status)
        status = make_control(executor);
    if (!status)
        status = make_device_memory(executor);
    parking_end();
    driver_leave(&visit);
    return status;
}

/* A kernel that will not leave keeps its code and memory. */
static void release_device(struct executor *executor)
{
    struct context_visit visit;
    if (executor_enter(executor, &visit))
        return;
    pthread_mutex_lock(&executor->lock);
    bool gone = !executor->control || executor_dismiss(executor, EXIT_SWAPPED) == CONCORDIA_OK;
    pthread_mutex_unlock(&executor->lock);
    if (gone && parking_may_drain()) {
        executor_unload(executor);
        device_release(executor, executor->hash_key);
        pinned_release(executor, &executor->control_memory);
        if (executor->stream)
            cu.StreamDestroy(executor->stream);
    }
    driver_leave(&visit);
}

static void destroy(struct executor *executor)
{
    executor_stop_keeper(executor);
    gates_stop(&executor->gates);
    parking_leave(&executor->spot);
    release_device(executor);
    for (int kernel = 0; kernel < KERNEL_COUNT; kernel++)
        for (struct generation *generation = executor->generations[kernel], *older; generation;
             generation = older) {
            older = generation->older;
            free(generation);
        }
    for (size_t i = 0; i < HANDLER_OPERATORS_MAX; i++) {
        free(executor->handlers.operators[i].name);
        free(executor->handlers.operators[i].text);
    }
    for (size_t slot = 0; slot < OPERATOR_SLOTS; slot++)
        free(executor->slot_names[slot]);
    free(executor);
}

static int find_or_create(CUcontext context, struct executor **found)
{
    for (*found = executors; *found; *found = (*found)->next)
        if ((*found)->context == context && (*found)->pid == process_id())
            return CONCORDIA_OK;

    struct executor *executor = calloc(1, sizeof *executor);
    if (!executor)
        return fail_memory();
    executor->context = context;
    executor->pid = process_id();
    chooser_start(&executor->chooser);
    pthread_mutex_init(&executor->lock, NULL);
    pthread_mutex_init(&executor->generation_lock, NULL);
    int status = set_up(executor);
    if (status) {
        destroy(executor);
        return status;
    }
    executor->next = executors;
    *found = executors = executor;
    return CONCORDIA_OK;
}

int executor_acquire(struct executor **executor)
{
    int status = driver_load();
    if (status)
        return status;
    CUcontext context = NULL;
    if (cu.CtxGetCurrent(&context) != CUDA_SUCCESS || !context)
        return fail(CONCORDIA_INVALID, "this thread has no current CUDA context");

    pthread_mutex_lock(&executors_lock);
    status = find_or_create(context, executor);
    if (!status)
        (*executor)->users++;
    pthread_mutex_unlock(&executors_lock);
    return status;
}

void executor_release(struct executor *executor)
{
    pthread_mutex_lock(&executors_lock);
    /* A stuck one is kept, so that its next user knows not to wait for it. */
    if (--executor->users == 0 && !executor_is_stuck(executor)) {
        struct executor **link = &executors;
        while (*link != executor)
            link = &(*link)->next;
        *link = executor->next;
        destroy(executor);
    }
    pthread_mutex_unlock(&executors_lock);
}
