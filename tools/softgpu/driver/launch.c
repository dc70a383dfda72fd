/* Kernel launches: their checks, their arguments, and the waits that they can hide. */
#include <stdlib.h>
#include <string.h>

#include "tools/softgpu/driver/capture.h"
#include "tools/softgpu/driver/graph.h"
#include "tools/softgpu/driver/limits.h"
#include "tools/softgpu/driver/module.h"
#include "tools/softgpu/driver/stream.h"
#include "tools/softgpu/machine/settings.h"

static bool within(unsigned value, unsigned most)
{
    return value >= 1 && value <= most;
}

static CUresult check_shape(const CUlaunchConfig *config, CUfunction function, bool cooperative)
{
    unsigned threads = config->blockDimX * config->blockDimY * config->blockDimZ;
    unsigned declared = function->ptx->max_threads;

    if (!within(config->gridDimX, GRID_WIDTH_MAX) || !within(config->gridDimY, GRID_HEIGHT_MAX) ||
        !within(config->gridDimZ, GRID_HEIGHT_MAX) ||
        !within(config->blockDimX, BLOCK_THREADS_MAX) ||
        !within(config->blockDimY, BLOCK_THREADS_MAX) ||
        !within(config->blockDimZ, BLOCK_DEPTH_MAX) || threads > BLOCK_THREADS_MAX ||
        (declared && threads > declared) ||
        config->sharedMemBytes > function_dynamic_shared_max(function))
        return CUDA_ERROR_INVALID_VALUE;
    if (threads > function->code->max_threads)
        return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
    if (cooperative &&
        (u64)config->gridDimX * config->gridDimY * config->gridDimZ > RESIDENT_BLOCKS)
        return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
    return CUDA_SUCCESS;
}

static bool copy_packed(struct launch *launch, void **extra)
{
    const void *buffer = NULL;
    const size_t *size = NULL;

    for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
        if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER)
            buffer = extra[1];
        else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE)
            size = extra[1];
        else
            return false;
    }
    if (!buffer || !size || *size < launch->parameter_bytes)
        return launch->parameter_bytes == 0;
    memcpy(launch->parameters, buffer, launch->parameter_bytes);
    return true;
}

static bool copy_arguments(struct launch *launch, const struct ptx_function *kernel,
                           void **arguments, void **extra)
{
    unsigned index = kernel->parameter_count;

    if (extra)
        return !arguments && copy_packed(launch, extra);
    for (const struct ptx_variable *parameter = kernel->parameters; index--;
         parameter = parameter->next) {
        if (!arguments || !arguments[index])
            return false;
        memcpy(launch->parameters + parameter->offset, arguments[index], parameter->bytes);
    }
    return true;
}

static struct launch *launch_create(const CUlaunchConfig *config, CUfunction function)
{
    size_t parameter_bytes = function->ptx->parameter_bytes;
    struct launch *launch = work_create(sizeof *launch + parameter_bytes, grid_run);

    *launch = (struct launch){
        .work = launch->work,
        .entry = function->code->entry,
        .pauses = function->code->translation.pauses,
        .globals = ((CUmodule)function->object.owner)->globals,
        .grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
        .block = {config->blockDimX, config->blockDimY, config->blockDimZ},
        .shared_bytes = function->code->translation.shared_bytes + config->sharedMemBytes,
        .stack_bytes = function->code->translation.stack_bytes,
        .parameter_bytes = (u32)parameter_bytes,
    };
    strncpy(launch->name, function->ptx->name, sizeof launch->name - 1);
    return launch;
}

/* Loading the code, growing local memory and finding room for a whole grid each drain the device.
 */
static CUresult make_room(CUstream stream, CUfunction function, bool cooperative)
{
    size_t *stack_bytes = &stream->context->limits[CU_LIMIT_STACK_SIZE];
    bool grows = function->code->translation.local_bytes > *stack_bytes;

    if (grows)
        *stack_bytes = function->code->translation.local_bytes;
    if (grows || (cooperative && !stream->capture))
        queues_drain();
    return function_load(function);
}

