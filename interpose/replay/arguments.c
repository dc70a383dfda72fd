#include "interpose/replay/arguments.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/driver.h"
#include "interpose/code/kernels.h"
#include "interpose/code/registry.h"
#include "interpose/memory/referents.h"
#include "interpose/program/mode.h"
#include "interpose/replay/digest.h"
#include "interpose/replay/replay.h"

#define ARGUMENT_BYTES_MAX 32768
#define ATTRIBUTE_COMPLETION_EVENT 12        /* which CUDA 12.0 does not declare */
#define HOST_ADDRESS_MIN (UINT64_C(1) << 40) /* lower ones are too like sizes and counts */

#define USES_HOST_MEMORY "a kernel is given the address of host memory"

struct argument {
    uint32_t offset, bytes;
    const unsigned char *mask; /* of a struct whose PTX shows what is read */
};

struct signature {
    uint64_t identity;
    size_t count;
    struct argument arguments[];
};

static CUresult ask_for_argument(struct meaning is, void *handle, size_t index,
                                 struct argument *argument)
{
    size_t offset = 0, bytes = 0;
    CUresult result = is.home ? CALL_OPTIONAL(FuncGetParamInfo, handle, index, &offset, &bytes)
                              : CALL_OPTIONAL(KernelGetParamInfo, handle, index, &offset, &bytes);
    *argument = (struct argument){.offset = offset, .bytes = bytes};
    return result || bytes <= ARGUMENT_BYTES_MAX ? result : CUDA_ERROR_NOT_SUPPORTED;
}

/* The driver has no call for the number of arguments, but fails at the first that is not there. */
static struct signature *make_signature(struct meaning is, void *handle)
{
    const struct kernel *kernel = is.kernel;
    size_t count = 0;
    CUresult result;
    while (!(result = ask_for_argument(is, handle, count, &(struct argument){0})))
        count++;
    struct signature *signature =
        result == CUDA_ERROR_INVALID_VALUE
            ? malloc(sizeof *signature + count * sizeof signature->arguments[0])
            : NULL;
    if (!signature)
        return NULL;
    signature->identity = hash64(kernel->name, strlen(kernel->name), is.code->digest);
    DIGEST(&signature->identity, is.code->number); /* each load has its own variables */
    signature->count = count;
    for (size_t i = 0; i < count; i++) {
        struct argument *argument = &signature->arguments[i];
        ask_for_argument(is, handle, i, argument);
        if (kernel->parameter_count == count && kernel->parameters[i].mask &&
            kernel->parameters[i].struct_bytes == argument->bytes)
            argument->mask = kernel->parameters[i].mask;
    }
    return signature;
}

static const struct signature *signature_of(struct meaning is, void *handle)
{
    if (!is.kernel->signature) {
        struct context_visit visit;
        driver_enter(NULL, &visit);
        is.kernel->signature = make_signature(is, handle);
        driver_leave(&visit);
    }
    return is.kernel->signature;
}

/* Where the system lets a GPU reach pageable memory, no call tells of it. */
static bool is_mapped_on_host(uint64_t word)
{
    unsigned char resident;
    return word >= HOST_ADDRESS_MIN && word >> 57 == 0 &&
           mincore((void *)(word - word % (uint64_t)getpagesize()), 1, &resident) == 0;
}

static void digest_struct(struct call *call, const struct argument *argument,
                          const unsigned char *bytes)
{
    static unsigned char masked[ARGUMENT_BYTES_MAX];
    for (uint32_t i = 0; argument->mask && i < argument->bytes; i++)
        masked[i] = bytes[i] & argument->mask[i];
    struct findings found = digest_bytes(&call->structs, argument->mask ? masked : bytes,
                                         argument->bytes, argument->offset);
    if (found.host_address && !hook_settings()->ignores_structs)
        call_doubt(call, USES_HOST_MEMORY ", in a struct or its padding");
}

/* Without PTX a small struct looks like a scalar, so only the commonest scalars are trusted. */
static void digest_word(struct call *call, bool is_scalar, const struct argument *argument,
                        const void *bytes)
{
    uint64_t word, digest = call->digest;
    memcpy(&word, bytes, sizeof word);
    struct findings found = digest_bytes(&digest, &word, sizeof word, 0);
    bool counts = is_scalar || !hook_settings()->ignores_structs;
    if (found.host_address || (counts && !found.device_address && is_mapped_on_host(word)))
        call_doubt(call, USES_HOST_MEMORY);
    if (is_scalar || found.device_address)
        call->digest = digest;
    else
        digest_struct(call, argument, bytes);
}

static void digest_argument(struct call *call, const struct code *code,
                            const struct argument *argument, const void *bytes)
{
    bool is_scalar = code->structs_are_known && !argument->mask;
    if (argument->bytes == sizeof(uint64_t) && !argument->mask)
        digest_word(call, is_scalar, argument, bytes);
    else if (argument->bytes < sizeof(uint64_t) && !argument->mask &&
             (is_scalar || argument->bytes == sizeof(uint32_t)))
        call->digest = hash64(bytes, argument->bytes, call->digest);
    else
        digest_struct(call, argument, bytes);
}

