#include "interpose/code/kernels.h"

const char *kernel_prepare(struct context *context, const void *handle)
{
    (void)context;
    (void)handle;
    return "a kernel that was not rewritten";
}

void kernels_forget_context(const struct context *context)
{
    (void)context;
}