CUresult launch_create_for_node(const struct action *action, CUfunction function,
                                struct work **work)
{
    const CUDA_KERNEL_NODE_PARAMS_v2 *node = &action->kernel;
    CUlaunchConfig config = {node->gridDimX,
                             node->gridDimY,
                             node->gridDimZ,
                             node->blockDimX,
                             node->blockDimY,
                             node->blockDimZ,
                             node->sharedMemBytes,
                             NULL,
                             NULL,
                             0};
    CUresult result = check_shape(&config, function, action->cooperative);

    if (result || (result = code_compile(function->code)) || (result = function_load(function)))
        return result;

    struct launch *launch = launch_create(&config, function);
    *work = &launch->work;
    return copy_arguments(launch, function->ptx, node->kernelParams, node->extra)
               ? CUDA_SUCCESS
               : CUDA_ERROR_INVALID_VALUE;
}

static CUresult launch_kernel(const CUlaunchConfig *config, CUfunction handle, void **arguments,
                              void **extra, bool cooperative)
{
    CUstream stream = stream_find(config->hStream);
    CUfunction function;
    CUresult result = stream ? function_in_context(handle, stream->context, &function)
                             : CUDA_ERROR_INVALID_HANDLE;

    if (result)
        return result;
    if (function_context(function) != stream->context)
        return CUDA_ERROR_INVALID_HANDLE;
    result = check_shape(config, function, cooperative);
    if (result || (result = code_compile(function->code)) ||
        (result = make_room(stream, function, cooperative)))
        return result;
    if (stream->capture)
        return capture_action(
            stream, &(struct action){
                        .type = CU_GRAPH_NODE_TYPE_KERNEL,
                        .kernel = {handle, config->gridDimX, config->gridDimY, config->gridDimZ,
                                   config->blockDimX, config->blockDimY, config->blockDimZ,
                                   config->sharedMemBytes, arguments, extra, NULL, NULL},
                        .cooperative = cooperative,
                        .priority = stream->priority});

    struct launch *launch = launch_create(config, function);
    if (!copy_arguments(launch, function->ptx, arguments, extra)) {
        free(launch);
        return CUDA_ERROR_INVALID_VALUE;
    }
    return submit(config->hStream, &launch->work, machine.launches_block);
}

#define SHAPE_PARAMETERS                                                                   \
    unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y, \
        unsigned block_z, unsigned shared_bytes, CUstream stream
#define SHAPE grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream

STREAM_ENTRY(CONTEXT, cuLaunchKernel, , 4000, _ptsz,
             (CUfunction function, SHAPE_PARAMETERS, void **arguments, void **extra),
             (function, SHAPE, arguments, extra))
{
    return launch_kernel(&(CUlaunchConfig){SHAPE, NULL, 0}, function, arguments, extra, false);
}

STREAM_ENTRY(CONTEXT, cuLaunchCooperativeKernel, , 9000, _ptsz,
             (CUfunction function, SHAPE_PARAMETERS, void **arguments),
             (function, SHAPE, arguments))
{
    return launch_kernel(&(CUlaunchConfig){SHAPE, NULL, 0}, function, arguments, NULL, true);
}

/* Whether a kernel that runs as if the attribute were absent still does all that was asked. */
static bool can_be_ignored(const CUlaunchAttribute *attribute)
{
    switch (attribute->id) {
    case CU_LAUNCH_ATTRIBUTE_IGNORE:
    case CU_LAUNCH_ATTRIBUTE_PRIORITY:
    case CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW:
    case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN:
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP:
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
        return true;
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
        return attribute->value.clusterDim.x == 1 && attribute->value.clusterDim.y == 1 &&
               attribute->value.clusterDim.z == 1;
    default:
        return false;
    }
}

STREAM_ENTRY(CONTEXT, cuLaunchKernelEx, , 11060, _ptsz,
             (const CUlaunchConfig *config, CUfunction function, void **arguments, void **extra),
             (config, function, arguments, extra))
{
    bool cooperative = false;

    if (!config || (config->numAttrs && !config->attrs))
        return CUDA_ERROR_INVALID_VALUE;
    for (unsigned i = 0; i < config->numAttrs; i++) {
        const CUlaunchAttribute *attribute = &config->attrs[i];
        if (attribute->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
            cooperative = attribute->value.cooperative;
        else if (!can_be_ignored(attribute))
            return lacks("launch attributes for clusters, events and updates from the device");
    }
    return launch_kernel(config, function, arguments, extra, cooperative);
}
