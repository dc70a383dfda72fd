/* Whether cuGetProcAddress returns the driver's exported symbols, or other entry points. */
#include <dlfcn.h>
#include <stdio.h>

#include "base/util.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"
#include "tools/gpu-kit/probes/probes.h"

#define LEGACY CU_GET_PROC_ADDRESS_LEGACY_STREAM
#define PER_THREAD CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM

static const struct lookup {
    const char *name;
    int version, flags;
    const char *symbol;
} lookups[] = {
    {"cuGetProcAddress", 11030, LEGACY, "cuGetProcAddress"},
    {"cuGetProcAddress", 12000, LEGACY, "cuGetProcAddress_v2"},
    {"cuCtxSynchronize", 2000, LEGACY, "cuCtxSynchronize"},
    {"cuCtxSynchronize", 13000, LEGACY, "cuCtxSynchronize_v2"},
    {"cuMemAlloc", 3020, LEGACY, "cuMemAlloc_v2"},
    {"cuMemFree", 3020, LEGACY, "cuMemFree_v2"},
    {"cuMemFree", 12000, PER_THREAD, "cuMemFree_v2"},
    {"cuMemHostRegister", 6050, LEGACY, "cuMemHostRegister_v2"},
    {"cuModuleLoadData", 2000, LEGACY, "cuModuleLoadData"},
    {"cuLibraryLoadData", 12000, LEGACY, "cuLibraryLoadData"},
    {"cuLaunchKernel", 4000, LEGACY, "cuLaunchKernel"},
    {"cuLaunchKernel", 7000, PER_THREAD, "cuLaunchKernel_ptsz"},
    {"cuLaunchKernelEx", 11060, LEGACY, "cuLaunchKernelEx"},
    {"cuLaunchKernelEx", 11060, PER_THREAD, "cuLaunchKernelEx_ptsz"},
    {"cuLaunchCooperativeKernel", 9000, LEGACY, "cuLaunchCooperativeKernel"},
    {"cuGraphLaunch", 10000, LEGACY, "cuGraphLaunch"},
    {"cuStreamWaitValue32", 8000, LEGACY, "cuStreamWaitValue32"},
    {"cuStreamWaitValue32", 11070, LEGACY, "cuStreamWaitValue32_v2"},
};

static void compare(const struct lookup *lookup)
{
    void *resolved = NULL;
    cuGetProcAddress(lookup->name, &resolved, lookup->version, (cuuint64_t)lookup->flags, NULL);
    if (!resolved) {
        skip("%s at version %d: this driver has none", lookup->name, lookup->version);
        return;
    }
    printf("  %-26s %5d %-10s ", lookup->name, lookup->version,
           lookup->flags == PER_THREAD ? "per-thread" : "legacy");
    Dl_info place;
    if (resolved == gpu_symbol(lookup->symbol))
        printf("is %s\n", lookup->symbol);
    else
        printf("is NOT %s but %s\n", lookup->symbol,
               dladdr(resolved, &place) && place.dli_saddr == resolved ? place.dli_sname
                                                                       : "a private function");
}

void probe_resolver(void)
{
    gpu_identify();
    for (size_t i = 0; i < COUNT_OF(lookups); i++)
        compare(&lookups[i]);
}
