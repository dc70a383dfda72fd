// The benchmarks' kernels.
#include "rig.cuh"

// One block for each tensor writes one row.
KERNEL write_token(u64 *first_row, u64 tensor_words, u64 step)
{
    first_row[blockIdx.x * tensor_words + threadIdx.x] =
        random_values(step, blockIdx.x * blockDim.x + threadIdx.x);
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
