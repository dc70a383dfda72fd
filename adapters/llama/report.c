#include "report.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#define MESSAGE_MAX 1024

_Atomic bool protecting;

static void print_line(const char *before, const char *after, const char *format, va_list arguments)
{
    char text[MESSAGE_MAX];
    vsnprintf(text, sizeof text, format, arguments);
    fprintf(stderr, "concordia: %s%s%s\n", before, text, after);
}

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line("", "", format, arguments);
    va_end(arguments);
}

static bool is_strict(void)
{
    const char *value = getenv("CONCORDIA_STRICT");
    return value && (!strcasecmp(value, "1") || !strcasecmp(value, "true") ||
                     !strcasecmp(value, "yes") || !strcasecmp(value, "on"));
}

bool give_up(const char *format, ...)
{
    if (!atomic_exchange(&protecting, false))
        return false;
    va_list arguments;
    va_start(arguments, format);
    print_line("llama-server is unprotected: ",
               is_strict() ? "; exiting, since CONCORDIA_STRICT is set" : "", format, arguments);
    va_end(arguments);
    if (is_strict())
        _exit(EXIT_FAILURE);
    return false;
}

void *allocated(void *memory)
{
    if (!memory)
        give_up("memory has run out");
    return memory;
}
