/* ckptctl bench: what a store costs on this machine. The work is done in bench/. */
#include "tools/ckptctl/bench/bench.h"

#include <signal.h>
#include <unistd.h>

#include "store/inspect.h"
#include "tools/ckptctl/common/command.h"
#include "tools/ckptctl/common/output.h"
#include "tools/ckptctl/common/stores.h"

#define QUICK_SHRINK 16

static const struct {
    const char *name;
    int (*run)(struct bench *bench);
} parts[] = {
    {"memory", bench_memory}, {"disk", bench_disk},    {"read", bench_read},
    {"churn", bench_churn},   {"open", bench_opening},
};

static bool as_json, quick;
static unsigned chosen; /* a bit for each part */
static const char *disk_parent = "/var/tmp";

static struct bench bench;
static char memory_folder[PATH_MAX], disk_folder[PATH_MAX];

static bool read_part(const char *text, void *bits)
{
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (strcmp(text, parts[i].name) == 0) {
            *(unsigned *)bits |= 1U << i;
            return true;
        }
    return false;
}

static const struct value_type part_type = {"PART", "memory, disk, read, churn or open", read_part};

static void remove_files(void)
{
    unlink(bench.memory_path);
    unlink(bench.disk_path);
    rmdir(memory_folder);
    rmdir(disk_folder);
}

/* The files are large, and one of them is in memory. */
static void stop(int number)
{
    remove_files();
    signal(number, SIG_DFL);
    raise(number);
}

static int make_folders(void)
{
    static const int stops[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    for (size_t i = 0; i < COUNT_OF(stops); i++)
        sigaction(stops[i], &(struct sigaction){.sa_handler = stop}, NULL);
    int status = scratch_folder_make(STORE_DEFAULT_ROOT, "bench", memory_folder);
    if (!status)
        status = scratch_folder_make(disk_parent, "bench", disk_folder);
    if (status)
        return status;
    snprintf(bench.memory_path, sizeof bench.memory_path, "%s/store", memory_folder);
    snprintf(bench.disk_path, sizeof bench.disk_path, "%s/store", disk_folder);
    return CONCORDIA_OK;
}

static int run_bench(char **operands)
{
    (void)operands;
    bench = (struct bench){
        .shrink = quick ? QUICK_SHRINK : 1, .prints = !as_json, .rows = json_array()};
    int status = settings_read(&(struct settings){0});
    if (!status)
        status = make_folders();
    if (!status && quick && !as_json)
        puts("Every size is a sixteenth of what its row says, so these are not the real figures.");
    for (size_t i = 0; i < COUNT_OF(parts) && !status; i++)
        if ((!chosen || chosen & 1U << i) && parts[i].run(&bench))
            bench_skip(&bench, parts[i].name);
    remove_files();
    if (!status && as_json)
        status = print_json(json_pack("{sb sO}", "quick", quick, "rows", bench.rows));
    json_decref(bench.rows);
    return exit_code(status);
}

const struct command bench_command = {
    .name = "bench",
    .summary = "measure a store on this machine",
    .description =
        "Measures commits, reads, cleaning and opening, each beside a baseline from the same\n"
        "run. It needs no GPU, about a minute, and 2 GiB in " STORE_DEFAULT_ROOT ".",
    .options =
        (const struct command_option[]){
            {"only", &part_type, &chosen, "memory, disk, read, churn or open; may be repeated"},
            {"folder", &path_type, &disk_parent,
             "a folder on the disk to measure (default: /var/tmp)"},
            {"quick", &switch_type, &quick, "shrink every size, to see that it works"},
            JSON_OPTION(&as_json),
            {0},
        },
    .operands = OPERANDS_NONE,
    .run = run_bench,
};
