#include "tests/ptx/harness.h"

#include <cuda.h>
#include <stdarg.h>
#include <stdio.h>

#include "interpose/ptx/device_hooks.h"
#include "pkernel/cards.h"

#define CU(call) ck_assert_int_eq(call, CUDA_SUCCESS)

/* Within reach of the leak checker. */
static void *keep(void *memory)
{
    static void **kept;
    static size_t count, capacity;
    ck_assert(memory && array_reserve(&kept, &capacity, count + 1, sizeof *kept));
    return kept[count++] = memory;
}

const char *text_of(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    ck_assert_int_ge(vasprintf(&text, format, arguments), 0);
    va_end(arguments);
    return keep(text);
}

static struct ptx_module *module_of(const char *text)
{
    struct ptx_module *module;
    ck_assert_msg(!ptx_read(text, strlen(text), &module), "%.300s", error_message());
    return keep(module);
}

const struct ptx_outline *outline_of(const char *text)
{
    return ptx_outline(module_of(text));
}

const char *instrumented(const char *text, const uint32_t *register_limits)
{
    char *result;
    size_t length;
    ck_assert_msg(!ptx_instrument(module_of(text), register_limits, &result, &length), "%.300s",
                  error_message());
    ck_assert_uint_eq(strlen(result), length);
    return keep(result);
}

unsigned occurrences(const char *text, const char *part)
{
    unsigned count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static struct {
    CUdeviceptr memory;
    struct device_hooks hooks;
    uint64_t *before, *expected, *found;
    unsigned char *cards;
} rig;

static void set_up_rig(void)
{
    CUcontext context;
    CUdeviceptr cards, hold;
    CU(cuInit(0));
    CU(cuDevicePrimaryCtxRetain(&context, 0));
    CU(cuCtxSetCurrent(context));
    CU(cuMemAlloc(&rig.memory, TRIAL_BYTES));
    CU(cuMemAlloc(&cards, CARD_TABLE_BYTES));
    CU(cuMemAlloc(&hold, sizeof(struct hold)));
    CU(cuMemsetD8(hold, 0, sizeof(struct hold)));
    rig.hooks = (struct device_hooks){cards, hold};
    rig.before = keep(malloc(TRIAL_BYTES));
    rig.expected = keep(malloc(TRIAL_BYTES));
    rig.found = keep(malloc(TRIAL_BYTES));
    rig.cards = keep(malloc(CARD_TABLE_BYTES));
    uint64_t seed = 1;
    /* As floats these are small and finite, since a NaN's bits may differ from run to run. */
    for (size_t i = 0; i < TRIAL_BYTES / sizeof *rig.before; i++)
        rig.before[i] = test_random(&seed) & UINT64_C(0xbfffffffbfffffff);
}

struct launch {
    const char *kernel;
    unsigned blocks, threads;
};

static void run(const char *text, struct launch launch, bool with_hooks, uint64_t *result)
{
    CUmodule module;
    CUfunction function;
    CUdeviceptr hooks, zero = 0;
    CU(cuModuleLoadData(&module, text));
    CU(cuModuleGetFunction(&function, module, launch.kernel));
    if (with_hooks) {
        CU(cuModuleGetGlobal(&hooks, NULL, module, DEVICE_HOOKS_SYMBOL));
        CU(cuMemcpyHtoD(hooks, &rig.hooks, sizeof rig.hooks));
    }
    CU(cuMemcpyHtoD(rig.memory, rig.before, TRIAL_BYTES));
    CU(cuLaunchKernel(function, launch.blocks, 1, 1, launch.threads, 1, 1, 4096, NULL,
                      (void *[]){&rig.memory, &zero, &zero}, NULL));
    CU(cuMemcpyDtoH(result, rig.memory, TRIAL_BYTES));
    CU(cuModuleUnload(module));
}

static struct trial judge_cards(const char *kernel)
{
    struct trial trial = {0};
    CU(cuMemcpyDtoH(rig.cards, rig.hooks.cards, CARD_TABLE_BYTES));
    for (uint64_t at = 0, length; at < TRIAL_BYTES; at += length) {
        CUdeviceptr address = rig.memory + at;
        length = min_u64(CARD_BYTES - address % CARD_BYTES, TRIAL_BYTES - at);
        bool changed = memcmp((char *)rig.before + at, (char *)rig.found + at, length) != 0;
        bool set = rig.cards[card_of(address)] && rig.cards[summary_of(address)];
        if (changed && !set)
            ck_abort_msg("%s changed the card at offset %#zx, and did not mark it", kernel,
                         (size_t)at);
        trial.changed_cards += changed;
        trial.set_cards += set;
    }
    return trial;
}

struct trial trial_run(const char *text, const char *kernel, unsigned blocks, unsigned threads)
{
    if (!rig.memory)
        set_up_rig();
    struct launch launch = {kernel, blocks, threads};
    const char *rewritten = instrumented(text, NULL);
    CU(cuMemsetD8(rig.hooks.cards, 0, CARD_TABLE_BYTES));
    run(text, launch, false, rig.expected);
    for (int with_hooks = 0; with_hooks <= 1; with_hooks++) {
        run(rewritten, launch, with_hooks, rig.found);
        ck_assert_msg(memcmp(rig.found, rig.expected, TRIAL_BYTES) == 0,
                      "once rewritten, %s gives other results", kernel);
    }
    return judge_cards(kernel);
}

uint32_t first_word_after(const char *text, const char *kernel)
{
    if (!rig.memory)
        set_up_rig();
    run(text, (struct launch){kernel, 1, 1}, false, rig.found);
    return (uint32_t)rig.found[0];
}
