/* The source of every fixture. */
struct block {
    char bytes[5000];
};

__device__ int calls;
__device__ float table[4] = {1, 2, 3, 4};
__constant__ int scale;

__device__ __noinline__ int scaled(int value)
{
    return value * scale + calls++;
}

extern "C" __global__ void mixed(char c, float *out, short index, double d)
{
    __shared__ int staged[32];
    staged[index] = c;
    __syncthreads();
    out[threadIdx.x] = scaled(staged[c]) + table[index] + d;
}

/* Over 4 KiB of parameters are described by another record. */
extern "C" __global__ void large(int *out, block in, int index)
{
    *out = in.bytes[index];
}

extern "C" __global__ void bare()
{
}
