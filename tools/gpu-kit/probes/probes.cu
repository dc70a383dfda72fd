// The probes' kernels. Every spin ends at a `limit`, in nanoseconds.
#include "rig.cuh"

#define WORD_STRIDE 32 // as in rig/gpu.h

__device__ u64 now()
{
    u64 time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

__device__ unsigned load_acquire(const unsigned *word)
{
    unsigned value;
    asm volatile("ld.acquire.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
}

__device__ unsigned load_relaxed(const unsigned *word)
{
    unsigned value;
    asm volatile("ld.relaxed.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
}

__device__ void store_release(unsigned *word, unsigned value)
{
    asm volatile("st.release.sys.global.u32 [%0], %1;" : : "l"(word), "r"(value) : "memory");
}

// ---- Stand-ins for a resident executor and its neighbours ----

// Holds a block on an SM. Here and below, `state` becomes 1, then 2 as the kernel leaves.
KERNEL spin(unsigned *state, const unsigned *stop, u64 limit)
{
    if (threadIdx.x == 0) {
        store_release(state, 1);
        for (u64 end = now() + limit; !load_acquire(stop) && now() < end;)
            __nanosleep(500);
        store_release(state, 2);
    }
    __syncthreads();
}

KERNEL occupy(u64 limit)
{
    if (threadIdx.x == 0)
        for (u64 end = now() + limit; now() < end;)
            __nanosleep(500);
    __syncthreads();
}

// Ends when all of its blocks are on the device at once, as a grid-wide barrier does.
KERNEL meet(unsigned *arrived, u64 limit)
{
    if (threadIdx.x == 0) {
        atomicAdd(arrived, 1);
        for (u64 end = now() + limit; load_acquire(arrived) < gridDim.x && now() < end;)
            __nanosleep(500);
    }
    __syncthreads();
}

KERNEL raise_word(unsigned *word)
{
    store_release(word, 1);
}

template <int WORDS> __device__ void use_stack(unsigned *out, u64 index)
{
    volatile unsigned stack[WORDS];
    stack[index % WORDS] = threadIdx.x;
    *out = stack[index % WORDS];
}

KERNEL stack_4k(unsigned *out, u64 index)
{
    use_stack<1024>(out, index);
}

KERNEL stack_6k(unsigned *out, u64 index)
{
    use_stack<1536>(out, index);
}

__device__ unsigned a_global;

// ---- Gates ----

// Thread i answers doorbell i by copying it to done word i, until `stop` is set. It then still
// serves its doorbell up to `last`, as an executor that parks serves the gates it has accepted.
KERNEL serve_gates(unsigned *state, const unsigned *stop, const unsigned *last,
                   const unsigned *doorbells, unsigned *dones, u64 limit)
{
    const unsigned *doorbell = doorbells + threadIdx.x * WORD_STRIDE;
    unsigned *done = dones + threadIdx.x * WORD_STRIDE;
    if (threadIdx.x == 0)
        store_release(state, 1);
    unsigned served = 0, idle = 0;
    for (u64 end = now() + limit; now() < end;) {
        unsigned rung = load_acquire(doorbell);
        if (rung != served) {
            store_release(done, served = rung);
            idle = 0;
        } else if (++idle % 64 == 0 && load_acquire(stop) && served >= load_acquire(last)) {
            break; // looked at seldom, since each look is a trip over the bus
        }
    }
    __syncthreads();
    if (threadIdx.x == 0)
        store_release(state, 2);
}

// ---- Bandwidth ----

#define IN_FLIGHT 8 // loads of 16 bytes, for each thread

// `count` is a multiple of IN_FLIGHT times the block's size.
template <bool WRITE> __device__ void stream_vectors(uint4 *to, const uint4 *from, u64 count)
{
    u64 chunk = (u64)IN_FLIGHT * blockDim.x;
    unsigned sum = 0;
    for (u64 at = blockIdx.x * chunk + threadIdx.x; at < count; at += gridDim.x * chunk) {
        uint4 vectors[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            vectors[i] = __ldcg(from + at + i * blockDim.x);
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            if (WRITE)
                to[at + i * blockDim.x] = vectors[i];
            sum += vectors[i].x + vectors[i].y + vectors[i].z + vectors[i].w;
        }
    }
    if (!WRITE)
        to[blockIdx.x * blockDim.x + threadIdx.x].x = sum;
}

KERNEL __launch_bounds__(1024, 1) read_vectors(uint4 *sums, const uint4 *from, u64 count)
{
    stream_vectors<false>(sums, from, count);
}

KERNEL __launch_bounds__(1024, 1) copy_vectors(uint4 *to, const uint4 *from, u64 count)
{
    stream_vectors<true>(to, from, count);
}

// ---- Stale caches ----

KERNEL set_words(unsigned *words, u64 value)
{
    words[threadIdx.x] = value;
}

// In the order of staleness.c's names.
__device__ unsigned load_as(u64 kind, const unsigned *word)
{
    unsigned value;
    if (kind == 0)
        asm volatile("ld.global.cg.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    else if (kind == 1)
        asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    else if (kind == 2)
        asm volatile("ld.global.ca.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    else
        asm volatile("ld.global.nc.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
}

// Says that it is ready for round r, waits for the doorbell, and counts the words that are not r.
// It has no fence but the acquire under test, since any fence may empty the cache.
KERNEL count_stale(const unsigned *data, volatile unsigned *ready, const unsigned *doorbell,
                   unsigned *counts, u64 rounds, u64 kind, u64 acquire, u64 limit)
{
    unsigned stale = 0;
    u64 end = now() + limit;
    for (unsigned round = 1; round <= rounds; round++) {
        if (threadIdx.x == 0) {
            *ready = round;
            for (unsigned rung = 0; rung < round && now() < end;)
                rung = acquire ? load_acquire(doorbell) : load_relaxed(doorbell);
        }
        __syncthreads();
        stale += load_as(kind, data + threadIdx.x) != round;
        __syncthreads();
    }
    counts[threadIdx.x] = stale;
}

// ---- Registered memory ----

// Fills slot n % slots with n, then publishes n, for n from 1. A thread writes one word of each.
KERNEL write_records(unsigned *published, unsigned *records, u64 slots, u64 limit)
{
    __shared__ bool late;
    u64 end = now() + limit;
    for (unsigned n = 1;; n++) {
        records[n % slots * blockDim.x + threadIdx.x] = n;
        __threadfence_system();
        __syncthreads();
        if (threadIdx.x == 0) {
            store_release(published, n);
            late = now() > end;
            __nanosleep(1000);
        }
        __syncthreads();
        if (late)
            break;
    }
}
