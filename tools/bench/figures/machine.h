/* What the kernel says of this machine, and of this process. */
#ifndef BENCH_MACHINE_H
#define BENCH_MACHINE_H

#include <stdint.h>

/* What follows `key`, and any colon, on the first line that starts with it; or else "". */
struct machine_text {
    char text[128];
};

struct machine_text machine_field(const char *path, const char *key);

/* For a field that counts in kB. */
uint64_t machine_bytes(const char *path, const char *key);

/* What can be had without swapping, or passing a container's limit. */
uint64_t machine_free_memory(void);

#endif
