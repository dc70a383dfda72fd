// The benchmarks' kernels.
#include "rig.cuh"

// One block for each tensor writes one row.
KERNEL write_token(u64 *first_row, u64 tensor_words, u64 step)
{
    first_row[blockIdx.x * tensor_words + threadIdx.x] =
        random_values(step, blockIdx.x * blockDim.x + threadIdx.x);
}

// Reads as fast as a kernel can: 16 bytes a load, and four loads in flight for each thread.
KERNEL read_all(const ulonglong2 *memory, u64 count, u64 *result)
{
    u64 bits = 0;
    for (u64 i = (u64)blockIdx.x * blockDim.x * 4 + threadIdx.x; i < count;
         i += (u64)gridDim.x * blockDim.x * 4) {
#pragma unroll
        for (unsigned j = 0; j < 4; j++) {
            ulonglong2 words = memory[i + j * blockDim.x];
            bits ^= words.x ^ words.y;
        }
    }
    atomicXor(result, bits);
}

// The twin of the operator in increment.cu.
KERNEL increment(u64 *counter)
{
    atomicAdd(counter, 1);
}

KERNEL add_words(u64 *sum, const u64 *a, const u64 *b, u64 more)
{
    *sum = *a + *b + more;
}
