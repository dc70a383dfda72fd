#include "interpose/replay/backlog.h"

#include "base/driver.h"
#include "base/error.h"
#include "interpose/program/contexts.h"
#include "interpose/replay/arguments.h"

struct deferred_update {
    struct deferred_update *next, **kept;
    const struct context *context;
    CUgraphExec exec;
    CUgraphNode node;
    CUDA_KERNEL_NODE_PARAMS_v2 kernel;
    size_t argument_bytes;
    _Alignas(16) char arguments[];
};

static struct deferred_update *backlog;

bool backlog_add(struct deferred_update **kept, CUgraphExec exec, CUgraphNode node,
                 const CUDA_KERNEL_NODE_PARAMS_v1 *kernel)
{
    struct deferred_update *update = *kept;
    if (!update) {
        const struct context *context = context_current();
        size_t bytes = arguments_pack(kernel, NULL);
        if (!context || !cu.GraphExecKernelNodeSetParams ||
            !(update = calloc(1, sizeof *update + bytes)))
            return false;
        *update =
            (struct deferred_update){backlog, kept, context, exec, node, .argument_bytes = bytes};
        backlog = *kept = update;
    }
    memcpy(&update->kernel, kernel, sizeof *kernel);
    arguments_pack(kernel, update->arguments);
    return true;
}

static int make_update(struct deferred_update *update)
{
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, update->arguments, CU_LAUNCH_PARAM_BUFFER_SIZE,
                     &update->argument_bytes, CU_LAUNCH_PARAM_END};
    CUDA_KERNEL_NODE_PARAMS_v2 kernel = update->kernel;
    kernel.kernelParams = NULL;
    kernel.extra = update->argument_bytes ? extra : NULL;
    struct context_visit visit;
    int status = driver_enter(update->context->handle, &visit);
    if (status)
        return status;
    CUresult result = cu.GraphExecKernelNodeSetParams(update->exec, update->node, &kernel);
    driver_leave(&visit);
    return driver_check(result, "update a graph");
}

int backlog_flush(void)
{
    int status = CONCORDIA_OK;
    for (struct deferred_update *update; (update = backlog); free(update)) {
        backlog = update->next;
        *update->kept = NULL;
        if (!status)
            status = make_update(update);
    }
    return status;
}
