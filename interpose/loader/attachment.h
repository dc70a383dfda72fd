/* What the runtime learns when the preload library attaches to it. */
#ifndef INTERPOSE_LOADER_ATTACHMENT_H
#define INTERPOSE_LOADER_ATTACHMENT_H

#include <stdbool.h>

struct interpose_preload;

/* May be repeated, by several threads at once. */
void attachment_record(struct interpose_preload *preload);

/* Whether the program had loaded libconcordia.so by itself. False until the preload attaches. */
bool attachment_found_runtime(void);

#endif