struct packed {
    const char *bytes;
    size_t length;
};

/* NULL bytes: there is no buffer, or the list has something else in it. */
static struct packed unpack(void *const *extra)
{
    struct packed packed = {0};
    for (; extra && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
        if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER)
            packed.bytes = extra[1];
        else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE && extra[1])
            packed.length = *(const size_t *)extra[1];
        else
            return (struct packed){0};
    }
    return packed;
}

static const void *find_argument(const struct signature *signature, size_t index, void **list,
                                 struct packed packed)
{
    const struct argument *argument = &signature->arguments[index];
    if (list)
        return list[index];
    bool fits = packed.bytes && (size_t)argument->offset + argument->bytes <= packed.length;
    return fits ? packed.bytes + argument->offset : NULL;
}

void digest_kernel(struct call *call, const CUDA_KERNEL_NODE_PARAMS_v1 *kernel)
{
    struct meaning is = registry_meaning(kernel->func);
    const struct signature *signature = is.kernel ? signature_of(is, kernel->func) : NULL;
    if (!signature) {
        call_doubt(call, is.kernel ? "the driver does not describe a kernel's arguments, as none "
                                     "before CUDA 12.4 does"
                                   : "it launches " KERNEL_UNKNOWN);
        return;
    }
    call_doubt(call, is.code->doubt);
    call->kernel = is.kernel->name;
    call->subject += signature->identity;
    DIGEST(&call->digest, signature->identity, kernel->gridDimX, kernel->gridDimY, kernel->gridDimZ,
           kernel->blockDimX, kernel->blockDimY, kernel->blockDimZ, kernel->sharedMemBytes,
           is.kernel->cluster_shape);
    struct packed packed = unpack(kernel->extra);
    for (size_t i = 0; i < signature->count; i++) {
        const void *bytes = find_argument(signature, i, kernel->kernelParams, packed);
        if (bytes)
            digest_argument(call, is.code, &signature->arguments[i], bytes);
        else
            call_doubt(call, "a kernel is given its arguments in a way that is not understood");
    }
}

CUDA_KERNEL_NODE_PARAMS_v1 kernel_of_node(const CUDA_KERNEL_NODE_PARAMS_v2 *node)
{
    CUDA_KERNEL_NODE_PARAMS_v1 kernel;
    memcpy(&kernel, node, sizeof kernel); /* with which the later form begins */
    if (!kernel.func)
        kernel.func = (CUfunction)node->kern;
    return kernel;
}

size_t arguments_pack(const CUDA_KERNEL_NODE_PARAMS_v1 *kernel, char *buffer)
{
    const struct signature *signature = registry_meaning(kernel->func).kernel->signature;
    struct packed packed = unpack(kernel->extra);
    size_t end = 0;
    for (size_t i = 0; i < signature->count; i++) {
        const struct argument *argument = &signature->arguments[i];
        const void *bytes = find_argument(signature, i, kernel->kernelParams, packed);
        if (buffer && bytes)
            memcpy(buffer + argument->offset, bytes, argument->bytes);
        end = max_u64(end, argument->offset + argument->bytes);
    }
    return end;
}

void launches_kernel(struct call *call, CUstream stream, const CUDA_KERNEL_NODE_PARAMS_v1 *kernel)
{
    if (!call_is_captured(stream) && call_begin(call, CALL_LAUNCH))
        digest_kernel(call, kernel);
}

/* The others only say how the launch is scheduled. */
static void digest_attribute(struct call *call, const CUlaunchAttribute *attribute)
{
    const CUlaunchAttributeValue *value = &attribute->value;
    if (attribute->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
        DIGEST(&call->digest, value->clusterDim.x, value->clusterDim.y, value->clusterDim.z);
    if (attribute->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT ||
        (int)attribute->id == ATTRIBUTE_COMPLETION_EVENT)
        call_doubt(call, "a launch records an event (cuLaunchKernelEx)");
}

void launches_configured(struct call *call, CUstream stream, const CUlaunchConfig *config,
                         CUfunction function, void **parameters, void **extra)
{
    if (!config)
        return;
    launches_kernel(call, stream,
                    &(CUDA_KERNEL_NODE_PARAMS_v1){function, config->gridDimX, config->gridDimY,
                                                  config->gridDimZ, config->blockDimX,
                                                  config->blockDimY, config->blockDimZ,
                                                  config->sharedMemBytes, parameters, extra});
    for (unsigned i = 0; call->kind && config->attrs && i < config->numAttrs; i++)
        digest_attribute(call, &config->attrs[i]);
}

void sets_attribute(struct call *call, void *handle, CUfunction_attribute attribute, int value)
{
    if (attribute < CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH ||
        attribute > CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)
        return;
    call_hold(call);
    struct kernel *kernel = registry_meaning(handle).kernel;
    if (kernel)
        DIGEST(&kernel->cluster_shape, attribute, (uint32_t)value);
}
