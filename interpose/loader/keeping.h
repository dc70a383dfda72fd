/* Libraries that the program's dlclose must leave loaded, since we hold a way into them. */
#ifndef INTERPOSE_LOADER_KEEPING_H
#define INTERPOSE_LOADER_KEEPING_H

#include <stdbool.h>

/* Only takes note, and so never waits for the loader. False: there is no room for the note. */
bool keeping_ask(const void *code);

/* Before each dlclose, which would wait for the loader anyway. */
void keeping_enforce(void);

#endif
