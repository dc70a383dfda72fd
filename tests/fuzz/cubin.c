/* The reader of cubins. */
#include <string.h>

#include "base/error.h"
#include "interpose/image/cubin.h"
#include "tests/fuzz/fuzz.h"

static void check_cubin(const struct cubin *cubin, size_t length)
{
    size_t name_bytes = 0;
    for (size_t i = 0; i < cubin->kernel_count; i++) {
        const struct cubin_kernel *kernel = &cubin->kernels[i];
        name_bytes += strlen(kernel->name);
        for (size_t j = 0; j < kernel->parameter_count; j++)
            require(kernel->parameters[j].offset <= UINT16_MAX &&
                    kernel->parameters[j].bytes <= UINT16_MAX);
    }
    for (size_t i = 0; i < cubin->variable_count; i++)
        name_bytes += strlen(cubin->variables[i]);
    require(name_bytes <= length);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct cubin cubin;
    error_set("%s", "");
    if (cubin_read(bytes, length, &cubin))
        require(error_message()[0]);
    else
        check_cubin(&cubin, length);
    cubin_free(&cubin);
    return 0;
}
