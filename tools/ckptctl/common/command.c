#include "tools/ckptctl/common/command.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "base/util.h"
#include "tools/ckptctl/common/output.h"

#define HELP_COLUMN 24
#define LONGEST_SECONDS 1e9

static bool read_switch(const char *text, void *value)
{
    *(bool *)value = true;
    return !text;
}

static bool read_path(const char *text, void *value)
{
    *(const char **)value = text;
    return *text != '\0';
}

static bool read_count(const char *text, void *value)
{
    return parse_count(text, value) && *(uint64_t *)value <= INT64_MAX;
}

static bool read_positive(const char *text, void *value)
{
    return read_count(text, value) && *(uint64_t *)value > 0;
}

static bool read_bytes(const char *text, void *value)
{
    return parse_size(text, value);
}

static bool read_size(const char *text, void *value)
{
    return parse_store_size(text, value);
}

static bool read_seconds(const char *text, void *value)
{
    char *end;
    double seconds = strtod(text, &end);
    if (!(seconds >= 0.001 && seconds <= LONGEST_SECONDS) || (*end && strcmp(end, "s") != 0))
        return false;
    *(uint64_t *)value = (uint64_t)(seconds * (double)NS_PER_S);
    return true;
}

const struct value_type switch_type = {NULL, "given without a value", read_switch};
const struct value_type path_type = {"PATH", "a path", read_path};
const struct value_type url_type = {"URL", "such as s3://bucket/prefix", read_path};
const struct value_type rank_list_type = {"LIST", "ranks, such as 0-3,8", read_path};
const struct value_type count_type = {"N", "a whole number", read_count};
const struct value_type positive_type = {"N", "a whole number, 1 or more", read_positive};
const struct value_type size_type = {"SIZE", STORE_SIZE_WANTED, read_size};
const struct value_type bytes_type = {"SIZE", "a size such as 4096 or 1.5M", read_bytes};
const struct value_type seconds_type = {"S", "seconds, such as 30 or 0.5", read_seconds};

static void print_option(const char *name, const char *placeholder, const char *help)
{
    int column = printf("  --%s %s", name, placeholder ? placeholder : "");
    for (; *help; column = 0) {
        int length = (int)strcspn(help, "\n");
        printf("%*s%.*s\n", HELP_COLUMN - column, "", length, help);
        help += length + (help[length] == '\n');
    }
}

static int print_help(const struct command *command)
{
    static const char *const operands[] = {
        [OPERANDS_NONE] = "",
        [OPERANDS_STORE] = " STORE",
        [OPERANDS_FILE] = " FILE",
        [OPERANDS_OBJECT] = " STORE NAME",
        [OPERANDS_STORE_URL] = " STORE URL",
        [OPERANDS_URL_STORE] = " URL STORE",
        [OPERANDS_OBJECTS] = " STORE NAME...",
        [OPERANDS_PROGRAM] = " -- COMMAND...",
        [OPERANDS_PROGRAM_OPTIONAL] = " [-- COMMAND...]",
    };
    printf("Usage: ckptctl %s [OPTION]...%s\n\n%s\n\nOptions:\n", command->name,
           operands[command->operands], command->description);
    for (const struct command_option *option = command->options; option->name; option++)
        print_option(option->name, option->type->placeholder, option->help);
    print_option("help", NULL, "print this and exit");
    return EXIT_SUCCESS;
}

/* Abbreviations are refused: each one accepted would forbid an option of the future. */
static const struct command_option *find_option(const struct command *command, const char *word,
                                                size_t length)
{
    for (const struct command_option *option = command->options; option->name; option++)
        if (length == 2 + strlen(option->name) && strncmp(word, "--", 2) == 0 &&
            strncmp(word + 2, option->name, length - 2) == 0)
            return option;
    return NULL;
}

/* Reads "--name", "--name=value" or "--name value", and leaves `index` at the last word used. */
static int read_option(const struct command *command, char **argv, int *index)
{
    const char *word = argv[*index];
    size_t length = strcspn(word, "=");
    const struct command_option *option = find_option(command, word, length);
    if (!option)
        return fail(CONCORDIA_INVALID, "%s has no option %.*s", command->name, (int)length, word);

    const struct value_type *type = option->type;
    const char *text = word[length] ? word + length + 1 : NULL;
    if (!text && type->placeholder) {
        text = argv[++*index];
        if (!text || strncmp(text, "--", 2) == 0)
            return fail(CONCORDIA_INVALID, "%s needs a value: %s", word, type->wanted);
    }
    if (!type->read(text, option->value))
        return fail(CONCORDIA_INVALID, "--%s is \"%s\", but must be %s", option->name, text,
                    type->wanted);
    return CONCORDIA_OK;
}

static int check_operands(const struct command *command, char **operands, int count)
{
    /* None is repeated, since a URL may hold a password. */
    if (command->operands == OPERANDS_STORE_URL || command->operands == OPERANDS_URL_STORE)
        return count == 2 ? CONCORDIA_OK
                          : fail(CONCORDIA_INVALID, "%s needs the path of one store, and one URL",
                                 command->name);
    bool takes_name = command->operands == OPERANDS_OBJECT || command->operands == OPERANDS_OBJECTS;
    if (count < 2 && takes_name)
        return fail(CONCORDIA_INVALID, "%s needs the path of a store and the name of an object",
                    command->name);
    if (count == 0 && command->operands == OPERANDS_STORE)
        return fail(CONCORDIA_INVALID, "%s needs the path of a store", command->name);
    if (count == 0 && command->operands == OPERANDS_FILE)
        return fail(CONCORDIA_INVALID, "%s needs the path of a file", command->name);
    if (count == 0 && command->operands == OPERANDS_PROGRAM)
        return fail(CONCORDIA_INVALID, "%s needs a command", command->name);
    int most = command->operands == OPERANDS_NONE ? 0 : 1 + takes_name;
    if (count > most && command->operands < OPERANDS_OBJECTS)
        return fail(CONCORDIA_INVALID, "unexpected argument \"%s\"", operands[most]);
    return CONCORDIA_OK;
}

int command_execute(const struct command *command, int argc, char **argv)
{
    char **operands = argv; /* gathered over the words already read */
    int count = 0;
    bool options_ended = false;
    for (int i = 1; i < argc; i++) {
        if (options_ended || argv[i][0] != '-') {
            operands[count++] = argv[i];
            options_ended |= command->operands >= OPERANDS_PROGRAM;
        } else if (strcmp(argv[i], "--") == 0) {
            options_ended = true;
        } else if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0) {
            return print_help(command);
        } else if (read_option(command, argv, &i)) {
            return usage_error(command, error_message());
        }
    }
    operands[count] = NULL;
    if (check_operands(command, operands, count))
        return usage_error(command, error_message());
    return command->run(operands);
}

int usage_error(const struct command *command, const char *message)
{
    say("%s", message);
    fprintf(stderr, "Try `ckptctl %s%s--help`.\n", command ? command->name : "",
            command ? " " : "");
    return EXIT_USAGE;
}

int exit_code(int status)
{
    if (status)
        say("%s", error_message());
    return status <= CONCORDIA_LOCKED ? status : EXIT_FAILURE;
}
