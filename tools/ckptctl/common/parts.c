#include "tools/ckptctl/common/parts.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "tools/ckptctl/common/config.h"

/* Folders are relative to ckptctl's own, so that either tree can be moved. */
static const struct {
    const char *name, *file, *built, *installed;
} parts[] = {
    [PART_PRELOAD] = {"the preload library", "libconcordia-preload.so", "../../interpose",
                      BINDIR_TO_LIBDIR},
    [PART_LLAMA_ADAPTER] = {"the adapter for llama-server", LLAMA_ADAPTER_FILE,
                            "../../adapters/llama", BINDIR_TO_PRIVATE_DIR},
    [PART_SOFTGPU] = {"softgpu", "libcuda.so.1", "../softgpu", BINDIR_TO_PRIVATE_DIR "/softgpu"},
    [PART_ENGINE] = {"the example engine", "concordia-llm", "../../examples/llm",
                     BINDIR_TO_PRIVATE_DIR},
    [PART_BENCH_DEVICE] = {"the device's benchmarks", "concordia-bench-device", "../bench",
                           BINDIR_TO_PRIVATE_DIR},
    [PART_BENCH_STORE] = {"the store's benchmarks", "concordia-bench-store", "../bench",
                          BINDIR_TO_PRIVATE_DIR},
};

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

/* Resolves the folder alone: the loader wants a library under the name given here. */
static bool find_in(const char *home, const char *folder, const char *file, char path[PATH_MAX])
{
    char joined[PATH_MAX], resolved[PATH_MAX];
    return snprintf(joined, sizeof joined, "%s/%s", home, folder) < PATH_MAX &&
           realpath(joined, resolved) &&
           snprintf(path, PATH_MAX, "%s/%s", resolved, file) < PATH_MAX && access(path, R_OK) == 0;
}

int part_find(enum part part, char path[PATH_MAX])
{
    char home[PATH_MAX];
    if (!realpath("/proc/self/exe", home))
        return fail_errno("cannot tell where ckptctl lies, from /proc/self/exe");
    *strrchr(home, '/') = '\0';

    /* An installed copy must not look above its prefix, where others may be able to write. */
    const char *folder =
        ends_with(home, "/tools/ckptctl") ? parts[part].built : parts[part].installed;
    if (!find_in(home, folder, parts[part].file, path))
        return fail(CONCORDIA_SYSTEM, "cannot find %s at %s/%s/%s", parts[part].name, home, folder,
                    parts[part].file);
    return CONCORDIA_OK;
}
