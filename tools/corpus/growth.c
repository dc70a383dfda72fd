#include "tools/corpus/growth.h"

#include <inttypes.h>
#include <stdlib.h>

#include "interpose/code/gpus.h"
#include "tools/ckptctl/common/output.h"

/* What the driver would say of such a GPU's multiprocessors. */
static struct gpu gpu_of(unsigned architecture)
{
    bool large = architecture == 80 || architecture == 90 || architecture / 10 == 10;
    return (struct gpu){.capability = architecture,
                        .registers = 65536,
                        .warps = architecture < 80 ? 32
                                 : large           ? 64
                                                   : 48};
}

static int add_module(struct growth *growth, const struct gpu *gpu,
                      const struct ptx_outline *outline, const struct assembly *original,
                      const struct assembly *instrumented)
{
    for (size_t i = 0; i < outline->kernel_count; i++) {
        if (outline->kernels[i].opaque)
            continue;
        struct kernel_cost before, after;
        if (assembly_cost(original, outline->kernels[i].name, &before) ||
            assembly_cost(instrumented, outline->kernels[i].name, &after))
            return CONCORDIA_INVALID;
        int64_t added = (int64_t)after.registers - before.registers;
        growth->kernels++;
        growth->registers += added;
        if (added > growth->most_registers)
            growth->most_registers = added;
        growth->fewer_warps += gpu_warps(gpu, after.registers) < gpu_warps(gpu, before.registers);
        if (after.spilled_bytes > before.spilled_bytes) {
            growth->spilling_more++;
            growth->spilled_bytes += after.spilled_bytes - before.spilled_bytes;
        }
    }
    return CONCORDIA_OK;
}

static int assemble_limited(const struct ptxas_job *job, const struct gpu *gpu,
                            const struct ptx_module *module, const struct assembly *original,
                            struct assembly *assembly)
{
    const struct ptx_outline *outline = ptx_outline(module);
    uint32_t *limits = calloc(outline->kernel_count + 1, sizeof *limits);
    int status = limits ? CONCORDIA_OK : fail_memory();
    for (size_t i = 0; i < outline->kernel_count && !status; i++) {
        struct kernel_cost cost;
        status = assembly_cost(original, outline->kernels[i].name, &cost);
        if (!status)
            limits[i] = gpu_register_limit(gpu, cost.registers);
    }
    char *text = NULL;
    size_t length;
    if (!status)
        status = ptx_instrument(module, limits, &text, &length);
    if (!status)
        status = ptxas_run(job, text, assembly);
    free(text);
    free(limits);
    return status;
}

int growth_weigh(const struct ptxas_job *job, unsigned architecture, const char *text,
                 const struct ptx_module *module, const struct assembly *instrumented,
                 struct growth *unlimited, struct growth *limited)
{
    struct gpu gpu = gpu_of(architecture);
    struct assembly original, held_down = {0};
    int status = ptxas_run(job, text, &original);
    if (!status)
        status = assemble_limited(job, &gpu, module, &original, &held_down);
    if (!status)
        status = add_module(unlimited, &gpu, ptx_outline(module), &original, instrumented);
    if (!status)
        status = add_module(limited, &gpu, ptx_outline(module), &original, &held_down);
    assembly_free(&original);
    assembly_free(&held_down);
    return status;
}

void growth_print(const char *label, const struct growth *growth)
{
    if (growth->kernels == 0)
        return;
    print_field(label, "%+.1f registers on average over %s, and %+" PRId64 " at most",
                (double)growth->registers / (double)growth->kernels,
                count_text(growth->kernels, "kernel").text, growth->most_registers);
    print_field("",
                "%" PRIu64 " fit fewer warps; %" PRIu64 " spill more, by %" PRIu64 " bytes in all",
                growth->fewer_warps, growth->spilling_more, growth->spilled_bytes);
}
