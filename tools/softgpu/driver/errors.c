/* Names and descriptions of the errors that softgpu returns. */
#include "tools/softgpu/driver/entry.h"

#define ERROR(name, description)                            \
    {                                                       \
        CUDA_ERROR_##name, "CUDA_ERROR_" #name, description \
    }

static const struct error {
    CUresult code;
    const char *name, *description;
} errors[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    ERROR(INVALID_VALUE, "an argument is not valid"),
    ERROR(OUT_OF_MEMORY, "out of memory"),
    ERROR(NOT_INITIALIZED, "the driver has not been initialised in this process"),
    ERROR(NO_DEVICE, "there is no device"),
    ERROR(INVALID_DEVICE, "there is no such device"),
    ERROR(INVALID_IMAGE, "the image is not valid"),
    ERROR(INVALID_CONTEXT, "the context is not valid, or none is current"),
    ERROR(MAP_FAILED, "the memory cannot be shared or mapped"),
    ERROR(NO_BINARY_FOR_GPU, "the image has no code for this device"),
    ERROR(UNSUPPORTED_LIMIT, "there is no such limit"),
    ERROR(PEER_ACCESS_UNSUPPORTED, "a device is not its own peer"),
    ERROR(INVALID_PTX, "the PTX cannot be translated"),
    ERROR(JIT_COMPILER_NOT_FOUND, "the host's C compiler failed"),
    ERROR(FILE_NOT_FOUND, "the file cannot be read"),
    ERROR(INVALID_HANDLE, "the handle is not valid"),
    ERROR(ILLEGAL_STATE, "the call is not valid in this state"),
    ERROR(NOT_FOUND, "nothing has that name or address"),
    ERROR(NOT_READY, "the work has not finished"),
    ERROR(ILLEGAL_ADDRESS, "a kernel used an illegal address"),
    ERROR(LAUNCH_OUT_OF_RESOURCES, "the launch needs too many resources"),
    ERROR(ASSERT, "an assertion failed in a kernel"),
    ERROR(HOST_MEMORY_ALREADY_REGISTERED, "the memory is registered already"),
    ERROR(HOST_MEMORY_NOT_REGISTERED, "the memory is not registered"),
    ERROR(HARDWARE_STACK_ERROR, "a kernel overflowed its stack"),
    ERROR(MISALIGNED_ADDRESS, "a kernel used a misaligned address"),
    ERROR(INVALID_ADDRESS_SPACE, "a kernel used an atomic on host memory"),
    ERROR(INVALID_PC, "a kernel jumped to no code"),
    ERROR(LAUNCH_FAILED, "a kernel failed"),
    ERROR(COOPERATIVE_LAUNCH_TOO_LARGE, "the grid's blocks cannot all run at once"),
    ERROR(NOT_PERMITTED, "the call is not permitted here"),
    ERROR(NOT_SUPPORTED, "the operation is not supported"),
    ERROR(STREAM_CAPTURE_UNSUPPORTED, "the call is not permitted during a capture"),
    ERROR(STREAM_CAPTURE_INVALIDATED, "an earlier error ruined the capture"),
    ERROR(STREAM_CAPTURE_MERGE, "two captures would be merged"),
    ERROR(STREAM_CAPTURE_UNMATCHED, "the capture began in another stream"),
    ERROR(STREAM_CAPTURE_UNJOINED, "a stream of the capture has not been joined"),
    ERROR(STREAM_CAPTURE_ISOLATION, "a dependency would cross the capture's boundary"),
    ERROR(STREAM_CAPTURE_IMPLICIT, "the legacy stream would depend on a capture"),
    ERROR(CAPTURED_EVENT, "the event was last recorded in a capture"),
    ERROR(STREAM_CAPTURE_WRONG_THREAD, "the capture began in another thread"),
    ERROR(GRAPH_EXEC_UPDATE_FAILURE, "the executable graph cannot be changed in that way"),
    ERROR(UNKNOWN, "unknown error"),
};

static const struct error *find_error(CUresult code)
{
    static const struct error unknown;

    for (size_t i = 0; i < COUNT_OF(errors); i++)
        if (errors[i].code == code)
            return &errors[i];
    return &unknown;
}

ENTRY(NOTHING, cuGetErrorName, , 6000, (CUresult code, const char **name), (code, name))
{
    return name && (*name = find_error(code)->name) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

ENTRY(NOTHING, cuGetErrorString, , 6000, (CUresult code, const char **text), (code, text))
{
    return text && (*text = find_error(code)->description) ? CUDA_SUCCESS
                                                           : CUDA_ERROR_INVALID_VALUE;
}
