/* What happens around every call, the driver's start, and the lookup of entry points. */
#include "tools/softgpu/driver/entry.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "base/thread.h"
#include "tools/softgpu/driver/capture.h"
#include "tools/softgpu/driver/context.h"
#include "tools/softgpu/machine/pages.h"
#include "tools/softgpu/machine/settings.h"

extern const struct entry_point *const __start_entry_points[], *const __stop_entry_points[];

static pthread_mutex_t context_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int started_in; /* a process id: as with a GPU, a forked child has no driver */
static CUresult start_result;
static _Thread_local bool per_thread, locked;

CUresult entry_begin(enum needs needs)
{
    if (!(needs & INITIALIZED))
        return CUDA_SUCCESS;
    if (started_in != process_id())
        return CUDA_ERROR_NOT_INITIALIZED;
    if (queues_are_calling())
        return CUDA_ERROR_NOT_PERMITTED;

    pthread_mutex_lock(&context_lock);
    locked = true;
    per_thread = needs & PER_THREAD;
    if ((needs & CONTEXT) == CONTEXT && !context_current())
        return CUDA_ERROR_INVALID_CONTEXT;
    if (needs & NO_CAPTURE && !device_error() && capture_forbids_unsafe_call())
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (needs & IDLE)
        queues_drain();
    return (needs & HEALTHY) == HEALTHY ? device_error() : CUDA_SUCCESS;
}

CUresult entry_end(CUresult result)
{
    if (!locked)
        return result;
    /* Whoever learns of a sticky error may unmap what kernels use, so they must have ended. */
    if (result && result == device_error())
        queues_drain();
    locked = false;
    pthread_mutex_unlock(&context_lock);
    return result;
}

bool entry_is_per_thread(void)
{
    return per_thread;
}

CUresult wait_for_device(void)
{
    queues_drain();
    return device_error();
}

CUresult wait_unlocked(struct operation *operation)
{
    if (!operation_finished(operation)) {
        operation_hold(operation);
        pthread_mutex_unlock(&context_lock);
        operation_wait(operation);
        operation_release(operation);
        pthread_mutex_lock(&context_lock);
    }
    return device_error();
}

CUresult lacks(const char *what)
{
    complain("softgpu lacks %s", what);
    return CUDA_ERROR_NOT_SUPPORTED;
}

static void start(void)
{
    int status = machine_settings_read();

    if (status == CONCORDIA_OK)
        status = pages_init();
    if (status) {
        complain("%s", error_message());
        start_result =
            status == CONCORDIA_INVALID ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_OUT_OF_MEMORY;
        return;
    }
    queues_init();
    started_in = process_id();
}

ENTRY(NOTHING, cuInit, , 2000, (unsigned flags), (flags))
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (flags)
        return CUDA_ERROR_INVALID_VALUE;
    pthread_once(&once, start);
    return start_result || started_in == process_id() ? start_result : CUDA_ERROR_NOT_INITIALIZED;
}

ENTRY(NOTHING, cuDriverGetVersion, , 2020, (int *version), (version))
{
    return GIVE(version, DRIVER_VERSION);
}

/* NVIDIA's own libraries ask for private tables here. NVRTC needs the symbol, but no table. */
ENTRY(NOTHING, cuGetExportTable, , 3000, (const void **table, const CUuuid *id), (table, id))
{
    if (!table || !id)
        return CUDA_ERROR_INVALID_VALUE;
    *table = NULL;
    return CUDA_ERROR_NOT_SUPPORTED;
}

/* The newest variant that is no newer than `version`, per-thread if that is wanted and exists. */
static const struct entry_point *resolve(const char *name, int version, bool wants_per_thread,
                                         bool *known)
{
    const struct entry_point *best = NULL;

    for (const struct entry_point *const *at = __start_entry_points; at < __stop_entry_points;
         at++) {
        const struct entry_point *entry = *at;
        if (strcmp(entry->name, name) != 0)
            continue;
        *known = true;
        if (entry->version > version || (entry->per_thread && !wants_per_thread))
            continue;
        if (!best || entry->version + entry->per_thread > best->version + best->per_thread)
            best = entry;
    }
    return best;
}

ENTRY(NOTHING, cuGetProcAddress, _v2, 12000,
      (const char *name, void **function, int version, cuuint64_t flags,
       CUdriverProcAddressQueryResult *status),
      (name, function, version, flags, status))
{
    bool known = false;

    if (!name || !function || version > DRIVER_VERSION ||
        flags > CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM)
        return CUDA_ERROR_INVALID_VALUE;

    const struct entry_point *entry =
        resolve(name, version, flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, &known);
    *function = entry ? entry->function : NULL;
    if (!known && *name)
        lacks(name);
    if (status)
        *status = entry   ? CU_GET_PROC_ADDRESS_SUCCESS
                  : known ? CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT
                          : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}

ENTRY(NOTHING, cuGetProcAddress, , 11030,
      (const char *name, void **function, int version, cuuint64_t flags),
      (name, function, version, flags))
{
    CUresult result = do_cuGetProcAddress_v2(name, function, version, flags, NULL);

    return result || *function ? result : CUDA_ERROR_NOT_FOUND;
}
