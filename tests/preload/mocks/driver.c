/* A driver with every function that the file ABIS has a row for. See mocks.h. */
#include <stdbool.h>
#include <string.h>

#include "base/util.h"
#include "tests/preload/mocks/mocks.h"

/* NVIDIA's runtime gives up early unless these two succeed. */
static CUresult called(const char *who, const char *symbol, void *result)
{
    trail_add(who, symbol);
    if (strcmp(symbol, "cuDriverGetVersion") == 0)
        *(int *)result = MOCK_FUTURE - 1000;
    else if (strcmp(symbol, "cuGetExportTable") == 0)
        *(void **)result = NULL;
    else
        return MOCK_RESULT;
    return CUDA_SUCCESS;
}

/* Weak, so that the resolvers' rows give way to resolvers.c. */
#define ROW(name, suffix, version, stream, ...)                                              \
    CUresult export_##name##suffix##stream(void *first) __asm__("cu" #name #suffix #stream); \
    __attribute__((weak)) CUresult export_##name##suffix##stream(void *first)                \
    {                                                                                        \
        return called("export", "cu" #name #suffix #stream, first);                          \
    }                                                                                        \
    static CUresult resolved_##name##suffix##stream(void *first)                             \
    {                                                                                        \
        return called("resolved", "cu" #name #suffix #stream, first);                        \
    }
#include ABIS

static const struct abi {
    const char *name;
    int version;
    bool per_thread;
    void *function;
} abis[] = {
#define ROW(name, suffix, version, stream, ...) \
    {"cu" #name, version, sizeof #stream > 1, resolved_##name##suffix##stream},
#include ABIS
};

static CUresult resolved_future(void)
{
    return called("resolved", "future", NULL);
}

/* The newest ABI that the version allows, and its per-thread variant if that is wanted too. */
void *mock_find(const char *name, int version, cuuint64_t flags)
{
    bool per_thread = flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    const struct abi *best = NULL;
    for (const struct abi *abi = abis; abi < abis + COUNT_OF(abis); abi++)
        if (version >= abi->version && (per_thread || !abi->per_thread) &&
            strcmp(name, abi->name) == 0 &&
            (!best || abi->version + abi->per_thread > best->version))
            best = abi;
    if (!best)
        return NULL;
    return version >= MOCK_FUTURE ? (void *)resolved_future : best->function;
}
