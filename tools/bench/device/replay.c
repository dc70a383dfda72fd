/* What a call costs while it is replayed. Each life of the program is a child, with a store. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/util.h"
#include "store/inspect.h"
#include "tools/bench/device/benchmarks.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"
#include "tools/bench/rig/report.h"

#define ROUNDS scaled(100, 3)
#define UPLOAD_ROUNDS scaled(10, 2)
#define TENSORS 512
#define BATCH 128
#define UPLOAD_BYTES scaled(64 * MIB, MIB)

/* A token of tinygrad's with a model of 30 layers. */
#define GRAPHS 4
#define UPDATES 182
#define TOKEN_CALLS (UPDATES + GRAPHS + 3)

enum life {
    ALONE,
    RECORDED,
    REPLAYED,
    LIVES
};

static struct {
    CUdeviceptr tensors[TENSORS], weights;
    CUfunction kernel;
    CUevent event;
    CUgraphExec graphs[GRAPHS];
    CUgraphNode nodes[UPDATES];
    uint64_t *host;
    void *file;
} model;

static CUDA_KERNEL_NODE_PARAMS operation(size_t number, uint64_t position)
{
    static uint64_t arguments[PARAMETERS_MAX];
    static struct parameters parameters;
    for (size_t i = 0; i < 3; i++)
        arguments[i] = model.tensors[(number * 7 + i * 101) % TENSORS];
    arguments[3] = position;
    parameters = gpu_parameters(arguments);
    return (CUDA_KERNEL_NODE_PARAMS){
        model.kernel, 1, 1, 1, 1, 1, 1, .kernelParams = parameters.pointers};
}

static void set_up(void)
{
    gpu_open(embedded_bench_cu);
    model.kernel = gpu_kernel("add_words");
    model.host = gpu_pinned(BATCH * sizeof *model.host).host;
    if (!(model.file = malloc(UPLOAD_BYTES)))
        give_up("out of memory");
    memset(model.file, 1, UPLOAD_BYTES);
    CU(cuMemAlloc(&model.weights, UPLOAD_BYTES));
    for (size_t i = 0; i < TENSORS; i++)
        CU(cuMemAlloc(&model.tensors[i], 256));
    CU(cuEventCreate(&model.event, 0));
    for (size_t number = 0; number < GRAPHS; number++) {
        CUgraph graph;
        CU(cuGraphCreate(&graph, 0));
        for (size_t i = number; i < UPDATES; i += GRAPHS) {
            CUDA_KERNEL_NODE_PARAMS node = operation(i, 0);
            bool is_first = i == number;
            CU(cuGraphAddKernelNode(&model.nodes[i], graph,
                                    is_first ? NULL : &model.nodes[i - GRAPHS], !is_first, &node));
        }
        CU(cuGraphInstantiate(&model.graphs[number], graph, 0));
    }
}

/* Each of these returns what its time is divided by. */

static double launch_kernels(uint64_t round)
{
    for (size_t i = 0; i < BATCH; i++)
        CU(cuLaunchKernel(model.kernel, 1, 1, 1, 1, 1, 1, 0, gpu.stream,
                          operation(i, round).kernelParams, NULL));
    return BATCH;
}

static double update_nodes(uint64_t round)
{
    for (size_t i = 0; i < UPDATES; i++) {
        CUDA_KERNEL_NODE_PARAMS node = operation(i, round);
        CU(cuGraphExecKernelNodeSetParams(model.graphs[i % GRAPHS], model.nodes[i], &node));
    }
    return UPDATES;
}

static double read_back(uint64_t round)
{
    for (size_t i = 0; i < BATCH; i++)
        CU(cuMemcpyDtoHAsync(&model.host[i], model.tensors[(round + i) % TENSORS], 8, gpu.stream));
    return BATCH;
}

static double poll_event(uint64_t round)
{
    (void)round;
    for (size_t i = 0; i < BATCH; i++)
        CU(cuEventQuery(model.event));
    return BATCH;
}

static double decode_token(uint64_t round)
{
    update_nodes(round);
    for (size_t i = 0; i < GRAPHS; i++)
        CU(cuGraphLaunch(model.graphs[i], NULL));
    CU(cuMemcpyDtoDAsync(model.tensors[0], model.tensors[1], 8, NULL));
    CU(cuCtxSynchronize());
    CU(cuMemcpyDtoH(model.host, model.tensors[0], 8));
    return TOKEN_CALLS;
}

static double upload(uint64_t round)
{
    (void)round;
    CU(cuMemcpyHtoD(model.weights, model.file, UPLOAD_BYTES));
    return (double)UPLOAD_BYTES / KIB;
}

static const struct call {
    const char *name;
    double (*run)(uint64_t round);
} calls[] = {
    {"launch", launch_kernels}, {"update", update_nodes}, {"read_back", read_back},
    {"query", poll_event},      {"upload", upload},       {"token", decode_token},
};

static struct results {
    struct samples of[LIVES][COUNT_OF(calls)];
} * results;

static void measure(const struct call *call, struct samples *samples)
{
    uint64_t rounds = call->run == upload ? UPLOAD_ROUNDS : ROUNDS;
    for (uint64_t round = 0; round < rounds; round++) {
        uint64_t start = clock_now();
        double count = call->run(round);
        samples_add(samples, (double)(clock_now() - start) / count);
        CU(cuCtxSynchronize());
    }
}

/* It leaves without its exit handlers, as if it had crashed. */
static _Noreturn void live(enum life life)
{
    setenv("CONCORDIA_AUTO", life == ALONE ? "0" : "1", 1);
    setenv("CONCORDIA_EVERY", "1", 1);
    setenv("CONCORDIA_STRICT", "1", 1);
    set_up();
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        measure(&calls[i], &results->of[life][i]);
    launch_kernels(0); /* so that no row has the restore in it */
    CU(cuCtxSynchronize());
    _Exit(EXIT_SUCCESS);
}

void bench_replay(void)
{
    const char *store = store_path();
    if (!has_room(scaled(256 * MIB, 16 * MIB), 0))
        return;
    setenv("CONCORDIA_SIZE", scaled(true, false) ? "256M" : "16M", 1);
    struct store_activity activity;
    results =
        mmap(NULL, sizeof *results, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (results == MAP_FAILED)
        give_up("cannot map memory: %m");
    for (enum life life = 0; life < LIVES; life++) {
        int status;
        pid_t child = fork();
        if (child == 0)
            live(life);
        if (child < 0 || waitpid(child, &status, 0) != child || status != 0)
            give_up("a life of the program failed");
    }
    must(store_peek(store, &activity));
    if (!activity.counters[COUNTER_RESTORES] || activity.counters[COUNTER_LAUNCHES_RUN])
        give_up("the last life was not replayed");

    for (enum life life = RECORDED; life < LIVES; life++)
        for (size_t i = 0; i < COUNT_OF(calls); i++)
            if (life == REPLAYED || calls[i].run != decode_token) /* which has a commit in it */
                report(figure_of(&results->of[life][i], &results->of[ALONE][i]), "replay.%s.%s",
                       life == REPLAYED ? "replayed" : "recorded", calls[i].name);
}
