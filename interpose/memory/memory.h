/* The effects of interpose/table/memory.def. */
#ifndef INTERPOSE_MEMORY_MEMORY_H
#define INTERPOSE_MEMORY_MEMORY_H

#include <cuda.h>
#include <stdint.h>

/* ---- allocate.c ---- */

void memory_allocated(CUdeviceptr address, uint64_t bytes);
void memory_allocated_managed(CUdeviceptr address, uint64_t bytes);
void memory_allocated_in(CUstream stream, CUdeviceptr address, uint64_t bytes);
void memory_allocated_by_graph(CUdeviceptr address, uint64_t bytes);
void memory_imported_by_ipc(CUdeviceptr address);
void memory_imported_from_pool(CUdeviceptr address);
void memory_imported_external(CUdeviceptr address, uint64_t bytes);

void memory_attribute_set(CUpointer_attribute attribute, const void *value);

/* Of a pool or a mapping. A `home` of -1 is a device that is not known. */
void memory_access_granted(CUdevice home, const CUmemAccessDesc *access, size_t count);

/* ---- release.c ---- */

/*
 * Before every call with an effect below. Before such a call returns, the driver may give its
 * address or handle to another thread, so the effect forgets only what is older than the call. No
 * list is taken meanwhile (interpose/program/turnstile.h).
 */
void memory_will_be_released(void);

void memory_released(CUdeviceptr address);
void memory_released_in(CUstream stream, CUdeviceptr address);
void memory_unmapped(CUdeviceptr address, uint64_t bytes);
void array_destroyed(const void *array);
void backing_released(CUmemGenericAllocationHandle handle);

/* This one needs nothing before it. */
void memory_released_by_graph(CUdeviceptr address);

/* ---- mappings.c ---- */

void backing_created(CUmemGenericAllocationHandle handle, uint64_t bytes,
                     const CUmemAllocationProp *properties);
void backing_retained(CUmemGenericAllocationHandle handle);
void mapping_made(CUdeviceptr address, uint64_t bytes, CUmemGenericAllocationHandle handle);
void mapping_access_set(CUdeviceptr address, uint64_t bytes, const CUmemAccessDesc *access,
                        size_t count);

/* ---- arrays.c ---- */

void array_created(CUarray array, const CUDA_ARRAY_DESCRIPTOR *shape);
void array_created_3d(const void *array, const CUDA_ARRAY3D_DESCRIPTOR *shape);

/* 0 if it is not known. */
uint64_t array_element_bytes(CUarray array);

#endif
