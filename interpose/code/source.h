/* The PTX that stands behind a load, and what the driver must be told to compile it alike. */
#ifndef INTERPOSE_CODE_SOURCE_H
#define INTERPOSE_CODE_SOURCE_H

#include "interpose/code/gpus.h"
#include "interpose/code/options.h"
#include "interpose/image/image.h"

struct source {
    char *text; /* ends with a NUL */
    size_t length;
    struct jit_options options;
    struct image_part part; /* where it came from; zeroed if from a link */
};

/*
 * Unpacks the PTX that every GPU would run, or with `force` could run. The source points into
 * the image's bytes. The message of a failure says why there is none.
 */
int source_choose(const struct image *image, const struct gpus *gpus, bool force,
                  struct jit_arguments given, struct source *source);

/* Such parts may be relocatable, and then the driver links them with each other. */
bool source_parts_are_alike(const struct image_part *a, const struct image_part *b);

/*
 * A fatbin's part can carry options for ptxas, such as --fmad false, that no JIT option stands for.
 * Makes a fatbin that gives `text` the same ones, for the caller to free.
 */
int source_wrap(const struct image_part *part, const char *text, void **fatbin, size_t *bytes);

/* Reads the file that the driver has just read. The caller frees `bytes`, which a NUL follows. */
int source_read_file(const char *path, char **bytes, size_t *length);

#endif
