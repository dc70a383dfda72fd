/* The many ways to ask for a copy. */
#include "tools/softgpu/driver/copy.h"
#include "tools/softgpu/driver/entry.h"

#define TO_DEVICE(address) .dstMemoryType = CU_MEMORYTYPE_DEVICE, .dstDevice = (address)
#define TO_HOST(pointer) .dstMemoryType = CU_MEMORYTYPE_HOST, .dstHost = (pointer)
#define TO_ANY(address) .dstMemoryType = CU_MEMORYTYPE_UNIFIED, .dstDevice = (address)
#define FROM_DEVICE(address) .srcMemoryType = CU_MEMORYTYPE_DEVICE, .srcDevice = (address)
#define FROM_HOST(pointer) .srcMemoryType = CU_MEMORYTYPE_HOST, .srcHost = (pointer)
#define FROM_ANY(address) .srcMemoryType = CU_MEMORYTYPE_UNIFIED, .srcDevice = (address)
#define RUN(bytes, ...) \
    (&(CUDA_MEMCPY3D){__VA_ARGS__, .WidthInBytes = (bytes), .Height = 1, .Depth = 1})

/* The members that the kinds of descriptor have in common. */
#define END_2D(copy, end)                                                       \
    .end##MemoryType = (copy)->end##MemoryType, .end##Host = (copy)->end##Host, \
    .end##Device = (copy)->end##Device, .end##XInBytes = (copy)->end##XInBytes, \
    .end##Y = (copy)->end##Y, .end##Pitch = (copy)->end##Pitch
#define ROWS(copy)                                                              \
    END_2D(copy, dst), END_2D(copy, src), .WidthInBytes = (copy)->WidthInBytes, \
                                          .Height = (copy)->Height
#define SLICES(copy)                                                                    \
    (&(CUDA_MEMCPY3D){ROWS(copy), .dstZ = (copy)->dstZ, .dstHeight = (copy)->dstHeight, \
                      .srcZ = (copy)->srcZ, .srcHeight = (copy)->srcHeight,             \
                      .Depth = (copy)->Depth})

static CUresult copy_without_stream(const CUDA_MEMCPY3D *shape)
{
    return copy_submit(NULL, shape, copy_reaches_host(shape));
}

STREAM_ENTRY(CONTEXT | NO_CAPTURE, cuMemcpyHtoD, _v2, 3020, _ptds,
             (CUdeviceptr to, const void *from, size_t bytes), (to, from, bytes))
{
    return copy_submit(NULL, RUN(bytes, TO_DEVICE(to), FROM_HOST(from)), true);
}

STREAM_ENTRY(CONTEXT | NO_CAPTURE, cuMemcpyDtoH, _v2, 3020, _ptds,
             (void *to, CUdeviceptr from, size_t bytes), (to, from, bytes))
{
    return copy_submit(NULL, RUN(bytes, TO_HOST(to), FROM_DEVICE(from)), true);
}

STREAM_ENTRY(CONTEXT | IDLE, cuMemcpyDtoD, _v2, 3020, _ptds,
             (CUdeviceptr to, CUdeviceptr from, size_t bytes), (to, from, bytes))
{
    return copy_submit(NULL, RUN(bytes, TO_DEVICE(to), FROM_DEVICE(from)), false);
}

STREAM_ENTRY(CONTEXT | NO_CAPTURE, cuMemcpy, , 4000, _ptds,
             (CUdeviceptr to, CUdeviceptr from, size_t bytes), (to, from, bytes))
{
    return copy_without_stream(RUN(bytes, TO_ANY(to), FROM_ANY(from)));
}

STREAM_ENTRY(CONTEXT, cuMemcpyHtoDAsync, _v2, 3020, _ptsz,
             (CUdeviceptr to, const void *from, size_t bytes, CUstream stream),
             (to, from, bytes, stream))
{
    return copy_submit(stream, RUN(bytes, TO_DEVICE(to), FROM_HOST(from)), false);
}

STREAM_ENTRY(CONTEXT, cuMemcpyDtoHAsync, _v2, 3020, _ptsz,
             (void *to, CUdeviceptr from, size_t bytes, CUstream stream), (to, from, bytes, stream))
{
    return copy_submit(stream, RUN(bytes, TO_HOST(to), FROM_DEVICE(from)), false);
}

STREAM_ENTRY(CONTEXT, cuMemcpyDtoDAsync, _v2, 3020, _ptsz,
             (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream),
             (to, from, bytes, stream))
{
    return copy_submit(stream, RUN(bytes, TO_DEVICE(to), FROM_DEVICE(from)), false);
}

