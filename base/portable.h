/* Lets one header serve both the host's C compiler and NVRTC, which has no standard headers. */
#ifndef BASE_PORTABLE_H
#define BASE_PORTABLE_H

#ifdef __CUDACC__
typedef int int32_t;
typedef long int64_t;
typedef unsigned int uint32_t;
typedef unsigned long uint64_t;
#define SHARED(type) type /* device code reaches these through pkernel/device/memory.cuh only */
#define OWN_LINE alignas(64)
#define PORTABLE static __device__ __forceinline__
#else
#include <assert.h>
#include <stdatomic.h>
#include <stdint.h>
#define SHARED(type) _Atomic type
#define OWN_LINE _Alignas(64)
#define PORTABLE static inline
#endif

#endif
