/* A subcommand: its options, its help, and how a command line is checked against them. */
#ifndef CKPTCTL_COMMAND_H
#define CKPTCTL_COMMAND_H

#include <stdbool.h>
#include <stddef.h>

/* The statuses from CONCORDIA_NOT_FOUND to CONCORDIA_LOCKED are exit codes too. */
#define EXIT_USAGE 2

struct value_type {
    const char *placeholder; /* in the help; NULL for a switch */
    const char *wanted;      /* completes "must be ..." */
    bool (*read)(const char *text, void *value);
};

extern const struct value_type switch_type;    /* bool */
extern const struct value_type path_type;      /* const char * */
extern const struct value_type url_type;       /* const char *, for location_read to check */
extern const struct value_type rank_list_type; /* const char *, for replica_set_init to check */
extern const struct value_type count_type;     /* uint64_t, at most INT64_MAX */
extern const struct value_type positive_type;  /* the same, and not 0 */
extern const struct value_type size_type;      /* uint64_t bytes, enough for a store */
extern const struct value_type bytes_type;     /* uint64_t bytes, any number */
extern const struct value_type seconds_type;   /* uint64_t nanoseconds */

struct command_option {
    const char *name;
    const struct value_type *type;
    void *value;
    const char *help;
};

#define JSON_OPTION(flag)                                      \
    {                                                          \
        "json", &switch_type, flag, "print the report as JSON" \
    }
#define EVERY_OPTION(every)                                     \
    {                                                           \
        "every", &positive_type, every,                         \
            "in automatic mode, commit at every Nth boundary\n" \
            "(default: as often as 1% of the time allows)"      \
    }
#define EPOCH_OPTION(epoch)                                                      \
    {                                                                            \
        "epoch", &positive_type, epoch, "a retained epoch (default: the newest)" \
    }

enum operands {
    OPERANDS_NONE,
    OPERANDS_STORE,  /* exactly one, before or after the options */
    OPERANDS_FILE,   /* the same */
    OPERANDS_OBJECT, /* a store and a name */
    OPERANDS_STORE_URL,
    OPERANDS_URL_STORE,
    OPERANDS_OBJECTS,         /* a store and one name or more */
    OPERANDS_PROGRAM,         /* the first word that is not an option starts a command line */
    OPERANDS_PROGRAM_OPTIONAL /* the same, or nothing */
};

struct command {
    const char *name;
    const char *summary;
    const char *description;
    const struct command_option *options; /* ends at an entry with no name */
    enum operands operands;
    int (*run)(char **operands); /* returns the exit code */
};

extern const struct command run_command, drill_command, status_command, doctor_command;
extern const struct command pause_command, resume_command, kernels_command, bench_command;
extern const struct command ls_command, log_command, verify_command, dump_command;
extern const struct command rm_command, compact_command, metrics_command, push_command,
    pull_command;

/* Reads the options in `argv`, whose first word is the command's name, and runs it. */
int command_execute(const struct command *command, int argc, char **argv);

/* Explains a wrong command line, and returns EXIT_USAGE. `command` may be NULL. */
int usage_error(const struct command *command, const char *message);

/* Prints the last error if `status` is one, and returns its exit code. */
int exit_code(int status);

#endif
