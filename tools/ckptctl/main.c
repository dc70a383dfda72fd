/* ckptctl: the table of subcommands. docs/operations.md is the manual. */
#include <stdio.h>

#include "base/build_config.h"
#include "base/error.h"
#include "base/util.h"
#include "tools/ckptctl/common/command.h"

static const struct command *const commands[] = {
    &run_command,    &drill_command, &status_command, &ls_command,      &log_command,
    &verify_command, &dump_command,  &rm_command,     &compact_command, &metrics_command,
    &push_command,   &pull_command,  &pause_command,  &resume_command,  &kernels_command,
    &doctor_command, &bench_command,
};

static void print_help(FILE *to)
{
    fputs("Usage: ckptctl COMMAND [OPTION]...\n\n"
          "Runs, tests and inspects programs that keep their state in a Concordia store.\n\n"
          "Commands:\n",
          to);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(to, "  %-9s%s\n", commands[i]->name, commands[i]->summary);
    fputs("\n`ckptctl COMMAND --help` describes one. `ckptctl --version` prints the version.\n\n"
          "Exit codes: 0 success, 1 failure, 2 usage, 3 no store, 4 other identity, 5 damaged,\n"
          "6 locked. `run` exits with its program's.\n",
          to);
}

static int dispatch(int argc, char **argv)
{
    if (argc == 0) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[0], "--help") == 0 || strcmp(argv[0], "-h") == 0) {
        print_help(stdout);
        return EXIT_SUCCESS;
    }
    if (strcmp(argv[0], "--version") == 0) {
        puts("ckptctl " CONCORDIA_VERSION);
        return EXIT_SUCCESS;
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(argv[0], commands[i]->name) == 0)
            return command_execute(commands[i], argc, argv);
    error_set("there is no command \"%s\"", argv[0]);
    return usage_error(NULL, error_message());
}

int main(int argc, char **argv)
{
    int code = dispatch(argc > 0 ? argc - 1 : 0, argv + 1);
    if (fflush(stdout) != 0 || ferror(stdout))
        return exit_code(fail(CONCORDIA_SYSTEM, "cannot write to standard output"));
    return code;
}