STREAM_ENTRY(CONTEXT, cuMemcpyAsync, , 4000, _ptsz,
             (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream),
             (to, from, bytes, stream))
{
    return copy_submit(stream, RUN(bytes, TO_ANY(to), FROM_ANY(from)), false);
}

STREAM_ENTRY(CONTEXT, cuMemcpyPeerAsync, , 4000, _ptsz,
             (CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
              size_t bytes, CUstream stream),
             (to, to_context, from, from_context, bytes, stream))
{
    return to_context && from_context ? do_cuMemcpyDtoDAsync_v2(to, from, bytes, stream)
                                      : CUDA_ERROR_INVALID_CONTEXT;
}

STREAM_ENTRY(CONTEXT | NO_CAPTURE, cuMemcpyPeer, , 4000, _ptds,
             (CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
              size_t bytes),
             (to, to_context, from, from_context, bytes))
{
    return do_cuMemcpyPeerAsync(to, to_context, from, from_context, bytes, NULL);
}

#define DESCRIBED_COPY(name, suffix, version, type, shape)                                       \
    STREAM_ENTRY(CONTEXT | NO_CAPTURE, name, suffix, version, _ptds, (const type *copy), (copy)) \
    {                                                                                            \
        return copy ? copy_without_stream(shape) : CUDA_ERROR_INVALID_VALUE;                     \
    }                                                                                            \
    STREAM_ENTRY(CONTEXT, name##Async, suffix, version, _ptsz,                                   \
                 (const type *copy, CUstream stream), (copy, stream))                            \
    {                                                                                            \
        return copy ? copy_submit(stream, shape, false) : CUDA_ERROR_INVALID_VALUE;              \
    }

DESCRIBED_COPY(cuMemcpy2D, _v2, 3020, CUDA_MEMCPY2D, (&(CUDA_MEMCPY3D){ROWS(copy), .Depth = 1}))
DESCRIBED_COPY(cuMemcpy3D, _v2, 3020, CUDA_MEMCPY3D, copy)
DESCRIBED_COPY(cuMemcpy3DPeer, , 4000, CUDA_MEMCPY3D_PEER, SLICES(copy))

STREAM_ENTRY(CONTEXT | NO_CAPTURE, cuMemcpy2DUnaligned, _v2, 3020, _ptds,
             (const CUDA_MEMCPY2D *copy), (copy))
{
    return do_cuMemcpy2D_v2(copy);
}

#if CUDA_VERSION >= 13000

STREAM_ENTRY(CONTEXT, cuMemcpyBatchAsync, _v2, 13000, _ptsz,
             (CUdeviceptr * to, CUdeviceptr *from, size_t *sizes, size_t count,
              CUmemcpyAttributes *attributes, size_t *starts, size_t attribute_count,
              CUstream stream),
             (to, from, sizes, count, attributes, starts, attribute_count, stream))
{
    bool valid = to && from && sizes && attributes && starts && attribute_count && stream;
    CUresult result = valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;

    for (size_t i = count; !result && i-- > 0;) /* a batch has no order */
        result = do_cuMemcpyAsync(to[i], from[i], sizes[i], stream);
    return result;
}

#define BATCH_END(operand, end, extent)                                                         \
    .end##MemoryType = (operand).type == CU_MEMCPY_OPERAND_TYPE_POINTER ? CU_MEMORYTYPE_UNIFIED \
                                                                        : CU_MEMORYTYPE_ARRAY,  \
    .end##Device = (operand).op.ptr.ptr, .end##Height = (operand).op.ptr.layerHeight,           \
    .end##Pitch = (operand).op.ptr.rowLength ? (operand).op.ptr.rowLength : (extent).width

STREAM_ENTRY(CONTEXT, cuMemcpy3DBatchAsync, _v2, 13000, _ptsz,
             (size_t count, CUDA_MEMCPY3D_BATCH_OP *batch, unsigned long long flags,
              CUstream stream),
             (count, batch, flags, stream))
{
    CUresult result = batch && !flags && stream ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;

    for (size_t i = count; !result && i-- > 0;) {
        CUextent3D extent = batch[i].extent;
        CUDA_MEMCPY3D shape = {BATCH_END(batch[i].dst, dst, extent),
                               BATCH_END(batch[i].src, src, extent), .WidthInBytes = extent.width,
                               .Height = extent.height, .Depth = extent.depth};
        result = copy_submit(stream, &shape, false);
    }
    return result;
}

#endif
