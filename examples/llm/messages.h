/*
 * Lines on stderr. The engine is a program, not a library: whatever it cannot carry on from ends
 * the process with one of them.
 */
#ifndef LLM_MESSAGES_H
#define LLM_MESSAGES_H

#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))

PRINTF_LIKE void say(const char *format, ...);
PRINTF_LIKE _Noreturn void die(const char *format, ...);

#endif
