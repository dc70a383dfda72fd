/* ckptctl kernels: which kernels of a file would be traced. docs/kernels.md is its manual. */
#include <stdlib.h>
#include <string.h>

#include "interpose/image/target.h"
#include "tools/ckptctl/common/command.h"
#include "tools/ckptctl/kernels/report.h"

#define USUAL_CAPABILITY 90

static struct kernels_report report;

/* A GPU has no variant, but people name it by the target that they compile for. */
static bool read_architecture(const char *text, void *value)
{
    char variant;
    return target_parse((struct slice){text, strlen(text)}, value, &variant) &&
           *(unsigned *)value >= 10;
}

static const struct value_type architecture_type = {"GPU", "an architecture such as sm_90",
                                                    read_architecture};

/* The default is the usual GPU, unless the file has nothing for it; then it is the newest named. */
static int consider_for_default(const struct found_module *module, void *context)
{
    unsigned *newest = context;
    if (image_choose(&module->image, USUAL_CAPABILITY))
        return CONCORDIA_BUSY; /* settled, so stop */
    for (size_t i = 0; i < module->image.part_count; i++) {
        const struct image_part *part = &module->image.parts[i];
        if (part->kind != CODE_OTHER && part->architecture > *newest)
            *newest = part->architecture;
    }
    return CONCORDIA_OK;
}

static unsigned default_capability(const char *path)
{
    unsigned newest = 0;
    int status = scan_file(path, consider_for_default, &newest);
    return status || !newest ? USUAL_CAPABILITY : newest;
}

/* The driver falls back on a program's relocatable PTX where its linked cubins do not run. */
static bool is_superseded(const struct found_module *module)
{
    const struct image_part *part = image_choose(&module->image, report.capability);
    return module->is_prelinked && !module->damage && (!part || part->kind == CODE_CUBIN);
}

static int judge_and_report(const struct found_module *module, void *context)
{
    (void)context;
    if (is_superseded(module))
        return CONCORDIA_OK;
    struct module_verdict verdict;
    int status = module_judge(module, report.capability, &verdict);
    if (!status)
        status = kernels_report_module(&report, module, &verdict);
    module_verdict_free(&verdict);
    return status;
}

static int report_kernels(char **operands)
{
    report.path = operands[0];
    report.capability_given = report.capability != 0;
    if (!report.capability_given)
        report.capability = default_capability(report.path);

    int status = scan_file(report.path, judge_and_report, NULL);
    bool failed = exit_code(status) != EXIT_SUCCESS || report.unreadable;
    /* What has been begun is finished, so that it stays valid JSON. */
    if (!status || report.modules)
        failed |= exit_code(kernels_report_end(&report)) != EXIT_SUCCESS;
    tally_free(&report.reasons);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command kernels_command = {
    .name = "kernels",
    .summary = "say which kernels of a file can be traced",
    .description =
        "Says for each kernel in a program, library, object, archive, fatbin, cubin or PTX file\n"
        "whether it is traceable (it can be made to mark what it writes) or opaque (its writes\n"
        "must be found by hashing), and why. It needs no GPU, and runs nothing from the file.",
    .options =
        (const struct command_option[]){
            {"arch", &architecture_type, &report.capability,
             "answer for this GPU (default: sm_90, or if the file has\n"
             "no code for that, its newest architecture)"},
            {"summary", &switch_type, &report.summary_only, "leave out the list of kernels"},
            JSON_OPTION(&report.as_json),
            {0},
        },
    .operands = OPERANDS_FILE,
    .run = report_kernels,
};
