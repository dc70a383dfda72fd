#include "tools/ckptctl/bench/report.h"

#include <sched.h>

#include "base/clock.h"
#include "tools/bench/figures/machine.h"
#include "tools/ckptctl/common/output.h"

static const char *or_null(const char *text)
{
    return *text ? text : NULL;
}

static json_t *describe_device(const struct bench_report *report, int cuda_version)
{
    const struct device_info *device = report->device;
    if (!device)
        return json_null();
    char cuda[32];
    snprintf(cuda, sizeof cuda, "%d.%d", cuda_version / 1000, cuda_version % 1000 / 10);
    struct machine_text driver = {""};
    if (device->emulated) {
        fprintf(report->table,
                "Device  %s, which runs kernels on the CPU: these are not a GPU's figures\n",
                device->name);
    } else {
        driver = machine_field("/sys/module/nvidia/version", "");
        fprintf(report->table, "Device  %s, with driver %s for CUDA %s\n", device->name,
                *driver.text ? driver.text : "unknown", cuda);
    }
    return json_pack("{so sb so ss}", "name", json_text(device->name), "emulated", device->emulated,
                     "driver", json_text(or_null(driver.text)), "cuda", cuda);
}

static json_t *describe_cpu(const struct bench_report *report)
{
    struct machine_text name = machine_field("/proc/cpuinfo", "model name");
    cpu_set_t allowed;
    int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 0;
    fprintf(report->table, "CPU     %s, %s\n", *name.text ? name.text : "unknown",
            count_text((uint64_t)cores, "core").text);
    return json_pack("{so si}", "name", json_text(or_null(name.text)), "cores", cores);
}

void bench_report_begin(struct bench_report *report, int cuda_version)
{
    json_t *device = describe_device(report, cuda_version);
    report->json = json_pack("{ss ss so so sb s[]}", "version", concordia_version(), "time",
                             time_text(clock_wall()).text, "device", device, "cpu",
                             describe_cpu(report), "quick", report->quick, "rows");
    if (report->quick)
        fputs("Quick   sizes are far smaller than the rows say, so no goal is judged\n",
              report->table);
    fputc('\n', report->table);
    row_print_columns(report->table);
    fflush(report->table);
}

static json_t *number_if(bool exists, double number)
{
    json_t *json = exists ? json_real(number) : NULL;
    return json ? json : json_null();
}

static json_t *goal_json(const struct goal *goal, enum verdict verdict)
{
    bool is_floor = goal->kind == RATIO_AT_LEAST;
    return json_pack("{ss so so ss? so}", "of", goal->kind == VALUE_AT_MOST ? "value" : "ratio",
                     "at_least", number_if(is_floor, goal->limit), "at_most",
                     number_if(!is_floor, goal->limit), "on", goal->device, "met",
                     verdict ? json_boolean(verdict == VERDICT_MET) : json_null());
}

/* What softgpu should reach says nothing of a GPU. */
static struct row without_idle_goals(const struct bench_report *report, struct row row)
{
    if (report->device && !report->device->emulated && row.goals[0].device &&
        device_is_softgpu(row.goals[0].device)) {
        row.goals[0] = row.goals[1];
        row.goals[1] = (struct goal){0};
    }
    return row;
}

void bench_report_row(struct bench_report *report, const struct bench_part *part,
                      const struct row *listed, struct figure figure, const char *note, bool failed)
{
    struct row row = without_idle_goals(report, *listed);
    struct finding finding = {figure, .note = note};
    json_t *goals = json_array();
    for (size_t i = 0; i < ROW_GOALS && row.goals[i].kind; i++) {
        if (!report->quick)
            finding.verdicts[i] =
                goal_judge(&row.goals[i], &figure, report->device ? report->device->name : NULL);
        report->verdicts[finding.verdicts[i]]++;
        json_array_append_new(goals, goal_json(&row.goals[i], finding.verdicts[i]));
    }
    report->has_failure |= failed;
    row_print(report->table, &row, &finding);

    bool measured = figure.samples > 0, compared = measured && row.baseline;
    const char *state = measured ? "measured" : failed ? "failed" : "skipped";
    json_array_append_new(
        json_object_get(report->json, "rows"),
        json_pack("{ss ss ss ss ss? ss ss so so so so so so so}", "name", row.name, "part",
                  part->name, "title", row.title, "label", row.label, "baseline", row.baseline,
                  "state", state, "unit", row.unit, "value", number_if(measured, figure.value),
                  "baseline_value", number_if(compared, figure.baseline), "ratio",
                  number_if(compared, figure.ratio), "spread",
                  number_if(figure.samples > 1, figure.spread), "samples",
                  json_count(figure.samples), "goals", goals, "note", json_text(or_null(note))));
}

void bench_report_end(const struct bench_report *report)
{
    fprintf(report->table, "\nGoals: %u met, %u missed, %u not measured.\n",
            report->verdicts[VERDICT_MET], report->verdicts[VERDICT_MISSED],
            report->verdicts[VERDICT_NOT_MEASURED]);
}
