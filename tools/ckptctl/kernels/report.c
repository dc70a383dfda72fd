#include "tools/ckptctl/kernels/report.h"

#include <inttypes.h>
#include <string.h>

#include "interpose/image/target.h"
#include "tools/ckptctl/common/output.h"

static const char *const verdict_names[] = {
    [VERDICT_TRACEABLE] = "traceable", [VERDICT_OPAQUE] = "opaque", [VERDICT_ABSENT] = "absent"};

static void print_text(const char *before, const char *text)
{
    fputs(before, stdout);
    print_plain(stdout, text, strlen(text));
}

static void print_kernel(const struct kernel_verdict *kernel)
{
    printf("  %-11s", verdict_names[kernel->verdict]);
    print_text("", kernel->name);
    if (kernel->reason)
        print_text(": ", kernel->reason);
    if (kernel->reason && !kernel->forced_reason)
        fputs("; CONCORDIA_TRACE=force would trace it", stdout);
    else if (kernel->reason != kernel->forced_reason)
        print_text("; CONCORDIA_TRACE=force would not help, as ", kernel->forced_reason);
    putchar('\n');
}

static void print_module(const struct found_module *module, const struct module_verdict *verdict)
{
    printf("Module at 0x%zx", module->offset);
    if (module->member)
        print_text(" in ", module->member);
    for (size_t i = 0; i < module->image.part_count; i++) {
        const struct image_part *part = &module->image.parts[i];
        printf("%s %s%s", i ? "," : ":", part_text(part).text,
               part == verdict->runs ? " (runs)" : "");
    }
    putchar('\n');
    for (size_t i = 0; i < verdict->kernel_count; i++)
        print_kernel(&verdict->kernels[i]);
}

static void print_summary(const struct kernels_report *report)
{
    const uint64_t *kernels = report->kernels;
    uint64_t present = kernels[VERDICT_TRACEABLE] + kernels[VERDICT_OPAQUE];
    if (!report->summary_only && present + kernels[VERDICT_ABSENT])
        putchar('\n');
    print_field("file", "%s", report->path);
    print_field("GPU", "sm_%u%s", report->capability,
                report->capability_given ? "" : " (--arch chooses another)");
    if (report->unreadable)
        print_field("modules", "%" PRIu64 ", of which %" PRIu64 " cannot be read", report->modules,
                    report->unreadable);
    else
        print_field("modules", "%" PRIu64 "%s", report->modules,
                    report->modules ? "" : ": no device code was found");
    print_field("traceable", "%" PRIu64 " of %s", kernels[VERDICT_TRACEABLE],
                count_text(present, "kernel").text);
    if (report->traceable_if_forced > kernels[VERDICT_TRACEABLE])
        print_field("", "%" PRIu64 " with CONCORDIA_TRACE=force", report->traceable_if_forced);
    print_field("opaque", "%" PRIu64, kernels[VERDICT_OPAQUE]);
    tally_print(&report->reasons);
    if (kernels[VERDICT_ABSENT])
        print_field("absent", "%" PRIu64 " more, with no code for this GPU",
                    kernels[VERDICT_ABSENT]);
}

static json_t *module_json(const struct found_module *module, const struct module_verdict *verdict)
{
    json_t *parts = json_array(), *kernels = json_array();
    for (size_t i = 0; i < module->image.part_count; i++)
        json_array_append_new(parts, json_text(part_text(&module->image.parts[i]).text));
    for (size_t i = 0; i < verdict->kernel_count; i++) {
        const struct kernel_verdict *kernel = &verdict->kernels[i];
        json_array_append_new(
            kernels, json_pack("{so ss so so}", "name", json_text(kernel->name), "verdict",
                               verdict_names[kernel->verdict], "reason", json_text(kernel->reason),
                               "reason_if_forced", json_text(kernel->forced_reason)));
    }
    return json_pack("{so so so so so so}", "offset", json_count(module->offset), "member",
                     json_text(module->member), "parts", parts, "runs",
                     json_text(verdict->runs ? part_text(verdict->runs).text : NULL), "error",
                     json_text(verdict->error[0] ? verdict->error : NULL), "kernels", kernels);
}

static json_t *summary_json(const struct kernels_report *report)
{
    json_t *summary = json_object(), *reasons = json_array();
    json_object_set_new(summary, "path", json_text(report->path));
    json_object_set_new(summary, "arch", json_text(target_text(report->capability, 0).text));
    json_object_set_new(summary, "modules", json_count(report->modules));
    json_object_set_new(summary, "unreadable", json_count(report->unreadable));
    for (size_t i = 0; i < VERDICT_COUNT; i++)
        json_object_set_new(summary, verdict_names[i], json_count(report->kernels[i]));
    json_object_set_new(summary, "traceable_if_forced", json_count(report->traceable_if_forced));
    for (size_t i = 0; i < report->reasons.row_count; i++) {
        const struct tally_row *row = &report->reasons.rows[i];
        json_array_append_new(reasons, json_pack("{so so}", "reason", json_text(row->reason),
                                                 "kernels", json_count(row->count)));
    }
    json_object_set_new(summary, "reasons", reasons);
    return summary;
}

static int print_piece(const char *before, json_t *value)
{
    if (!value)
        return fail_memory();
    fputs(before, stdout);
    json_dumpf(value, stdout, 0);
    json_decref(value);
    return CONCORDIA_OK;
}

int kernels_report_module(struct kernels_report *report, const struct found_module *module,
                          const struct module_verdict *verdict)
{
    int status = CONCORDIA_OK;
    if (!report->summary_only && report->as_json)
        status = print_piece(report->modules ? ",\n" : "{\"modules\": [\n",
                             module_json(module, verdict));
    else if (!report->summary_only && verdict->kernel_count)
        print_module(module, verdict);
    if (verdict->error[0])
        say("%s: at 0x%zx%s%s: %s", report->path, module->offset, module->member ? " in " : "",
            module->member ? module->member : "", verdict->error);

    report->modules++;
    report->unreadable += verdict->error[0] != '\0';
    for (size_t i = 0; i < verdict->kernel_count && !status; i++) {
        const struct kernel_verdict *kernel = &verdict->kernels[i];
        report->kernels[kernel->verdict]++;
        report->traceable_if_forced += !kernel->forced_reason;
        if (kernel->verdict == VERDICT_OPAQUE)
            status = tally_add(&report->reasons, kernel->reason);
    }
    return status;
}

int kernels_report_end(const struct kernels_report *report)
{
    if (!report->as_json) {
        print_summary(report);
        return CONCORDIA_OK;
    }
    const char *before = report->summary_only ? "{\"summary\": "
                         : report->modules    ? "\n],\n\"summary\": "
                                              : "{\"modules\": [],\n\"summary\": ";
    int status = print_piece(before, summary_json(report));
    puts("}");
    return status;
}
