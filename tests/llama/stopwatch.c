/*
 * Adds up the time that llama_decode takes, in word STOPWATCH of the file $STOPWATCH_FILE. With one
 * before the adapter and one behind it, the difference is the adapter's.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#include "adapters/llama/types.h"

int32_t llama_decode(struct llama_context *context, struct llama_batch batch);

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

int32_t llama_decode(struct llama_context *context, struct llama_batch batch)
{
    static __typeof__(llama_decode) *next;
    static int64_t *totals;
    if (!next) {
        const char *path = getenv("STOPWATCH_FILE");
        next = (__typeof__(next))dlsym(RTLD_NEXT, "llama_decode");
        totals = mmap(NULL, 2 * sizeof *totals, PROT_READ | PROT_WRITE, MAP_SHARED,
                      path ? open(path, O_RDWR | O_CLOEXEC) : -1, 0);
    }
    int64_t start = now();
    int32_t status = next(context, batch);
    totals[STOPWATCH] += now() - start;
    return status;
}
