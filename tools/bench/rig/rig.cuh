// The kernels that every measuring program has. Each parameter is 64 bits wide.

typedef unsigned long long u64;

#define KERNEL extern "C" __global__ void

// The bit patterns of four bfloat16 values: any sign, a magnitude from 0.5 to 2.
__device__ u64 random_values(u64 seed, u64 index)
{
    u64 bits = (seed * 0x632be59bd9b4e019 + index) * 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits ^= bits >> 27;
    return (bits & 0x80ff80ff80ff80ff) | 0x3f003f003f003f00;
}

KERNEL fill(u64 *memory, u64 count, u64 seed)
{
    for (u64 i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        memory[i] = random_values(seed, i);
}

KERNEL nothing()
{
}
