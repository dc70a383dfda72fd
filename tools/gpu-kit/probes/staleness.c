/* L1 caches are not coherent. Which loads of a resident kernel miss what others have written? */
#include <stdio.h>

#include "base/clock.h"
#include "base/util.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"
#include "tools/gpu-kit/probes/probes.h"

#define WORDS 256
#define ROUNDS scaled(500, 3)
#define LIMIT (scaled(2, 60) * NS_PER_S)
#define COHERENT_LOADS 2 /* the first two, which the executor relies on after an acquire */

static const char *const loads[] = {"ld.cg", "ld.relaxed.gpu", "ld.ca", "ld.nc"};

static CUfunction reader, writer;
static CUstream reader_stream;
static CUdeviceptr data;
static struct pinned counts, upload;
static struct word ready, doorbell;

static void write_by_kernel(uint32_t value)
{
    CU(gpu_launch(writer, gpu.stream, (struct shape){1, WORDS, 0}, ARGUMENTS(data, value)));
}

static void write_by_copy(uint32_t value)
{
    for (size_t i = 0; i < WORDS; i++)
        ((uint32_t *)upload.host)[i] = value;
    CU(cuMemcpyHtoDAsync(data, upload.host, WORDS * sizeof value, gpu.stream));
}

static void write_and_ring(void (*write)(uint32_t value), uint32_t value)
{
    write(value);
    CU(cuStreamWriteValue32(gpu.stream, doorbell.device, value, CU_STREAM_WRITE_VALUE_DEFAULT));
}

static uint64_t count_stale(size_t load, bool acquire, void (*write)(uint32_t value))
{
    write_and_ring(write, 0);
    CU(cuStreamSynchronize(gpu.stream));
    *ready.host = 0;
    uint64_t start = clock_now();
    CU(gpu_launch(reader, reader_stream, (struct shape){1, WORDS, 0},
                  ARGUMENTS(data, ready.device, doorbell.device, counts.device, ROUNDS, load,
                            acquire, LIMIT)));
    for (uint32_t round = 1; round <= ROUNDS; round++) {
        word_await(ready, round, reader_stream);
        write_and_ring(write, round);
    }
    CU(cuCtxSynchronize());
    if (clock_now() - start > LIMIT)
        give_up("the reader reached its time limit, so its count means nothing");

    uint64_t stale = 0;
    for (size_t i = 0; i < WORDS; i++)
        stale += ((uint32_t *)counts.host)[i];
    return stale;
}

void probe_staleness(void)
{
    gpu_open(embedded_probes_cu);
    reader = gpu_kernel("count_stale");
    writer = gpu_kernel("set_words");
    reader_stream = gpu_stream();
    data = gpu_memory(WORDS * sizeof(uint32_t));
    counts = gpu_pinned(WORDS * sizeof(uint32_t));
    upload = gpu_pinned(WORDS * sizeof(uint32_t));
    ready = gpu_words(2);
    doorbell = word_at(ready, 1);

    printf("Stale words of %lu, read after a doorbell that followed their writer in its stream.\n"
           "  %-16s %-20s %14s %14s\n",
           ROUNDS * WORDS, "load", "doorbell read by", "from a kernel", "from a copy");
    bool sound = true;
    for (int acquire = 1; acquire >= 0; acquire--) {
        for (size_t load = 0; load < COUNT_OF(loads); load++) {
            uint64_t from_kernel = count_stale(load, acquire, write_by_kernel);
            uint64_t from_copy = count_stale(load, acquire, write_by_copy);
            printf("  %-16s %-20s %14lu %14lu\n", loads[load],
                   acquire ? "ld.acquire.sys" : "ld.relaxed.sys", from_kernel, from_copy);
            sound &= !acquire || load >= COHERENT_LOADS || from_kernel + from_copy == 0;
        }
    }
    if (!sound)
        give_up("a load that the executor relies on read stale data");
}
