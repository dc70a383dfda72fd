/* Scratch files that nothing has to remove, however a probe ends. */
#ifndef PROBES_FILES_H
#define PROBES_FILES_H

#include <stdint.h>

/* Allocates an unlinked file in `folder`, or a memfd if that is NULL. */
int nameless_file(const char *folder, uint64_t bytes, int *fd);

#endif
