/* Copies of any shape. Each returns as early as the driver's documentation allows. */
#ifndef SOFTGPU_DRIVER_COPY_H
#define SOFTGPU_DRIVER_COPY_H

#include <cuda.h>
#include <stdbool.h>

/* With `wait`, the copy has run on return. Pageable memory is the caller's again in any case. */
CUresult copy_submit(CUstream stream, const CUDA_MEMCPY3D *shape, bool wait);

/* Whether the copy ends in the host's memory, which a call without a stream waits for. */
bool copy_reaches_host(const CUDA_MEMCPY3D *shape);

#endif
