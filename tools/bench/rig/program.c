#include "tools/bench/rig/program.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/util.h"

#define EXIT_USAGE 2

static bool small_scale;
static const char *operand;

const char *program_operand(void)
{
    return operand;
}

uint64_t scaled(uint64_t full, uint64_t small)
{
    return small_scale ? small : full;
}

static void print_line(const char *label, const char *format, va_list arguments)
{
    printf("%s: ", label);
    vprintf(format, arguments);
    putchar('\n');
}

void give_up(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line("FAILED", format, arguments);
    va_end(arguments);
    /* Exit handlers could wait for a stream that will never move again. */
    _Exit(EXIT_FAILURE);
}

void skip(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line("SKIP", format, arguments);
    va_end(arguments);
}

static void print_usage(FILE *to, const char *program, const struct part *parts, size_t count)
{
    fprintf(to, "Usage: %s [--small] PART\n\n", program);
    for (const struct part *part = parts; part < parts + count; part++)
        fprintf(to, "  %-10s %-7s %s\n", part->name, part->operand ? part->operand : "",
                part->summary);
    fprintf(to, "\n--small scales everything down, for softgpu.\n");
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
        if (argc != at + (part->operand ? 2 : 1) || strcmp(argv[at], part->name) != 0)
            continue;
        operand = argv[at + 1];
        part->run();
        return EXIT_SUCCESS;
    }
    print_usage(stderr, argv[0], parts, count);
    return EXIT_USAGE;
}
