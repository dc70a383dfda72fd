/* What a gate costs, and whether the CPU can open one and park its server. */
#include <stdio.h>

#include "base/clock.h"
#include "tools/bench/rig/program.h"
#include "tools/gpu-kit/probes/probes.h"
#include "tools/gpu-kit/probes/server.h"
#include "tools/gpu-kit/probes/table.h"

#define TRIPS scaled(2000, 10)
#define ROUNDS scaled(20, 2)
#define STEPS scaled(50, 4) /* few, since a call blocks once a held stream's queue is full */
#define HOLD (10 * NS_PER_MS)

static struct server server;
static struct word hold;
static CUfunction nothing;

static void queue_kernel(void)
{
    CU(gpu_launch(nothing, gpu.stream, ONE_THREAD, ARGUMENTS(0)));
}

static void queue_gate(void)
{
    server_queue_gate(&server, 0, gpu.stream);
}

static void stop_server(void)
{
    server_park(&server);
    stream_finish(server.stream);
}

static void time_launches(struct samples *launches)
{
    for (uint64_t i = 0; i < TRIPS; i++) {
        uint64_t start = clock_now();
        queue_kernel();
        CU(cuStreamSynchronize(gpu.stream));
        samples_add(launches, us_since(start));
    }
}

static void time_doorbells(struct samples *trips)
{
    server_start(&server, 1);
    for (uint32_t i = 1; i <= TRIPS; i++) {
        uint64_t start = clock_now();
        *server.doorbells.host = i;
        word_await(server.dones, i, server.stream);
        samples_add(trips, us_since(start));
    }
    stop_server();
}

static void time_relaunches(struct samples *starts, struct samples *parks)
{
    for (uint64_t i = 0; i < ROUNDS; i++) {
        uint64_t start = clock_now();
        server_start(&server, 1);
        samples_add(starts, us_since(start));
        start = clock_now();
        stop_server();
        samples_add(parks, us_since(start));
    }
}

static void time_releases(struct samples *releases)
{
    for (uint64_t i = 0; i < ROUNDS; i++) {
        stream_hold(gpu.stream, hold);
        queue_kernel();
        if (gpu_drain(gpu.stream, HOLD))
            give_up("a stream ran past a gate that nobody had opened");
        uint64_t start = clock_now();
        *hold.host = 1;
        stream_finish(gpu.stream);
        samples_add(releases, us_since(start));
    }
}

/* The stream is held while it is filled, so that the host's share and the device's come apart. */
static void time_steps(void (*after_kernel)(void), struct samples *host, struct samples *device)
{
    server_start(&server, 1);
    for (uint64_t round = 0; round < ROUNDS; round++) {
        stream_hold(gpu.stream, hold);
        uint64_t start = clock_now();
        for (uint64_t i = 0; i < STEPS; i++) {
            queue_kernel();
            after_kernel();
        }
        samples_add(host, us_since(start) / (double)STEPS);
        start = clock_now();
        *hold.host = 1;
        stream_finish(gpu.stream);
        samples_add(device, us_since(start) / (double)STEPS);
    }
    stop_server();
}

static void park_with_gates_queued(void)
{
    server_start(&server, 1);
    stream_hold(gpu.stream, hold);
    for (uint64_t i = 0; i < STEPS; i++) {
        queue_kernel();
        queue_gate();
    }
    server_park(&server);
    if (gpu_drain(server.stream, HOLD))
        give_up("the server left with gates still queued");
    uint64_t start = clock_now();
    *hold.host = 1;
    CU(cuCtxSynchronize());
    printf("\nParked with %lu gates queued, the server opened %u; cuCtxSynchronize returned %.0f "
           "us after the stream began to move.\n",
           STEPS, *server.dones.host, us_since(start));
}

void probe_gates(void)
{
    gpu_open(embedded_probes_cu);
    server_open(&server);
    hold = gpu_words(1);
    nothing = gpu_kernel("nothing");

    struct samples launches = {0}, trips = {0}, starts = {0}, parks = {0}, releases = {0};
    time_launches(&launches);
    table_begin("a launch and cuStreamSynchronize", "Signals between the CPU and the device");
    time_doorbells(&trips);
    table_row(&trips, &launches, "us", "a doorbell and its answer");
    time_relaunches(&starts, &parks);
    table_row(&starts, &launches, "us", "launching the server, until it runs");
    table_row(&parks, &launches, "us", "parking it");
    time_releases(&releases);
    table_row(&releases, &launches, "us", "opening a gate from the CPU");

    struct samples gated_host = {0}, gated_device = {0}, plain_host = {0}, plain_device = {0};
    time_steps(queue_kernel, &plain_host, &plain_device);
    time_steps(queue_gate, &gated_host, &gated_device);
    table_begin("two empty kernels", "An empty kernel and a gate");
    table_row(&gated_host, &plain_host, "us", "to queue");
    table_row(&gated_device, &plain_device, "us", "to run");

    park_with_gates_queued();
}
