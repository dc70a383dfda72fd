/* Has ptxas assemble a seeded sample of a library's modules, instrumented. */
#include "base/hash.h"
#include "base/util.h"
#include "interpose/image/target.h"
#include "tools/ckptctl/common/output.h"
#include "tools/corpus/corpus.h"
#include "tools/corpus/growth.h"

#define OLDEST_ARCHITECTURE 75 /* that ptxas 13 makes code for */

/* Lots from here up are those of large modules. One is taken only if there is no other. */
#define OVERSIZE (UINT64_C(1) << 63)

struct pick {
    uint64_t lot;
    size_t offset;
    unsigned architecture;
    char variant;
    char *text;
};

/* The modules that drew the lowest lots, in order. */
struct sample {
    const struct sample_options *options;
    struct pick *picks;
    size_t count, capacity;
    uint64_t lots_drawn;
    struct growth unlimited, limited;
};

static int draw(struct sample *sample, const struct image_part *part, size_t offset)
{
    sample->lots_drawn++;
    uint64_t lot = part->unpacked_bytes > sample->options->largest_bytes
                       ? OVERSIZE + part->unpacked_bytes
                       : hash64(&sample->lots_drawn, sizeof lot, sample->options->seed) % OVERSIZE;
    struct pick pick = {lot, offset, part->architecture, part->variant, NULL};
    bool full = sample->count == sample->options->modules;
    if (full && pick.lot >= sample->picks[sample->count - 1].lot)
        return CONCORDIA_OK;
    if (!array_reserve(&sample->picks, &sample->capacity, sample->count + 1, sizeof pick))
        return fail_memory();
    size_t length;
    int status = image_unpack(part, &pick.text, &length);
    if (status || !strstr(pick.text, ".entry")) {
        free(pick.text);
        return status;
    }
    if (full)
        free(sample->picks[--sample->count].text);
    size_t at = sample->count++;
    for (; at > 0 && sample->picks[at - 1].lot > pick.lot; at--)
        sample->picks[at] = sample->picks[at - 1];
    sample->picks[at] = pick;
    return CONCORDIA_OK;
}

static int draw_parts(const struct found_module *module, void *context)
{
    struct sample *sample = context;
    int status = CONCORDIA_OK;
    for (size_t i = 0; i < module->image.part_count && !status; i++) {
        const struct image_part *part = &module->image.parts[i];
        if (part->kind == CODE_PTX)
            status = draw(sample, part, module->offset);
    }
    return status;
}

static bool is_refused(const struct ptxas_job *job, const char *text)
{
    struct assembly assembly;
    int status = ptxas_run(job, text, &assembly);
    assembly_free(&assembly);
    return status == CONCORDIA_INVALID;
}

/* Some modules are made to be linked, so that ptxas will not finish even the original. */
static int assemble_like(struct ptxas_job *job, const char *original, const char *text,
                         struct assembly *assembly)
{
    int status = ptxas_run(job, text, assembly);
    if (status != CONCORDIA_INVALID)
        return status;
    job->relocatable = is_refused(job, original);
    assembly_free(assembly);
    return ptxas_run(job, text, assembly);
}

static int assemble(struct sample *sample, const struct pick *pick)
{
    unsigned architecture = max_u64(pick->architecture, OLDEST_ARCHITECTURE);
    struct target_text oldest = target_text(OLDEST_ARCHITECTURE, 0);
    struct ptx_module *module;
    int status = ptx_read(pick->text, strlen(pick->text), &module);
    if (status)
        return status;
    struct ptxas_job job = {
        .program = sample->options->ptxas,
        .target = architecture == pick->architecture ? ptx_outline(module)->target : oldest.text};
    struct assembly assembly = {0};
    char *text = NULL;
    size_t length;
    status = ptx_instrument(module, NULL, &text, &length);
    if (!status)
        status = assemble_like(&job, pick->text, text, &assembly);
    if (!status && assembly.cubin.kernel_count != ptx_outline(module)->kernel_count)
        status = fail(CONCORDIA_INVALID, "ptxas found %zu kernels, and the reader %zu",
                      assembly.cubin.kernel_count, ptx_outline(module)->kernel_count);
    if (!status && sample->options->weigh_registers)
        status = growth_weigh(&job, architecture, pick->text, module, &assembly, &sample->unlimited,
                              &sample->limited);
    assembly_free(&assembly);
    free(text);
    ptx_free(module);
    return status;
}

static int assemble_all(const char *library, struct sample *sample)
{
    if (sample->count == 0)
        return fail(CONCORDIA_INVALID, "%s has no PTX with a kernel", library);
    while (sample->count > 1 && sample->picks[sample->count - 1].lot >= OVERSIZE)
        free(sample->picks[--sample->count].text);
    size_t refused = 0, bytes = 0;
    for (const struct pick *pick = sample->picks; pick < sample->picks + sample->count; pick++) {
        int status = assemble(sample, pick);
        if (status == CONCORDIA_SYSTEM)
            return status;
        if (status)
            print_field("  refused", "%s at 0x%zx: %s",
                        target_text(pick->architecture, pick->variant).text, pick->offset,
                        error_message());
        refused += status != CONCORDIA_OK;
        bytes += strlen(pick->text);
    }
    print_field("  assembled", "%zu of %s, from %.2f MB of PTX", sample->count - refused,
                count_text(sample->count, "module").text, (double)bytes / 1e6);
    growth_print("  no limits", &sample->unlimited);
    growth_print("  with limits", &sample->limited);
    return refused ? fail(CONCORDIA_INVALID, "%s has %s refused", library,
                          count_text(refused, "module").text)
                   : CONCORDIA_OK;
}

int sample_assemble(const char *library, const struct sample_options *options)
{
    struct sample sample = {.options = options};
    int status = scan_file(library, draw_parts, &sample);
    if (!status)
        status = assemble_all(library, &sample);
    for (size_t i = 0; i < sample.count; i++)
        free(sample.picks[i].text);
    free(sample.picks);
    return status;
}
