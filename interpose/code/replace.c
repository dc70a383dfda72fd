#include "interpose/code/replace.h"

#include "base/error.h"
#include "base/util.h"
#include "interpose/code/rewriting.h"

/* What the original asks of each GPU, and so what its replacement may. */
struct standard {
    const struct gpus *gpus;
    struct kernel_needs (*needs)[GPUS_MAX]; /* for each kernel */
    uint32_t *register_limits;
    unsigned kernel_count; /* as the driver counts */
};

static int measure(struct loaded original, const struct ptx_outline *outline,
                   struct standard *standard)
{
    standard->needs = calloc(outline->kernel_count, sizeof *standard->needs);
    standard->register_limits = calloc(outline->kernel_count, sizeof *standard->register_limits);
    if (!standard->needs || !standard->register_limits)
        return fail_memory();
    standard->kernel_count = loaded_kernel_count(original);
    for (size_t k = 0; k < outline->kernel_count; k++) {
        const char *name = outline->kernels[k].name;
        uint32_t limit = UINT32_MAX;
        for (size_t t = 0; t < standard->gpus->count; t++) {
            const struct gpu *gpu = &standard->gpus->at[t];
            struct kernel_needs *needs = &standard->needs[k][t];
            int status = loaded_measure(original, name, gpu->device, needs);
            if (status)
                return fail(status, "the original %s: %s", name, error_message());
            limit = min_u64(limit, gpu_register_limit(gpu, needs->registers));
        }
        standard->register_limits[k] = limit;
    }
    return CONCORDIA_OK;
}

/* Fewer warps would be slower, and could hang a grid whose blocks wait for each other. */
static int check_kernel(struct loaded replacement, const char *name, const struct gpu *gpu,
                        const struct kernel_needs *before)
{
    struct kernel_needs after;
    int status = loaded_measure(replacement, name, gpu->device, &after);
    if (status)
        return fail(status, "the rewritten %s: %s", name, error_message());
    if (after.largest_block < before->largest_block)
        return fail(CONCORDIA_UNSUPPORTED, "once rewritten, %s takes blocks of %u threads, not %u",
                    name, after.largest_block, before->largest_block);
    if (gpu_warps(gpu, after.registers) < gpu_warps(gpu, before->registers))
        return fail(CONCORDIA_UNSUPPORTED,
                    "once rewritten, %s needs %u registers, not %u, so fewer warps fit", name,
                    after.registers, before->registers);
    return CONCORDIA_OK;
}

static int check(struct loaded replacement, const struct ptx_outline *outline,
                 const struct standard *standard)
{
    unsigned count = loaded_kernel_count(replacement);
    if (count != standard->kernel_count)
        return fail(CONCORDIA_UNSUPPORTED, "its PTX has %u kernels, and its cubin has %u", count,
                    standard->kernel_count);
    int status = CONCORDIA_OK;
    for (size_t k = 0; k < outline->kernel_count; k++)
        for (size_t t = 0; t < standard->gpus->count && !status; t++)
            status = check_kernel(replacement, outline->kernels[k].name, &standard->gpus->at[t],
                                  &standard->needs[k][t]);
    return status;
}

static int load(struct loaded *replacement, const struct source *source, const char *text)
{
    if (source->part.options_bytes == 0)
        return loaded_open(replacement, text, &source->options);
    void *fatbin;
    size_t bytes;
    int status = source_wrap(&source->part, text, &fatbin, &bytes);
    if (!status)
        status = loaded_open(replacement, fatbin, &source->options);
    free(fatbin);
    return status;
}

static int record(struct code *code, const struct ptx_outline *outline)
{
    for (size_t i = 0; i < outline->kernel_count; i++) {
        const char *opaque = outline->kernels[i].opaque;
        struct kernel *kernel = code_kernel(code, outline->kernels[i].name);
        if (!kernel || (opaque && !kernel->opaque && !(kernel->opaque = strdup(opaque))))
            return fail_memory();
        kernel->marks = !kernel->opaque;
    }
    for (size_t i = 0; i < outline->variable_count; i++)
        if (!code_variable(code, outline->variables[i]))
            return fail_memory();
    return CONCORDIA_OK;
}

int code_replace(struct code *code, const struct source *source, const struct gpus *gpus)
{
    struct standard standard = {.gpus = gpus};
    struct loaded replacement = {.is_library = code->loaded.is_library};
    struct rewriting rewriting;
    int status = rewriting_begin(source, gpus, &rewriting);
    if (!status && rewriting.outline.kernel_count == 0)
        status = fail(CONCORDIA_UNSUPPORTED, "its PTX has no kernel");
    if (!status)
        status = measure(code->loaded, &rewriting.outline, &standard);
    if (!status)
        status = rewriting_finish(&rewriting, standard.register_limits);
    if (!status)
        status = load(&replacement, source, rewriting.text);
    if (status)
        goto done;

    status = check(replacement, &rewriting.outline, &standard);
    if (!status)
        status = record(code, &rewriting.outline);
    loaded_close(status ? replacement : code->loaded);
    if (!status) {
        code->loaded = replacement;
        code->is_rewritten = true;
    }
done:
    rewriting_free(&rewriting);
    free(standard.needs);
    free(standard.register_limits);
    return status;
}
