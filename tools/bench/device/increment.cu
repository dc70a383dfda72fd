// The smallest operator whose every run can be counted. Its argument is a counter's address.

__device__ void increment(const void *arguments)
{
    if (threadIdx.x == 0)
        atomicAdd(*(unsigned long long *const *)arguments, 1);
}
