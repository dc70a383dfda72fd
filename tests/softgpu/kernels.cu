/* The kernels that softgpu's tests run. */
#define KERNEL extern "C" __global__ void
#define EVERY_LANE 0xffffffffu

typedef unsigned u32;
typedef unsigned long long u64;

static __device__ u32 acquire(const u32 *word)
{
    u32 value;
    asm volatile("ld.acquire.sys.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
}

static __device__ void release(u32 *word, u32 value)
{
    asm volatile("st.release.sys.u32 [%0], %1;" : : "l"(word), "r"(value) : "memory");
}

static __device__ u64 timer()
{
    u64 now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

static __device__ u32 global_index()
{
    return blockIdx.x * blockDim.x + threadIdx.x;
}

KERNEL increment(u32 *words)
{
    words[global_index()]++;
}

/* Sets words[1], then waits for words[0]. */
KERNEL spin(u32 *words)
{
    if (threadIdx.x == 0) {
        release(&words[1], 1);
        while (!acquire(&words[0]))
            __nanosleep(200);
    }
    __syncthreads();
}

KERNEL count_for_ever(u32 *words)
{
    release(&words[1], 1);
    for (;;)
        asm volatile("");
}

KERNEL wait_for_timer(u64 nanoseconds)
{
    for (u64 start = timer(); timer() - start < nanoseconds;)
        continue;
}

static __device__ __noinline__ u32 block_sum(u32 value)
{
    __shared__ u32 total;

    if (threadIdx.x == 0)
        total = 0;
    __syncthreads();
    for (int distance = 16; distance; distance /= 2)
        value += __shfl_down_sync(EVERY_LANE, value, distance);
    if (threadIdx.x % 32 == 0)
        atomicAdd(&total, value);
    __syncthreads();
    return total;
}

/* For each doorbell in words[0], sums `data` into words[2 + n] and opens the gate in words[1]. */
KERNEL serve(u32 *words, const u32 *data, u32 rounds)
{
    for (u32 round = 1; round <= rounds; round++) {
        if (threadIdx.x == 0)
            while (acquire(&words[0]) != round)
                __nanosleep(500);
        __syncthreads();
        u32 sum = block_sum(__ldcg(&data[threadIdx.x]));
        if (threadIdx.x == 0) {
            words[2 + round] = sum;
            __threadfence_system();
            release(&words[1], round);
        }
    }
}

/* Each thread waits, with no sleep, for the one after it. */
KERNEL pass_backwards(u32 *out)
{
    __shared__ volatile u32 turn;

    if (threadIdx.x == 0)
        turn = blockDim.x - 1;
    __syncthreads();
    while (turn != threadIdx.x)
        continue;
    *out = *out * 3 + threadIdx.x;
    __threadfence_block();
    turn = threadIdx.x - 1;
}

KERNEL meet_across_blocks(u32 *arrived)
{
    if (threadIdx.x == 0) {
        atomicAdd(arrived, 1);
        while (atomicAdd(arrived, 0) < gridDim.x)
            continue;
    }
    __syncthreads();
}

KERNEL identify(u32 *out)
{
    u32 block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    u32 thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    u32 lane;

    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    out[block * blockDim.x * blockDim.y * blockDim.z + thread] += block << 16 | thread << 8 | lane;
}

KERNEL cooperate(u32 (*out)[12])
{
    u32 i = threadIdx.x, value = 100 + i, *mine = out[i];

    mine[0] = __shfl_up_sync(EVERY_LANE, value, 3);
    mine[1] = __shfl_down_sync(EVERY_LANE, value, 3, 8);
    mine[2] = __shfl_xor_sync(EVERY_LANE, value, 5);
    mine[3] = __shfl_sync(EVERY_LANE, value, i + 1, 16);
    mine[4] = __ballot_sync(EVERY_LANE, i % 3 == 0);
    mine[5] = __all_sync(EVERY_LANE, i < 40) + 2 * __any_sync(EVERY_LANE, i == 33) +
              4 * __uni_sync(EVERY_LANE, i >= 40);
    /* The upper half of a warp meets alone while the lower half already waits for everyone. */
    if (i % 32 >= 16)
        value = __shfl_sync(0xffff0000, value, 31);
    mine[6] = __shfl_xor_sync(EVERY_LANE, value, 16);
    mine[7] = __syncthreads_count(i % 5 == 0);
    mine[8] = (__syncthreads_and(i < 63) != 0) + 2 * (__syncthreads_and(i < 64) != 0);
    mine[9] = (__syncthreads_or(i == 63) != 0) + 2 * (__syncthreads_or(i == 64) != 0);
    if (i >= 50)
        return;
    mine[10] = __syncthreads_count(1);
    mine[11] = __ballot_sync(EVERY_LANE, 1);
}

KERNEL reverse(u32 *words)
{
    extern __shared__ u32 dynamic[];
    __shared__ u32 fixed[3];

    dynamic[threadIdx.x] = words[threadIdx.x];
    fixed[threadIdx.x % 3] = 1000;
    __syncthreads();
    words[threadIdx.x] = dynamic[blockDim.x - 1 - threadIdx.x] + fixed[(threadIdx.x + 1) % 3];
}

KERNEL use_atomics(u32 *words, u64 *wide, float *real)
{
    u32 i = global_index();

    atomicAdd(&words[0], i);
    atomicOr(&words[1], 1u << i % 31);
    atomicMax(&words[2], i);
    atomicMin((int *)&words[3], -(int)i);
    atomicXor(&words[4], i * i);
    atomicInc(&words[5], 99);
    atomicAdd(&words[7], atomicCAS(&words[6], 0, i + 1) == 0);
    atomicAdd(wide, (u64)i << 32);
    atomicAdd(real, 0.5f);
}

struct record {
    double weight;
    char tag;
    short items[7];
};

static __device__ __noinline__ record rotated(record from, u32 by)
{
    record to = from;

    for (u32 i = 0; i < 7; i++)
        to.items[(i + by) % 7] = from.items[i];
    to.weight *= to.tag;
    return to;
}

KERNEL pass_records(char bias, record from, record *out)
{
    from.tag += bias;
    out[threadIdx.x] = rotated(from, threadIdx.x);
}

static __device__ __noinline__ u32 fibonacci(u32 n)
{
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

static __device__ __noinline__ u32 square(u32 n)
{
    return n * n;
}

__device__ u32 (*operators[])(u32) = {fibonacci, square, block_sum};
__device__ u32 primes[] = {2, 3, 5, 7};
__device__ u32 *third_prime = &primes[2];
__constant__ u32 scale = 10;

KERNEL apply(u32 *words, u32 which)
{
    words[threadIdx.x] = operators[which](words[threadIdx.x]);
}

KERNEL use_globals(u32 *out)
{
    *out = *third_prime * scale + primes[0]++;
}

static __device__ __noinline__ void add_to(u32 *anywhere, u32 amount)
{
    *anywhere += amount + 100 * __isShared(anywhere) + 1000 * __isLocal(anywhere);
}

KERNEL use_generic_pointers(u32 *words, u32 index)
{
    __shared__ u32 shared;
    u32 local[4] = {1, 2, 3, 4};

    shared = 5;
    add_to(&words[0], 1);
    add_to(&shared, 2);
    add_to(&local[index], 3);
    words[1] = shared;
    words[2] = local[index];
}

KERNEL use_math(const float *in, float (*out)[10])
{
    float x = in[global_index()], *y = out[global_index()];

    y[0] = expf(x);
    y[1] = logf(fabsf(x));
    y[2] = powf(fabsf(x), 1.7f);
    y[3] = sinf(x);
    y[4] = cosf(x * 1e6f);
    y[5] = tanhf(x);
    y[6] = rsqrtf(fabsf(x));
    y[7] = roundf(x);
    y[8] = fmodf(x, 0.7f);
    y[9] = (float)(exp((double)x) * sin((double)x) + log(fabs((double)x)));
}

KERNEL insist(u32 *words)
{
    assert(words[0] == 1);
}

/* Threads before `first` end at once. It is the first to pause: it waits for the last, or votes. */
KERNEL pause_late(u32 *out, u32 first, u32 mask, u32 waits)
{
    u32 index = threadIdx.y * blockDim.x + threadIdx.x, count = blockDim.x * blockDim.y;
    volatile u32 kept[2] = {index, threadIdx.y};
    volatile u32 *mine = out + blockIdx.x * count;
    u32 ballot = 0;

    if (index == first && waits)
        while (!mine[count - 1])
            continue;
    if (index >= first && !waits)
        ballot = __popc(__ballot_sync(mask, 1));
    mine[index] += 1 + (kept[0] << 8 | kept[1] << 16 | ballot << 24);
}
