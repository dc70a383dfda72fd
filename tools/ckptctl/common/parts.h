/* The files that come with ckptctl, found from where it lies: in a build tree, or installed. */
#ifndef CKPTCTL_PARTS_H
#define CKPTCTL_PARTS_H

#include <limits.h>

#define LLAMA_ADAPTER_FILE "libconcordia-llama.so"

enum part {
    PART_PRELOAD,
    PART_LLAMA_ADAPTER,
    PART_SOFTGPU,
    PART_ENGINE,
    PART_BENCH_DEVICE,
    PART_BENCH_STORE
};

int part_find(enum part part, char path[PATH_MAX]);

#endif
