#include "tools/ckptctl/kernels/verdict.h"

#include <stdio.h>

#include "base/util.h"
#include "interpose/code/source.h"
#include "interpose/image/target.h"

struct part_text part_text(const struct image_part *part)
{
    static const char *const kinds[] = {
        [CODE_PTX] = "PTX", [CODE_CUBIN] = "cubin", [CODE_OTHER] = "IR"};
    struct part_text result;
    snprintf(result.text, sizeof result.text, "%s %s",
             target_text(part->architecture, part->variant).text, kinds[part->kind]);
    return result;
}

/* Asks the loader itself, so that the two cannot disagree. */
static int loader_ptx(const struct image *image, unsigned capability, bool force,
                      struct module_verdict *verdict, size_t *length)
{
    struct gpus gpus = {.at = {{.capability = capability}}, .count = 1};
    struct source source;
    int status = source_choose(image, &gpus, force, (struct jit_arguments){0}, &source);
    verdict->text = source.text;
    *length = source.length;
    return status;
}

static int make_kernels(struct module_verdict *verdict, size_t count)
{
    verdict->kernels = calloc(count + 1, sizeof *verdict->kernels);
    if (!verdict->kernels)
        return fail_memory();
    verdict->kernel_count = count;
    return CONCORDIA_OK;
}

static int list_ptx(struct module_verdict *verdict, size_t length)
{
    int status = ptx_read(verdict->text, length, &verdict->ptx);
    if (status)
        return status;
    const struct ptx_outline *outline = ptx_outline(verdict->ptx);
    status = make_kernels(verdict, outline->kernel_count);
    for (size_t i = 0; i < verdict->kernel_count; i++) {
        const struct ptx_kernel *kernel = &outline->kernels[i];
        verdict->kernels[i] = (struct kernel_verdict){
            kernel->name, kernel->opaque ? VERDICT_OPAQUE : VERDICT_TRACEABLE, kernel->opaque,
            kernel->opaque};
    }
    return status;
}

static int list_cubin(struct module_verdict *verdict, const char *code, size_t length)
{
    int status = cubin_read(code, length, &verdict->cubin);
    if (!status)
        status = make_kernels(verdict, verdict->cubin.kernel_count);
    for (size_t i = 0; i < verdict->kernel_count; i++)
        verdict->kernels[i].name = verdict->cubin.kernels[i].name;
    return status;
}

static int blame(const struct image_part *part, int status)
{
    return status ? fail(status, "its %s: %s", part_text(part).text, error_message()) : status;
}

/* Gives all the kernels of a part one verdict, for the module's reason. */
static int list_all_as(enum verdict outcome, const struct image_part *part,
                       struct module_verdict *verdict)
{
    char *code;
    size_t length;
    int status = image_unpack(part, &code, &length);
    if (!status && part->kind == CODE_PTX) {
        verdict->text = code;
        status = list_ptx(verdict, length);
    } else if (!status) {
        status = list_cubin(verdict, code, length);
        free(code);
    }
    for (size_t i = 0; i < verdict->kernel_count; i++) {
        struct kernel_verdict *kernel = &verdict->kernels[i];
        *kernel = (struct kernel_verdict){kernel->name, outcome, verdict->reason, verdict->reason};
    }
    return blame(part, status);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct kernel_verdict *)left)->name,
                  ((const struct kernel_verdict *)right)->name);
}

/* The kernels are a cubin's. Finds out what would become of each if its PTX ran instead. */
static int try_forcing(const struct image *image, unsigned capability,
                       struct module_verdict *verdict)
{
    size_t length;
    const struct image_part *ptx = image_choose_ptx(image, capability);
    int status = loader_ptx(image, capability, true, verdict, &length);
    if (status == CONCORDIA_UNSUPPORTED) {
        snprintf(verdict->reason, sizeof verdict->reason, "%s", error_message());
        return CONCORDIA_OK;
    }
    snprintf(verdict->reason, sizeof verdict->reason, "the driver prefers its %s",
             part_text(verdict->runs).text);
    if (!status)
        status = ptx_read(verdict->text, length, &verdict->ptx);
    for (size_t i = 0; i < verdict->kernel_count; i++)
        verdict->kernels[i].forced_reason =
            status ? "its PTX cannot be read" : "its PTX lacks this kernel";
    if (status)
        return blame(ptx, status);

    qsort(verdict->kernels, verdict->kernel_count, sizeof *verdict->kernels, compare_names);
    const struct ptx_outline *outline = ptx_outline(verdict->ptx);
    for (size_t i = 0; i < outline->kernel_count; i++) {
        struct kernel_verdict key = {.name = outline->kernels[i].name};
        struct kernel_verdict *kernel =
            bsearch(&key, verdict->kernels, verdict->kernel_count, sizeof key, compare_names);
        if (kernel)
            kernel->forced_reason = outline->kernels[i].opaque;
    }
    return CONCORDIA_OK;
}

/* Any part will do to name the kernels, and a cubin is the quickest to read. */
static const struct image_part *part_to_list(const struct image *image)
{
    const struct image_part *found = NULL;
    for (size_t i = 0; i < image->part_count; i++)
        if (image->parts[i].kind == CODE_CUBIN || (image->parts[i].kind == CODE_PTX && !found))
            found = &image->parts[i];
    return found;
}

static int judge(const struct found_module *module, unsigned capability,
                 struct module_verdict *verdict)
{
    const struct image *image = &module->image;
    verdict->runs = image_choose(image, capability);
    if (!verdict->runs) {
        snprintf(verdict->reason, sizeof verdict->reason, "it has no code for sm_%u", capability);
        const struct image_part *part = part_to_list(image);
        return part ? list_all_as(VERDICT_ABSENT, part, verdict) : CONCORDIA_OK;
    }
    if (module->is_relocatable) {
        strcpy(verdict->reason, "it is relocatable, and a device link makes a cubin of it");
        return list_all_as(VERDICT_OPAQUE, verdict->runs, verdict);
    }

    size_t length;
    if (loader_ptx(image, capability, false, verdict, &length) == CONCORDIA_OK)
        return blame(verdict->runs, list_ptx(verdict, length));
    snprintf(verdict->reason, sizeof verdict->reason, "%s", error_message());
    int status = list_all_as(VERDICT_OPAQUE, verdict->runs, verdict);
    if (status || verdict->runs->kind == CODE_PTX || verdict->kernel_count == 0)
        return status;
    return try_forcing(image, capability, verdict);
}

int module_judge(const struct found_module *module, unsigned capability,
                 struct module_verdict *verdict)
{
    *verdict = (struct module_verdict){0};
    int status = module->damage ? fail(CONCORDIA_INVALID, "%s", module->damage)
                                : judge(module, capability, verdict);
    if (status)
        snprintf(verdict->error, sizeof verdict->error, "%s", error_message());
    return status == CONCORDIA_SYSTEM ? status : CONCORDIA_OK;
}

void module_verdict_free(struct module_verdict *verdict)
{
    free(verdict->kernels);
    cubin_free(&verdict->cubin);
    if (verdict->ptx)
        ptx_free(verdict->ptx);
    free(verdict->text);
}
