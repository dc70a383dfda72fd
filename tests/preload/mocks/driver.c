/* A driver with every function of the table. See mocks.h. */
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "tests/preload/mocks/mocks.h"

struct mock_questions mock_questions;

static CUresult called(const char *who, const char *symbol)
{
    trail_add(who, symbol);
    return MOCK_RESULT;
}

/* The assembler names keep clear of cuda.h's prototypes and macros. */
#define FUNCTIONS(id)                             \
    CUresult export_##id(void) __asm__("cu" #id); \
    CUresult export_##id(void)                    \
    {                                             \
        return called("export", "cu" #id);        \
    }                                             \
    static CUresult resolved_##id(void)           \
    {                                             \
        return called("resolved", "cu" #id);      \
    }
#define RESOLVER(...)
#define ROW(name, suffix, version, stream, ...) FUNCTIONS(name##suffix##stream)
#include "interpose/entry_points.def"
FUNCTIONS(MemFree)       /* an ABI older than the table's */
FUNCTIONS(MemGetInfo_v2) /* a name that is not in it */

static CUresult resolved_future(void)
{
    return called("resolved", "future");
}

static CUresult resolved_version(int *version)
{
    *version = MOCK_FUTURE - 1000;
    return CUDA_SUCCESS;
}

static CUresult resolved_export_table(const void **table)
{
    *table = NULL;
    return CUDA_SUCCESS;
}

type_GetProcAddress mock_GetProcAddress __asm__("cuGetProcAddress");
type_GetProcAddress_v2 mock_GetProcAddress_v2 __asm__("cuGetProcAddress_v2");

static const struct abi {
    const char *name;
    int version;
    bool per_thread;
    void *function;
} abis[] = {
    {"cuDriverGetVersion", 2020, false, resolved_version},
    {"cuGetExportTable", 3000, false, resolved_export_table},
    {"cuMemFree", 2000, false, resolved_MemFree},
    {"cuMemGetInfo", 3020, false, resolved_MemGetInfo_v2},
#define RESOLVER(name, suffix, version, ...) {"cu" #name, version, false, mock_##name##suffix},
#define ROW(name, suffix, version, stream, ...) \
    {"cu" #name, version, sizeof #stream > 1, resolved_##name##suffix##stream},
#include "interpose/entry_points.def"
};

static void *find(const char *name, int version, cuuint64_t flags)
{
    bool per_thread = flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    void *found = NULL;
    for (const struct abi *abi = abis; abi < abis + COUNT_OF(abis); abi++)
        if (strcmp(name, abi->name) == 0 && version >= abi->version &&
            (per_thread || !abi->per_thread))
            found = version >= MOCK_FUTURE ? (void *)resolved_future : abi->function;
    return found;
}

CUresult mock_GetProcAddress_v2(const char *name, void **function, int version, cuuint64_t flags,
                                CUdriverProcAddressQueryResult *status)
{
    if (!name || !function)
        return CUDA_ERROR_INVALID_VALUE;
    if (mock_questions.count < MOCK_QUESTIONS_MAX) {
        struct mock_question *question = &mock_questions.asked[mock_questions.count++];
        *question = (struct mock_question){.version = version, .flags = flags};
        snprintf(question->name, sizeof question->name, "%s", name);
    }
    *function = find(name, version, flags);
    if (status)
        *status = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}

CUresult mock_GetProcAddress(const char *name, void **function, int version, cuuint64_t flags)
{
    CUresult result = mock_GetProcAddress_v2(name, function, version, flags, NULL);
    return result == CUDA_SUCCESS && !*function ? CUDA_ERROR_NOT_FOUND : result;
}
