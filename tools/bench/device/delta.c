/* Finding one changed page on the device, against bringing the whole region to the host. */
#include "base/clock.h"
#include "base/driver.h"
#include "base/util.h"
#include "tools/bench/device/benchmarks.h"
#include "tools/bench/device/kv.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"
#include "tools/bench/rig/report.h"

#define PAGE_BYTES 4096
#define READ_THREADS 256

static struct kv kv;
static struct pinned fresh, previous;

static void download(struct pinned to)
{
    CU(cuMemcpyDtoHAsync(to.host, kv.memory, kv.bytes, gpu.stream));
    CU(cuStreamSynchronize(gpu.stream));
}

static double time_comparing_on_host(void)
{
    download(previous);
    kv_write(&kv);
    CU(cuStreamSynchronize(gpu.stream));
    uint64_t start = clock_now(), changed = 0;
    download(fresh);
    for (uint64_t at = 0; at < kv.bytes; at += PAGE_BYTES)
        changed += memcmp((char *)fresh.host + at, (char *)previous.host + at, PAGE_BYTES) != 0;
    double taken = us_since(start);
    if (changed != kv.tensors)
        give_up("the host found %lu changed pages", changed);
    kv_commit(&kv);
    kv_wait(&kv);
    return taken;
}

static uint64_t folded_on_host(void)
{
    uint64_t bits = 0;
    download(fresh);
    for (uint64_t i = 0; i < kv.bytes / sizeof bits; i++)
        bits ^= ((const uint64_t *)fresh.host)[i];
    return bits;
}

/* The best of several shapes of grid. It goes past the hooks, which would rewrite the kernel. */
static double read_bandwidth(CUfunction read_all, CUdeviceptr result)
{
    uint64_t count = kv.bytes / 16, expected = folded_on_host(), bits;
    double best = 0;
    for (unsigned blocks_per_sm = 4; blocks_per_sm <= 1024; blocks_per_sm *= 4) {
        unsigned blocks = (unsigned)min_u64(blocks_per_sm * gpu.sm_count, count / READ_THREADS / 4);
        struct parameters parameters = gpu_parameters(ARGUMENTS(kv.memory, count, result));
        CU(cuMemsetD8Async(result, 0, sizeof bits, gpu.stream));
        CU(cuStreamSynchronize(gpu.stream));
        uint64_t start = clock_now();
        CU(cu.LaunchKernel(read_all, blocks, 1, 1, READ_THREADS, 1, 1, 0, gpu.stream,
                           parameters.pointers, NULL));
        CU(cuStreamSynchronize(gpu.stream));
        double rate = gb_per_s_since(start, kv.bytes);
        best = rate > best ? rate : best;
        CU(cuMemcpyDtoH(&bits, result, sizeof bits));
        if (bits != expected)
            give_up("the kernel that reads did not read every byte");
    }
    return best;
}

void bench_delta(void)
{
    kv_open_gpu_for_tracing();
    /* A small run takes the shape of the other parts, whose handlers are then compiled already. */
    kv = scaled(true, false) ? kv_of_pages(256 * MIB / PAGE_BYTES, PAGE_BYTES) : kv_of_tokens(32);
    if (!has_device_room(kv_capacity(&kv, CONCORDIA_TRACK_SHADOW), 2 * kv.bytes, 2 * kv.bytes))
        return;
    kv_allocate(&kv);
    fresh = gpu_pinned(kv.bytes);
    previous = gpu_pinned(kv.bytes);
    CUdeviceptr result = gpu_memory(sizeof(uint64_t));
    CUmodule untouched;
    CUfunction read_all;
    must(driver_load());
    CU(cu.ModuleLoadData(&untouched, gpu.image));
    CU(cu.ModuleGetFunction(&read_all, untouched, "read_all"));

    struct samples hashing_rates = {0}, reading_rates = {0};
    for (const struct tracker *tracker = trackers; tracker < trackers + COUNT_OF(trackers);
         tracker++) {
        struct samples commits = {0}, on_host = {0};
        kv_start(&kv, "auto", tracker->id);
        for (struct rounds rounds = rounds_within(3, 9, 2); rounds_go_on(&rounds);) {
            double us = kv_time_commits(&kv);
            samples_add(&commits, us);
            samples_add(&on_host, time_comparing_on_host());
            if (tracker->id != CONCORDIA_TRACK_HASHED)
                continue;
            samples_add(&hashing_rates, (double)kv.bytes / 1000 / us);
            samples_add(&reading_rates, read_bandwidth(read_all, result));
        }
        kv_close(&kv);
        report(figure_of_pairs(&commits, &on_host), "delta.%s", tracker->name);
    }
    report(figure_of_pairs(&hashing_rates, &reading_rates), "delta.hashed.bandwidth");
}
