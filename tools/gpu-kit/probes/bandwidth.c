/* How fast one block reads and writes, which decides what a resident executor may take on. */
#include "base/clock.h"
#include "base/text.h"
#include "base/util.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"
#include "tools/gpu-kit/probes/probes.h"
#include "tools/gpu-kit/probes/table.h"

#define BYTES scaled(256 * MIB, 256 * KIB) /* several times the L2 cache */
#define VECTOR_BYTES 16
#define ROUNDS scaled(5, 1)

struct route {
    const char *name, *kernel;
    CUdeviceptr to, from;
};

static void time_route(const struct route *route, struct shape shape, struct samples *speeds)
{
    CUfunction kernel = gpu_kernel(route->kernel);
    for (uint64_t round = 0; round <= ROUNDS; round++) {
        uint64_t start = clock_now();
        CU(gpu_launch(kernel, gpu.stream, shape,
                      ARGUMENTS(route->to, route->from, BYTES / VECTOR_BYTES)));
        CU(cuStreamSynchronize(gpu.stream));
        if (round > 0)
            samples_add(speeds, gb_per_s_since(start, BYTES));
    }
}

static void time_copy_engine(void *to, CUdeviceptr from, struct samples *speeds)
{
    for (uint64_t round = 0; round < ROUNDS; round++) {
        uint64_t start = clock_now();
        CU(cuMemcpyDtoHAsync(to, from, BYTES, gpu.stream));
        CU(cuStreamSynchronize(gpu.stream));
        samples_add(speeds, gb_per_s_since(start, BYTES));
    }
}

void probe_bandwidth(void)
{
    gpu_open(embedded_probes_cu);
    struct shape whole_device = {4 * gpu.sm_count, 256, 0};
    uint64_t sums_bytes = (uint64_t)whole_device.blocks * whole_device.threads * VECTOR_BYTES;
    CUdeviceptr source = gpu_memory(BYTES), target = gpu_memory(max_u64(BYTES, sums_bytes));
    struct pinned host = gpu_pinned(BYTES), reference = gpu_pinned(BYTES);
    /* In this order the source's bytes pass through every copy, and end in `target`. */
    const struct route routes[] = {{"device to device", "copy_vectors", target, source},
                                   {"device to host", "copy_vectors", host.device, target},
                                   {"reading the device", "read_vectors", target, source},
                                   {"host to device", "copy_vectors", target, host.device}};

    table_begin("the same kernel on every SM", "One block moving %s, 16 bytes at a time",
                size_text(BYTES).text);
    for (const struct route *route = routes; route < routes + COUNT_OF(routes); route++) {
        struct samples wide = {0};
        time_route(route, whole_device, &wide);
        for (unsigned threads = 256; threads <= 1024; threads *= 2) {
            struct samples one = {0};
            time_route(route, (struct shape){1, threads, 0}, &one);
            table_row(&one, &wide, "GB/s", "%s, %u threads", route->name, threads);
        }
    }

    CU(cuMemcpyDtoH(host.host, target, BYTES));
    struct samples kernel = {0}, engine = {0};
    time_copy_engine(reference.host, source, &engine);
    if (memcmp(host.host, reference.host, BYTES) != 0)
        give_up("the kernels did not copy what they were timed for");
    time_route(&routes[1], whole_device, &kernel);
    table_begin("the copy engine", "Every SM writing to the host");
    table_row(&kernel, &engine, "GB/s", "device to host");
}
