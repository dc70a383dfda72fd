#include "tools/gpu-kit/probes/server.h"

#include "base/clock.h"
#include "tools/bench/rig/program.h"

#define SERVER_LIFETIME (scaled(5, 60) * NS_PER_S)

void server_open(struct server *server)
{
    struct word words = gpu_words(3 + 2 * GATES_MAX);
    *server = (struct server){.kernel = gpu_kernel("serve_gates"),
                              .stream = gpu_stream(),
                              .state = words,
                              .stop = word_at(words, 1),
                              .last = word_at(words, 2),
                              .doorbells = word_at(words, 3),
                              .dones = word_at(words, 3 + GATES_MAX)};
    /* Whatever the driver sets up for a first gate must not meet a running server. */
    *server->dones.host = 1;
    server_queue_gate(server, 0, gpu.stream);
    stream_finish(gpu.stream);
}

void server_start(struct server *server, unsigned gates)
{
    *server->state.host = *server->stop.host = *server->last.host = 0;
    for (unsigned i = 0; i < GATES_MAX; i++)
        *word_at(server->doorbells, i).host = *word_at(server->dones, i).host = server->rung[i] = 0;
    CU(gpu_launch(server->kernel, server->stream, (struct shape){1, gates, 0},
                  ARGUMENTS(server->state.device, server->stop.device, server->last.device,
                            server->doorbells.device, server->dones.device, SERVER_LIFETIME)));
    word_await(server->state, 1, server->stream);
}

void server_park(struct server *server)
{
    *server->last.host = server->rung[0];
    *server->stop.host = 1;
}

void server_abandon(struct server *server)
{
    *server->stop.host = 1;
    word_await(server->state, 2, server->stream);
    for (unsigned i = 0; i < GATES_MAX; i++)
        *word_at(server->dones, i).host = server->rung[i];
    CU(cuCtxSynchronize());
}

void server_queue_gate(struct server *server, unsigned gate, CUstream stream)
{
    uint32_t value = ++server->rung[gate];
    CU(cuStreamWriteValue32(stream, word_at(server->doorbells, gate).device, value,
                            CU_STREAM_WRITE_VALUE_DEFAULT));
    CU(cuStreamWaitValue32(stream, word_at(server->dones, gate).device, value,
                           CU_STREAM_WAIT_VALUE_GEQ));
}

void stream_hold(CUstream stream, struct word word)
{
    *word.host = 0;
    CU(cuStreamWaitValue32(stream, word.device, 1, CU_STREAM_WAIT_VALUE_GEQ));
}

void stream_finish(CUstream stream)
{
    if (!gpu_drain(stream, SERVER_LIFETIME))
        give_up("a stream is stuck at a gate");
}
