/* The files in a folder. One that cannot be mapped ends the process. */
#ifndef LLM_FILES_H
#define LLM_FILES_H

#include <stdbool.h>
#include <stddef.h>

bool file_exists(const char *folder, const char *name);

/* A file, mapped for reading. */
struct mapping {
    const char *bytes;
    size_t size;
};
struct mapping map_file(const char *folder, const char *name);
void unmap_file(struct mapping *mapping);

#endif
