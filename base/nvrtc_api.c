#include "base/nvrtc_api.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>

#include "base/build_config.h"
#include "base/driver.h"
#include "base/error.h"
#include "base/settings.h"
#include "base/symbols.h"
#include "base/util.h"

struct nvrtc_api nvrtc;

static void *open_major(int major)
{
    const char *roots[] = {secure_getenv("CUDA_HOME"), secure_getenv("CUDA_PATH"), BUILD_CUDA_ROOT,
                           "/usr/local/cuda", "/opt/cuda"};
    char path[PATH_MAX];
    snprintf(path, sizeof path, "libnvrtc.so.%d", major);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    for (size_t i = 0; i < 2 * COUNT_OF(roots) && !library; i++) {
        if (!roots[i / 2])
            continue;
        snprintf(path, sizeof path, "%s/%s/libnvrtc.so.%d", roots[i / 2], i % 2 ? "lib" : "lib64",
                 major);
        library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    }
    return library;
}

static int open_library(void **library)
{
    struct settings settings;
    int status = settings_read(&settings);
    if (status)
        return status;
    if (settings.nvrtc) {
        *library = dlopen(settings.nvrtc, RTLD_NOW | RTLD_LOCAL);
        return *library ? CONCORDIA_OK
                        : fail(CONCORDIA_UNSUPPORTED, "cannot load CONCORDIA_NVRTC: %s", dlerror());
    }

    /* A CUDA 12 driver cannot load what NVRTC 13 builds. */
    int driver_version = 13000;
    if (driver_load() == CONCORDIA_OK)
        cu.DriverGetVersion(&driver_version);
    *library = driver_version >= 13000 ? open_major(13) : NULL;
    if (!*library)
        *library = open_major(12);
    if (!*library)
        return fail(CONCORDIA_UNSUPPORTED,
                    "cannot find NVRTC (libnvrtc.so.12%s); set CONCORDIA_NVRTC to its path",
                    driver_version >= 13000 ? " or .13" : "");
    return CONCORDIA_OK;
}

/* NVRTC opens its built-ins by bare name, which fails when its folder is off the loader's path. */
static void load_builtins(void)
{
    const char *slash = strrchr(nvrtc.path, '/');
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*slibnvrtc-builtins.so.%d.%d",
             slash ? (int)(slash + 1 - nvrtc.path) : 0, nvrtc.path, nvrtc.major, nvrtc.minor);
    dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static int load(void)
{
    void *library;
    int status = open_library(&library);
    if (status)
        return status;
    bool complete = true;
#define X(name) complete &= (nvrtc.name = symbol_find(library, "nvrtc" #name)) != NULL;
    NVRTC_ENTRY_POINTS(X)
#undef X
    Dl_info place;
    if (!complete || !dladdr(nvrtc.Version, &place) ||
        nvrtc.Version(&nvrtc.major, &nvrtc.minor) != NVRTC_SUCCESS || nvrtc.major < 12)
        return fail(CONCORDIA_UNSUPPORTED, "CONCORDIA_NVRTC does not name NVRTC 12 or later");
    nvrtc.path = place.dli_fname;
    load_builtins();
    return CONCORDIA_OK;
}

int nvrtc_load(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    int status = nvrtc.path ? CONCORDIA_OK : load();
    pthread_mutex_unlock(&lock);
    return status;
}
