#include "compile.h"

#include <dlfcn.h>
#include <nvrtc.h>
#include <stdlib.h>
#include <string.h>

#include "allocation.h"
#include "arithmetic.h"
#include "messages.h"

static void *library;

static void *find(const char *name)
{
    void *function = dlsym(library, name);
    if (!function)
        die("the library opened as NVRTC lacks %s", name);
    return function;
}

static void check(nvrtcResult result, const char *name)
{
    if (result != NVRTC_SUCCESS)
        die("%s failed with error %d", name, result);
}

#define FUNCTION(name) ((__typeof__(name) *)find(#name))
#define CALL(name, ...) check(FUNCTION(name)(__VA_ARGS__), #name)

static void try_path(char *path)
{
    if (!library)
        library = dlopen(path, RTLD_NOW);
    free(path);
}

static void open_library(int driver_version)
{
    const char *chosen = getenv("CONCORDIA_NVRTC");
    if (chosen && *chosen) {
        if (!(library = dlopen(chosen, RTLD_NOW)))
            die("cannot load CONCORDIA_NVRTC: %s", dlerror());
        return;
    }
    /* A driver cannot load what a later major release builds. */
    const char *roots[] = {getenv("CUDA_HOME"), CUDA_ROOT, "/usr/local/cuda"};
    for (int major = driver_version >= 13000 ? 13 : 12; major >= 12; major--) {
        try_path(format_text("libnvrtc.so.%d", major));
        for (size_t i = 0; i < COUNT_OF(roots); i++) {
            if (!roots[i])
                continue;
            try_path(format_text("%s/lib64/libnvrtc.so.%d", roots[i], major));
            try_path(format_text("%s/lib/libnvrtc.so.%d", roots[i], major));
        }
    }
    if (!library)
        die("cannot find an NVRTC that suits this driver; set CONCORDIA_NVRTC to its path");
}

/* NVRTC asks for its built-ins by bare name, and the loader may not know the folder they share. */
static void open_builtins(int major, int minor)
{
    Dl_info info;
    const char *slash = dladdr(find("nvrtcVersion"), &info) ? strrchr(info.dli_fname, '/') : NULL;
    if (!slash)
        return;
    char *path = format_text("%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - info.dli_fname),
                             info.dli_fname, major, minor);
    dlopen(path, RTLD_NOW);
    free(path);
}

/* The device's own architecture, or else PTX for the newest earlier one that NVRTC knows. */
static char *architecture_option(int wanted)
{
    int count, best = 0;
    CALL(nvrtcGetNumSupportedArchs, &count);
    int *known = allocate(count, sizeof *known);
    CALL(nvrtcGetSupportedArchs, known);
    for (int i = 0; i < count; i++)
        if (known[i] <= wanted && known[i] > best)
            best = known[i];
    free(known);
    if (!best)
        die("this NVRTC is too new for an sm_%d device; set CONCORDIA_NVRTC to an older one",
            wanted);
    return format_text("-arch=%s_%d", best == wanted ? "sm" : "compute", best);
}

static _Noreturn void die_with_log(nvrtcProgram program)
{
    size_t size;
    CALL(nvrtcGetProgramLogSize, program, &size);
    char *log = allocate(size + 1, 1);
    CALL(nvrtcGetProgramLog, program, log);
    die("NVRTC cannot compile the kernels:\n%s", log);
}

struct images compile(const char *source, int architecture, int driver_version)
{
    int major, minor;
    open_library(driver_version);
    CALL(nvrtcVersion, &major, &minor);
    open_builtins(major, minor);

    /* From 12.9 on, NVRTC loads the driver for a cache of its own unless it is told not to. */
    char *target = architecture_option(architecture);
    const char *options[] = {target, "-std=c++17", "--no-cache"};
    int option_count = major * 100 + minor >= 1209 ? 3 : 2;
    nvrtcProgram program;
    CALL(nvrtcCreateProgram, &program, source, "kernels.cu", 0, NULL, NULL);
    if (FUNCTION(nvrtcCompileProgram)(program, option_count, options) != NVRTC_SUCCESS)
        die_with_log(program);
    free(target);

    struct images images = {0};
    CALL(nvrtcGetPTXSize, program, &images.ptx_size);
    images.ptx = allocate(images.ptx_size, 1);
    CALL(nvrtcGetPTX, program, images.ptx);
    CALL(nvrtcGetCUBINSize, program, &images.cubin_size);
    if (images.cubin_size) {
        images.cubin = allocate(images.cubin_size, 1);
        CALL(nvrtcGetCUBIN, program, images.cubin);
    }
    CALL(nvrtcDestroyProgram, &program);
    return images;
}
