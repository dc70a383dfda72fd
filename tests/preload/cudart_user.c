/* Starts NVIDIA's runtime library: the one that is linked in, or the one named. For lookups.sh. */
#include <dlfcn.h>
#include <stdio.h>

/* Weak, so that the program also links without the static library. */
__attribute__((weak)) int cudaMalloc(void **address, size_t bytes);

int main(int argc, char **argv)
{
    void *library = argc > 1 ? dlopen(argv[1], RTLD_NOW) : NULL, *address;
    __typeof__(cudaMalloc) *allocate = library ? dlsym(library, "cudaMalloc") : (void *)cudaMalloc;
    if (!allocate)
        return 1;
    printf("cudaMalloc returned %d\n", allocate(&address, 1));
    return 0;
}
