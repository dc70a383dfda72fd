/* Which driver calls wait for every kernel, and so need the executor parked around them. */
#include "tools/gpu-kit/probes/waits.h"

#include "tools/bench/rig/program.h"
#include "tools/gpu-kit/probes/probes.h"

static CUfunction nothing;
static CUstream stream;
static CUevent event;
static CUgraph graph;
static CUgraphExec executable;

static CUresult synchronize_context(void)
{
    return cuCtxSynchronize();
}

static CUresult launch(void)
{
    return gpu_launch(nothing, gpu.stream, ONE_THREAD, ARGUMENTS(0));
}

static CUresult launch_in_legacy_stream(void)
{
    CUresult result = gpu_launch(nothing, NULL, ONE_THREAD, ARGUMENTS(0));
    return THEN(result, cuStreamSynchronize(NULL));
}

static CUresult create_stream(void)
{
    return cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
}

static CUresult destroy_stream(void)
{
    return cuStreamDestroy(stream);
}

static CUresult create_event(void)
{
    return cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
}

static CUresult wait_for_context_event(void)
{
#if CUDA_VERSION >= 12050
    CUresult result = CU_IF_PRESENT(cuCtxRecordEvent, gpu.context, event);
    return THEN(result, cuEventSynchronize(event));
#else
    return CUDA_ERROR_NOT_SUPPORTED;
#endif
}

static CUresult capture_graph(void)
{
    CUresult result =
        CU_IF_PRESENT(cuStreamBeginCapture, gpu.stream, CU_STREAM_CAPTURE_MODE_RELAXED);
    THEN(result, launch());
    return THEN(result, CU_IF_PRESENT(cuStreamEndCapture, gpu.stream, &graph));
}

static CUresult instantiate_graph(void)
{
    return CU_IF_PRESENT(cuGraphInstantiateWithFlags, &executable, graph, 0);
}

static CUresult make_graph(void)
{
    CUresult result = capture_graph();
    return THEN(result, instantiate_graph());
}

static CUresult upload_graph(void)
{
    return CU_IF_PRESENT(cuGraphUpload, executable, gpu.stream);
}

static CUresult launch_graph(void)
{
    return CU_IF_PRESENT(cuGraphLaunch, executable, gpu.stream);
}

static CUresult make_used_graph(void)
{
    CUresult result = make_graph();
    return THEN(result, launch_graph());
}

static CUresult destroy_graph(void)
{
    CUresult result = CU_IF_PRESENT(cuGraphExecDestroy, executable);
    return THEN(result, CU_IF_PRESENT(cuGraphDestroy, graph));
}

static const struct trial stream_trials[] = {
    {"a launch in another stream", launch, launch},
    {"a launch in the legacy stream", NULL, launch_in_legacy_stream},
    {"cuCtxRecordEvent, cuEventSynchronize", create_event, wait_for_context_event},
    {"cuStreamCreate", NULL, create_stream},
    {"cuStreamDestroy", create_stream, destroy_stream},
    {"cuEventCreate", NULL, create_event},
    {"cuGraphInstantiate", capture_graph, instantiate_graph},
    {"cuGraphUpload", make_graph, upload_graph},
    {"cuGraphLaunch, the first", make_graph, launch_graph},
    {"cuGraphExecDestroy, cuGraphDestroy", make_used_graph, destroy_graph},
    {NULL, NULL, NULL},
};

void probe_waits(void)
{
    gpu_open(embedded_probes_cu);
    nothing = gpu_kernel("nothing");
    trials_begin();
    if (trial_run(&(struct trial){"cuCtxSynchronize", NULL, synchronize_context}) == VERDICT_RUNS)
        give_up("a call that must wait did not, so this probe cannot tell");

    const struct trial *const lists[] = {stream_trials, memory_trials, code_trials, NULL};
    for (const struct trial *const *list = lists; *list; list++)
        for (const struct trial *trial = *list; trial->name; trial++)
            trial_run(trial);
}
