#include "interpose/code/kernels.h"

#include <stdio.h>

#include "base/driver.h"
#include "base/error.h"
#include "interpose/code/registry.h"
#include "interpose/program/mode.h"
#include "interpose/program/streams.h"
#include "pkernel/parking.h"

/* A captured graph names a CUkernel by its function, which the program may never have looked up. */
static void define_function(struct meaning is, struct context *context, const void *kernel)
{
    struct context_visit visit;
    if (driver_enter(context->handle, &visit))
        return;
    CUfunction function;
    parking_begin();
    CUresult result = cu.KernelGetFunction(&function, (CUkernel)kernel);
    parking_end();
    driver_leave(&visit);
    is.home = context;
    if (result == CUDA_SUCCESS && function != kernel)
        registry_define(function, is);
}

/* NULL, or a clause. */
static const char *why_opaque(struct meaning is, struct context *context, const void *handle)
{
    if (is.home && is.home != context)
        return "it was launched outside the context that it was loaded in";
    const char *unbound = registry_enter(is.code, context);
    if (!is.home)
        define_function(is, context, handle);
    if (unbound || is.kernel->marks)
        return unbound;
    return is.kernel->opaque ? is.kernel->opaque : "it is not in its module's PTX";
}

static const char *describe(struct kernel *kernel, const char *why)
{
    char *phrase;
    registry_lock();
    bool is_news =
        !kernel->phrase && asprintf(&phrase, "the kernel %s (%s)", kernel->name, why) >= 0;
    if (is_news)
        kernel->phrase = phrase;
    phrase = kernel->phrase;
    registry_unlock();
    if (is_news && hook_settings()->audit)
        notice("the kernel %s is opaque: %s", kernel->name, why);
    return phrase ? phrase : "an opaque kernel";
}

static struct handle *meet(struct meaning is, struct context *context, const void *handle)
{
    const char *why = why_opaque(is, context, handle);
    is.opaque = why ? describe(is.kernel, why) : NULL;
    is.home = context;
    registry_lock();
    struct handle *entry = handles_find(handle, context);
    if (!entry)
        entry = handles_add(handle, context, is);
    registry_unlock();
    return entry;
}

/* An entry with no meaning records that it has been mentioned. */
static void mention_unknown(const void *handle)
{
    if (!hook_settings()->audit || handles_find(handle, NULL))
        return;
    registry_lock();
    bool is_news = !handles_find(handle, NULL) && handles_add(handle, NULL, (struct meaning){0});
    registry_unlock();
    if (is_news)
        notice("the kernel at %p is opaque: it was not seen being loaded", handle);
}

__attribute__((cold, noinline)) static struct handle *
find(struct meaning is, struct context *context, const void *handle)
{
    if (!is.kernel || !context) {
        mention_unknown(handle);
        return NULL;
    }
    struct handle *entry = handles_find(handle, context);
    return entry ? entry : meet(is, context, handle);
}

const char *kernel_prepare(struct context *context, const void *handle)
{
    const struct handle *entry = find(registry_meaning(handle), context, handle);
    return entry ? entry->is.opaque : KERNEL_UNKNOWN;
}

struct handle *kernel_for_launch(const void *handle, CUstream stream)
{
    const struct handle *known = handles_find(handle, NULL);
    if (!known || !known->is.kernel)
        return find((struct meaning){0}, NULL, handle);
    struct context *context = known->is.home ? known->is.home : stream_context(stream);
    struct handle *entry = context ? handles_find(handle, context) : NULL;
    return entry ? entry : find(known->is, context, handle);
}
