#include "interpose/code/options.h"

#include <stdint.h>

#include "base/error.h"

/* CUDA 12.0 does not declare them all. */
enum {
    JIT_POSITION_INDEPENDENT_CODE = 30,
    JIT_MIN_CTA_PER_SM,
    JIT_MAX_THREADS_PER_BLOCK,
    JIT_OVERRIDE_DIRECTIVE_VALUES,
    JIT_SPLIT_COMPILE
};

enum treatment {
    OPTION_KEPT,    /* a number */
    OPTION_DROPPED, /* it only reports, and the program has had its report */
    OPTION_REFUSED  /* it points to the program's memory, or is newer than this list */
};

static enum treatment treatment_of(unsigned name)
{
    switch (name) {
    case CU_JIT_MAX_REGISTERS:
    case CU_JIT_THREADS_PER_BLOCK: /* by now, the number that the compiler did aim for */
    case CU_JIT_OPTIMIZATION_LEVEL:
    case CU_JIT_TARGET:
    case CU_JIT_FALLBACK_STRATEGY:
    case CU_JIT_GENERATE_DEBUG_INFO:
    case CU_JIT_GENERATE_LINE_INFO:
    case CU_JIT_CACHE_MODE:
    case CU_JIT_NEW_SM3X_OPT:
    case CU_JIT_FAST_COMPILE:
    case JIT_POSITION_INDEPENDENT_CODE:
    case JIT_MIN_CTA_PER_SM:
    case JIT_MAX_THREADS_PER_BLOCK:
    case JIT_OVERRIDE_DIRECTIVE_VALUES:
    case JIT_SPLIT_COMPILE:
        return OPTION_KEPT;
    case CU_JIT_WALL_TIME:
    case CU_JIT_INFO_LOG_BUFFER:
    case CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES:
    case CU_JIT_ERROR_LOG_BUFFER:
    case CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES:
    case CU_JIT_LOG_VERBOSE:
    case CU_JIT_TARGET_FROM_CUCONTEXT: /* the default; its value may be anything */
        return OPTION_DROPPED;
    default:
        return OPTION_REFUSED;
    }
}

static unsigned index_of(const struct jit_options *options, CUjit_option name)
{
    unsigned i = 0;
    while (i < options->count && options->names[i] != name)
        i++;
    return i;
}

int jit_options_add(struct jit_options *options, struct jit_arguments given)
{
    if (given.count > JIT_OPTIONS_MAX || (given.count && (!given.names || !given.values)))
        return fail(CONCORDIA_UNSUPPORTED, "its %u JIT options cannot be read", given.count);
    for (unsigned i = 0; i < given.count; i++) {
        enum treatment treatment = treatment_of(given.names[i]);
        if (treatment == OPTION_REFUSED)
            return fail(CONCORDIA_UNSUPPORTED, "JIT option %u cannot be given again",
                        given.names[i]);
        if (treatment == OPTION_DROPPED)
            continue;
        unsigned at = index_of(options, given.names[i]);
        options->count += at == options->count;
        options->names[at] = given.names[i];
        /* The rest of the pointer may be garbage, which would spoil the cache's key. */
        options->values[at] = (void *)(uintptr_t)(unsigned)(uintptr_t)given.values[i];
    }
    return CONCORDIA_OK;
}

unsigned jit_options_get(const struct jit_options *options, CUjit_option name, unsigned otherwise)
{
    unsigned at = index_of(options, name);
    return at < options->count ? (unsigned)(uintptr_t)options->values[at] : otherwise;
}

int library_options_check(const CUlibraryOption *names, unsigned count)
{
    /* That the binary is preserved is a hint, and untrue of our text, which the driver must copy.
     */
    for (unsigned i = 0; i < count; i++) {
        if (names[i] == CU_LIBRARY_HOST_UNIVERSAL_FUNCTION_AND_DATA_TABLE)
            return fail(CONCORDIA_UNSUPPORTED, "its library shares function tables with the host");
        if (names[i] != CU_LIBRARY_BINARY_IS_PRESERVED)
            return fail(CONCORDIA_UNSUPPORTED, "library option %u cannot be given again", names[i]);
    }
    return CONCORDIA_OK;
}
