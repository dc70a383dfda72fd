/* Streams share a few in-order queues. Does a gate, or its server, hold up other streams? */
#include <stdio.h>

#include "base/clock.h"
#include "tools/bench/rig/program.h"
#include "tools/gpu-kit/probes/probes.h"
#include "tools/gpu-kit/probes/server.h"
#include "tools/gpu-kit/probes/table.h"

#define STREAMS ((unsigned)scaled(GATES_MAX, 16))
#define ROUNDS scaled(10, 1)
#define GATES_IN_ROUND 64 /* few, since a call blocks once a stalled queue is full */
#define PATIENCE (scaled(40, 300) * NS_PER_MS)

static CUstream streams[GATES_MAX];
static struct server server;
static CUfunction nothing;

static void print_streams(const char *what, const bool listed[GATES_MAX])
{
    unsigned count = 0;
    printf("%s:", what);
    for (unsigned i = 0; i < STREAMS; i++) {
        if (listed[i])
            printf(" %u", i);
        count += listed[i];
    }
    printf(" (%u of %u)\n", count, STREAMS);
}

/* A relaunch of the executor could be such a kernel. */
static void find_streams_stalled_by_gate(void)
{
    struct word words = gpu_words(GATES_MAX);
    CUfunction raise_word = gpu_kernel("raise_word");
    for (unsigned i = 0; i < STREAMS; i++)
        CU(gpu_launch(raise_word, streams[i], ONE_THREAD, ARGUMENTS(words.device)));
    CU(cuCtxSynchronize());

    stream_hold(streams[0], words);
    for (unsigned i = 1; i < STREAMS; i++)
        CU(gpu_launch(raise_word, streams[i], ONE_THREAD, ARGUMENTS(word_at(words, i).device)));
    bool stalled[GATES_MAX] = {0};
    for (unsigned i = 1; i < STREAMS; i++)
        stalled[i] = !gpu_drain(streams[i], PATIENCE) && !*word_at(words, i).host;
    *words.host = 1;
    CU(cuCtxSynchronize());
    print_streams("Streams whose kernel did not run while stream 0 waited at a gate", stalled);
}

static void queue_step(unsigned gate, CUstream stream)
{
    CU(gpu_launch(nothing, stream, ONE_THREAD, ARGUMENTS(0)));
    server_queue_gate(&server, gate, stream);
}

/* A doorbell that shared the server's queue might wait for the server to leave. */
static void find_streams_stalled_by_server(void)
{
    bool stalled[GATES_MAX] = {0};
    for (unsigned i = 0; i < STREAMS; i++) {
        server_start(&server, 1);
        queue_step(0, streams[i]);
        stalled[i] = !gpu_drain(streams[i], PATIENCE);
        server_abandon(&server);
    }
    print_streams("Streams that could not pass a gate although its server ran", stalled);
}

static bool time_gates(unsigned stream_count, struct samples *times)
{
    bool moving = true;
    server_start(&server, stream_count);
    for (uint64_t round = 0; round < ROUNDS && moving; round++) {
        uint64_t start = clock_now();
        for (unsigned i = 0; i < GATES_IN_ROUND; i++)
            queue_step(i % stream_count, streams[i % stream_count]);
        for (unsigned i = 0; i < stream_count && moving; i++)
            moving = gpu_drain(streams[i], 10 * PATIENCE);
        samples_add(times, us_since(start) / GATES_IN_ROUND);
    }
    server_abandon(&server);
    if (!moving)
        printf("  gates in %u streams STALLED until the CPU opened them\n", stream_count);
    return moving;
}

void probe_queues(void)
{
    gpu_open(embedded_probes_cu);
    server_open(&server);
    nothing = gpu_kernel("nothing");
    CU(gpu_launch(nothing, gpu.stream, ONE_THREAD, ARGUMENTS(0)));
    for (unsigned i = 0; i < STREAMS; i++)
        streams[i] = gpu_stream();
    find_streams_stalled_by_gate();
    find_streams_stalled_by_server();

    struct samples one = {0};
    if (!time_gates(1, &one))
        return;
    table_begin("all in one stream", "An empty kernel and a gate, queued and run");
    for (unsigned count = 4; count <= STREAMS; count *= 4) {
        struct samples many = {0};
        if (time_gates(count, &many))
            table_row(&many, &one, "us", "spread over %u streams", count);
    }
}
