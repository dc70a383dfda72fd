#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static _Thread_local char last_message[ERROR_MESSAGE_MAX];

static void set_message(const char *cause, const char *format, va_list arguments)
{
    /* Formatted aside, because the last message may be one of the arguments. */
    char text[ERROR_MESSAGE_MAX] = "";
    vsnprintf(text, sizeof text, format, arguments);
    size_t length = strlen(text);
    if (cause)
        snprintf(text + length, sizeof text - length, ": %s", cause);
    memcpy(last_message, text, strlen(text) + 1);
}

void error_set(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_message(NULL, format, arguments);
    va_end(arguments);
}

void error_set_errno(const char *format, ...)
{
    char buffer[128];
    const char *cause = strerror_r(errno, buffer, sizeof buffer);
    va_list arguments;
    va_start(arguments, format);
    set_message(cause, format, arguments);
    va_end(arguments);
}

const char *error_message(void)
{
    return last_message;
}

void notice(const char *format, ...)
{
    char text[ERROR_MESSAGE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "concordia: %s\n", text);
}

void die_strictly(void)
{
    notice("%s; exiting, since CONCORDIA_STRICT is set", error_message());
    _exit(EXIT_FAILURE); /* exit handlers could wait for a lock that this thread holds */
}
