/* ckptctl drill: its options, its private store and its reports. The work is done in drill/. */
#include "base/clock.h"
#include "base/settings.h"
#include "base/text.h"
#include "base/util.h"
#include "store/inspect.h"
#include "tools/ckptctl/common/command.h"
#include "tools/ckptctl/common/environment.h"
#include "tools/ckptctl/common/parts.h"
#include "tools/ckptctl/drill/instance.h"
#include "tools/ckptctl/drill/offsite.h"
#include "tools/ckptctl/drill/report.h"
#include "tools/ckptctl/drill/site.h"

#define ENGINE_STORE_BYTES (16 * MIB) /* ample for the tiny model, and quick to create */

static struct drill_options options = {
    .kills = 10, .seed = 1, .ranks = 1, .stall_ns = 300 * NS_PER_S};

static const char *parent_folder = STORE_DEFAULT_ROOT;

static bool read_kind(const char *text, void *kinds)
{
    for (unsigned kind = 0; kind < KIND_COUNT; kind++)
        if (strcmp(text, kind_names[kind]) == 0) {
            *(unsigned *)kinds |= KIND_BIT(kind);
            return true;
        }
    return false;
}

static const struct value_type kind_type = {
    "KIND", "kill, stop, lose-store, kill-commit, kill-restore, device-error or hang", read_kind};

static bool read_ranks(const char *text, void *ranks)
{
    uint64_t *count = ranks;
    return parse_count(text, count) && *count >= 2 && *count <= DRILL_RANKS_MAX;
}

static const struct value_type group_size_type = {"N", "a number from 2 to 64", read_ranks};

static void perform_in_private_store(struct drill *drill)
{
    /* Signals are caught first, so that none can come between making the folder and removing it. */
    if (drill_check(drill, supervisor_begin()) &&
        drill_check(drill, site_open(drill, parent_folder)) && offsite_open(drill))
        drill_perform(drill);
    offsite_close(drill);
    site_close(drill);
}

static int prepare_engine(const struct settings *settings, char path[PATH_MAX])
{
    if (!options.size && !settings->size)
        options.size = ENGINE_STORE_BYTES;
    int count, status = part_find(PART_ENGINE, path);
    if (!status && !options.softgpu && device_start_driver(false, &count))
        return fail(CONCORDIA_UNSUPPORTED, "%s. With no GPU, pass --softgpu", error_message());
    return status;
}

static int write_reports(struct drill *drill, FILE *junit)
{
    int status = CONCORDIA_OK;
    if (options.json)
        status = report_json(drill);
    else
        report_text(drill);
    if (!junit)
        return status;
    report_junit(drill, junit);
    bool failed = ferror(junit);
    return fclose(junit) != 0 || failed ? fail_errno("cannot write %s", options.junit) : status;
}

static const char *conflict_among_options(void)
{
    if (options.kills == 0)
        return "--kills must be at least 1";
    if (options.show && options.json)
        return "--show and --json both need standard output";
    if (options.kinds & KIND_BIT(KIND_LOSE_STORE) && !options.replica)
        return "--fault lose-store needs --replica";
    if (options.kinds & KIND_BIT(KIND_STOP) && !options.standby)
        return "--fault stop needs --standby";
    if (options.kinds & KIND_BIT(KIND_KILL_RESTORE) && options.standby)
        return "--fault kill-restore cannot go with --standby, where a kill strikes takeovers";
    return NULL;
}

static int run_drill(char **argv)
{
    if (conflict_among_options())
        return usage_error(&drill_command, conflict_among_options());
    struct settings settings;
    int status = settings_read(&settings);
    if (status)
        return exit_code(status);
    FILE *junit = options.junit ? fopen(options.junit, "we") : NULL;
    if (options.junit && !junit)
        return exit_code(fail_errno("cannot write %s", options.junit));

    char engine[PATH_MAX] = "concordia-llm", *engine_argv[] = {engine, NULL};
    struct drill drill = {&options, argv[0] ? argv : engine_argv, (unsigned)options.ranks,
                          .began_at = clock_now()};
    if ((argv[0] || drill_check(&drill, prepare_engine(&settings, engine))) &&
        drill_check(&drill, environment_prepare(options.size, options.every, options.softgpu)))
        perform_in_private_store(&drill);

    int code = exit_code(write_reports(&drill, junit));
    instances_free(&drill, drill.undisturbed.instances);
    free(drill.outcomes);
    free(drill.failure.detail);
    if (drill.stop_signal)
        supervisor_die(drill.stop_signal);
    return drill.failure.cause ? EXIT_FAILURE : code;
}

const struct command drill_command = {
    .name = "drill",
    .summary = "kill a program again and again, and check that it resumes exactly",
    .description =
        "Runs COMMAND once undisturbed, then again under faults, restarting it after each. Fails\n"
        "if its final standard output differs, a sealed epoch is lost, or it merely starts over.\n"
        "With no COMMAND, drills the example engine on a tiny model.",
    .options =
        (const struct command_option[]){
            {"kills", &count_type, &options.kills, "deliver N faults (default: 10)"},
            {"seed", &count_type, &options.seed, "seed for their kinds and moments (default: 1)"},
            {"fault", &kind_type, &options.kinds,
             "kill, stop, lose-store, kill-commit, kill-restore,\n"
             "device-error or hang; "
             "may be repeated\n"
             "(default: all that can reach the program)"},
            {"ranks", &group_size_type, &options.ranks,
             "run N copies as a group, and strike one of them at a time"},
            {"standby", &switch_type, &options.standby, "keep a standby, which must take over"},
            {"replica", &url_type, &options.replica,
             "push to a new prefix below URL, and also delete the store"},
            EVERY_OPTION(&options.every),
            {"size", &size_type, &options.size, "the size of the temporary store"},
            {"folder", &path_type, &parent_folder,
             "where to put it, and so its medium (default: " STORE_DEFAULT_ROOT ")"},
            {"stall-timeout", &seconds_type, &options.stall_ns,
             "fail if nothing is sealed for S seconds (default: 300)"},
            {"softgpu", &switch_type, &options.softgpu, "emulate a GPU on the CPU"},
            {"show", &switch_type, &options.show,
             "stream the program's output, and space the faults evenly"},
            JSON_OPTION(&options.json),
            {"junit", &path_type, &options.junit, "also write the report there, as JUnit XML"},
            {0},
        },
    .operands = OPERANDS_PROGRAM_OPTIONAL,
    .run = run_drill,
};
