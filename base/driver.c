#include "base/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#include "base/error.h"
#include "base/symbols.h"
#include "base/util.h"

struct driver cu;

static char failure[512];

static void load(void)
{
    static const struct {
        const char *name;
        void *slot;
        int version;
        bool required;
    } entries[] = {
#define X(name, version) {"cu" #name, &cu.name, version, true},
        DRIVER_ENTRY_POINTS(X)
#undef X
#define X(name, version) {"cu" #name, &cu.name, version, false},
            DRIVER_OPTIONAL_ENTRY_POINTS(X)
#undef X
    };

    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        snprintf(failure, sizeof failure, "cannot load the CUDA driver: %s", dlerror());
        return;
    }
    PFN_cuGetProcAddress_v12000 resolve = symbol_find(library, "cuGetProcAddress_v2");
    if (!resolve) {
        snprintf(failure, sizeof failure, "the CUDA driver is older than CUDA 12.0");
        return;
    }
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        void *function = NULL;
        resolve(entries[i].name, &function, entries[i].version, CU_GET_PROC_ADDRESS_LEGACY_STREAM,
                NULL);
        if (!function && entries[i].required) {
            snprintf(failure, sizeof failure, "the CUDA driver lacks %s", entries[i].name);
            return;
        }
        memcpy(entries[i].slot, &function, sizeof function);
    }
}

int driver_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return failure[0] ? fail(CONCORDIA_UNSUPPORTED, "%s", failure) : CONCORDIA_OK;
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
