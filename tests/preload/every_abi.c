/* Asks the driver for every ABI that the toolkit declares, in every way. For lookups.sh. */
#include <dlfcn.h>

#include "base/util.h"
#include "interpose/table/contract.h"

static const struct abi {
    const char *name, *symbol;
    int version;
} abis[] = {
#define ROW(name, suffix, version, stream, ...) {"cu" #name, "cu" #name #suffix #stream, version},
#include "toolkit_abis.def"
};

int main(void)
{
    void *driver = dlopen(DRIVER_SONAME, RTLD_NOW), *function;
    if (!driver)
        return EXIT_FAILURE;
    type_GetProcAddress_v2 *resolve = dlsym(driver, "cuGetProcAddress_v2");
    ((type_Init *)dlsym(driver, "cuInit"))(0);
    for (const struct abi *abi = abis; abi < abis + COUNT_OF(abis); abi++) {
        if (!dlsym(driver, abi->symbol))
            return EXIT_FAILURE;
        for (cuuint64_t flags = 0; flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
             flags++) {
            resolve(abi->name, &function, abi->version, flags, NULL);
            resolve(abi->name, &function, CUDA_VERSION, flags, NULL);
        }
    }
    return EXIT_SUCCESS;
}
