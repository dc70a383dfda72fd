#include "tools/gpu-kit/probes/counting_runtime.h"

#include <stdatomic.h>
#include <string.h>

#include "interpose/table/contract.h"

static _Atomic uint64_t calls[ENTRY_COUNT];

static void *count(enum entry entry, void *target)
{
    calls[entry]++;
    return target;
}

interpose_router *concordia_interpose_attach(const char *contract,
                                             struct interpose_preload *preload)
{
    (void)preload;
    return strcmp(contract, interpose_contract) == 0 ? count : NULL;
}

uint64_t counted_calls(const char *prefix)
{
    static const char *const names[ENTRY_COUNT] = {
#define ROW(name, ...) #name,
#include "interpose/table/entry_points.def"
    };
    uint64_t total = 0;
    for (size_t i = 0; i < ENTRY_COUNT; i++)
        if (strncmp(names[i], prefix, strlen(prefix)) == 0)
            total += calls[i];
    return total;
}
