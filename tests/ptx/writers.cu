/* The same few writes, for each compiler to translate in its own way. Needs no header. */
#ifdef __clang__
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define __noinline__ __attribute__((noinline))
#define THREAD __nvvm_read_ptx_sreg_tid_x()
#define atomicAdd(address, value) __nvvm_atom_add_gen_i(address, value)
#else
#define THREAD threadIdx.x
#endif

#define SLICE_WORDS 65536

struct __attribute__((aligned(16))) quad {
    int words[4];
};

/* It cannot know which memory it is given. */
__device__ __noinline__ void store_anywhere(int *where, int value)
{
    *where = value;
}

extern "C" __global__ void writers(int *memory)
{
    __shared__ int staged[64];
    int thread = THREAD, *own = memory + thread * SLICE_WORDS;
    store_anywhere(&staged[thread], thread * 7);
    __syncthreads();
    store_anywhere(own + 2048, staged[63 - thread]);
    if (thread % 3 == 0)
        ((char *)own)[20001] ^= 1;
    *(quad *)(own + 8192) = {{thread, 1, 2, 3}};
    atomicAdd(own + 12288, thread + 1);
    for (int i = 0; i < own[0] % 4 + 4; i++)
        ((float *)own)[16384 + 3000 * i] = i * 0.37f + thread;
}
