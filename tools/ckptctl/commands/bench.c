/* ckptctl bench: what Concordia costs on this machine. tools/bench/ does the measuring. */
#include "base/driver.h"
#include "base/settings.h"
#include "base/util.h"
#include "store/inspect.h"
#include "tools/ckptctl/bench/runner.h"
#include "tools/ckptctl/common/command.h"
#include "tools/ckptctl/common/environment.h"
#include "tools/ckptctl/common/process.h"

#define PART_NAMES                                                                              \
    "decode, delta, growth, tasks, swap, restore, instrumented, launch, replay, commit, gemm, " \
    "takeover, memory, disk, read, churn or open"

static bool as_json, softgpu;
static unsigned chosen; /* a bit for each part */
static struct bench_runner runner = {.model = ""};

static bool read_part(const char *text, void *bits)
{
    for (size_t i = 0; i < bench_part_count; i++)
        if (strcmp(text, bench_parts[i].name) == 0) {
            *(unsigned *)bits |= 1U << i;
            return true;
        }
    return false;
}

static const struct value_type part_type = {"PART", PART_NAMES, read_part};

static bool is_chosen(size_t index)
{
    return chosen ? chosen & 1U << index : !(bench_parts[index].traits & ON_REQUEST);
}

static bool needs_device(void)
{
    for (size_t i = 0; i < bench_part_count; i++)
        if (is_chosen(i) && bench_parts[i].traits & NEEDS_DEVICE)
            return true;
    return false;
}

/* A machine with no driver still has stores to measure. */
static int find_device(int *cuda_version)
{
    static struct device_info device;
    static char lack[512];
    int count, status = device_start_driver(softgpu, &count);
    if (!status)
        status = device_describe(0, &device);
    if (!status)
        status = driver_check(cu.DriverGetVersion(cuda_version), "read the driver's version");
    if (!status) {
        runner.report.device = &device;
        return environment_prepare(0, 0, softgpu);
    }
    snprintf(lack, sizeof lack, "%.400s; with no GPU, pass --softgpu", error_message());
    runner.device_lack = lack;
    return softgpu ? status : CONCORDIA_OK;
}

static int prepare(int *cuda_version)
{
    const char *inherited = getenv("LD_PRELOAD");
    if (asprintf(&runner.plain_preload, "LD_PRELOAD=%s", inherited ? inherited : "") < 0)
        return fail_memory();
    int status = settings_read(&(struct settings){0});
    if (!status)
        status = supervisor_begin();
    return status || !needs_device() ? status : find_device(cuda_version);
}

static int run_bench(char **operands)
{
    (void)operands;
    struct bench_report *report = &runner.report;
    int cuda_version = 0, status = prepare(&cuda_version);
    if (status)
        return exit_code(status);
    report->table = as_json ? stderr : stdout;
    bench_report_begin(report, cuda_version);
    for (size_t i = 0; i < bench_part_count; i++)
        if (is_chosen(i))
            bench_run_part(&runner, &bench_parts[i]);
    bench_report_end(report);
    if (as_json)
        status = print_json(json_incref(report->json));
    json_decref(report->json);
    if (runner.stop_signal)
        supervisor_die(runner.stop_signal);
    if (!status && report->has_failure)
        status = fail(CONCORDIA_SYSTEM, "a benchmark failed; its rows say why");
    return exit_code(status);
}

const struct command bench_command = {
    .name = "bench",
    .summary = "measure what Concordia costs on this machine",
    .description =
        "Prints one table: each figure beside a baseline from the same run, and its goal. It "
        "takes\n"
        "a few minutes and 2 GiB in " STORE_DEFAULT_ROOT
        ", and skips what it has no room or device for.\n"
        "\n"
        "Parts that need a device: decode, delta, growth, tasks, swap, restore, instrumented,\n"
        "launch, replay; and only if named, commit, gemm, takeover.\n"
        "Parts that do not: memory, disk, read, churn, open.",
    .options =
        (const struct command_option[]){
            {"only", &part_type, &chosen, "measure this part; may be repeated"},
            {"quick", &switch_type, &runner.report.quick,
             "shrink every size, to see that it works"},
            {"softgpu", &switch_type, &softgpu, "emulate a GPU on the CPU"},
            {"folder", &path_type, &runner.disk_parent,
             "for disk: a folder on it (default: " BENCH_DEFAULT_DISK ")"},
            {"model", &path_type, &runner.model,
             "for takeover: a Hugging Face folder\n(default: random weights)"},
            {"json", &switch_type, &as_json,
             "print the report as JSON, and the table on\nstandard error"},
            {0},
        },
    .operands = OPERANDS_NONE,
    .run = run_bench,
};
