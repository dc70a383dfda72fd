// An operator that tells which of its versions ran. Its argument is a word's address.

__device__ void stamp(const void *arguments)
{
    if (threadIdx.x == 0)
        **(volatile unsigned *const *)arguments = VERSION;
}
