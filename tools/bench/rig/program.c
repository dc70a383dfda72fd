#include "tools/bench/rig/program.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/util.h"
#include "tools/bench/figures/row.h"

#define EXIT_USAGE 2

static bool small_scale;
static char **operands;
static int operand_count;

const char *program_operand(int index)
{
    if (index >= operand_count)
        give_up("an operand is missing; see --help");
    return operands[index];
}

uint64_t scaled(uint64_t full, uint64_t small)
{
    return small_scale ? small : full;
}

struct rounds rounds_within(uint64_t least, uint64_t most, double seconds)
{
    return (struct rounds){.least = scaled(least, 1),
                           .most = scaled(most, 1),
                           .deadline = clock_now() + (uint64_t)(seconds * (double)NS_PER_S)};
}

bool rounds_go_on(struct rounds *rounds)
{
    bool go_on = rounds->done < rounds->least ||
                 (rounds->done < rounds->most && clock_now() < rounds->deadline);
    rounds->done += go_on;
    return go_on;
}

static void print_line(const char *label, const char *format, va_list arguments)
{
    fputs(label, stdout);
    vprintf(format, arguments);
    putchar('\n');
}

void give_up(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(LINE_FAILED, format, arguments);
    va_end(arguments);
    /* Exit handlers could wait for a stream that will never move again. */
    _Exit(EXIT_FAILURE);
}

void skip(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(LINE_SKIP, format, arguments);
    va_end(arguments);
}

static void print_usage(FILE *to, const char *program, const struct part *parts, size_t count)
{
    fprintf(to, "Usage: %s [--small] PART\n\n", program);
    for (const struct part *part = parts; part < parts + count; part++)
        fprintf(to, "  %-12s %-7s %s\n", part->name, part->operands ? part->operands : "",
                part->summary ? part->summary : "");
    fprintf(to, "\n--small scales everything down.\n");
}

int program_run(int argc, char **argv, const struct part *parts, size_t count)
{
    /* If a time limit ends us, the rows so far are kept. */
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc == 2 && strcmp(argv[1], "--help") == 0) {
        print_usage(stdout, argv[0], parts, count);
        return EXIT_SUCCESS;
    }
    small_scale = argc > 1 && strcmp(argv[1], "--small") == 0;
    int at = small_scale ? 2 : 1;
    for (const struct part *part = parts; part < parts + count; part++) {
        if (argc <= at || strcmp(argv[at], part->name) != 0)
            continue;
        operands = argv + at + 1;
        operand_count = argc - at - 1;
        part->run();
        return EXIT_SUCCESS;
    }
    print_usage(stderr, argv[0], parts, count);
    return EXIT_USAGE;
}
