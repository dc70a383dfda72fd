#include "base/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"
#include "base/symbols.h"
#include "base/util.h"

struct driver cu;

static atomic_bool is_loaded;

static int resolve_all(struct driver *found)
{
    const struct {
        const char *name;
        void *slot;
        int version;
        bool required;
    } entries[] = {
#define X(name, version) {"cu" #name, &found->name, version, true},
        DRIVER_ENTRY_POINTS(X)
#undef X
#define X(name, version) {"cu" #name, &found->name, version, false},
            DRIVER_OPTIONAL_ENTRY_POINTS(X)
#undef X
    };

    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return fail(CONCORDIA_UNSUPPORTED, "cannot load the CUDA driver: %s", dlerror());
    PFN_cuGetProcAddress_v12000 resolve = symbol_find(library, "cuGetProcAddress_v2");
    if (!resolve)
        return fail(CONCORDIA_UNSUPPORTED, "the CUDA driver is older than CUDA 12.0");
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        void *function = NULL;
        resolve(entries[i].name, &function, entries[i].version, CU_GET_PROC_ADDRESS_LEGACY_STREAM,
                NULL);
        if (!function && entries[i].required)
            return fail(CONCORDIA_UNSUPPORTED, "the CUDA driver lacks %s", entries[i].name);
        memcpy(entries[i].slot, &function, sizeof function);
    }
    return CONCORDIA_OK;
}

/* Threads that race all look, with no lock: one may be a constructor's, which has the loader's. */
int driver_load(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct driver found;
    if (is_loaded)
        return CONCORDIA_OK;
    int status = resolve_all(&found);
    if (status)
        return status;
    pthread_mutex_lock(&lock);
    if (!is_loaded)
        cu = found;
    is_loaded = true;
    pthread_mutex_unlock(&lock);
    return CONCORDIA_OK;
}

int driver_check(CUresult result, const char *action)
{
    if (result == CUDA_SUCCESS)
        return CONCORDIA_OK;
    const char *name = NULL;
    cu.GetErrorName(result, &name);
    return fail(CONCORDIA_DEVICE, "cannot %s: %s (%d)", action, name ? name : "CUDA error",
                (int)result);
}

int driver_enter(CUcontext context, struct context_visit *visit)
{
    CUcontext current = NULL;
    cu.CtxGetCurrent(&current);
    *visit = (struct context_visit){context && current != context, CU_STREAM_CAPTURE_MODE_RELAXED};
    if (visit->pushed) {
        int status = driver_check(cu.CtxPushCurrent(context), "enter the CUDA context");
        if (status)
            return status;
    }
    cu.ThreadExchangeStreamCaptureMode(&visit->capture_mode);
    return CONCORDIA_OK;
}

void driver_leave(struct context_visit *visit)
{
    CUcontext left;
    cu.ThreadExchangeStreamCaptureMode(&visit->capture_mode);
    if (visit->pushed)
        cu.CtxPopCurrent(&left);
}
