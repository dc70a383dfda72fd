/*
 * The driver's linker. Its result is left alone, but remembered: a program that links one PTX input
 * and loads the cubin has only gone a longer way round to load that PTX.
 */
#ifndef INTERPOSE_CODE_LINKS_H
#define INTERPOSE_CODE_LINKS_H

#include "interpose/code/source.h"

/*
 * If the image is what a recent link made, sets `is_linked`, and gives a copy of the link's source
 * or fails with the reason why there is none.
 */
int links_find(const struct image *image, bool *is_linked, struct source *source);

/* ---- For the table ---- */

void link_created(CUlinkState state, struct jit_arguments given);
void link_added_data(CUlinkState state, CUjitInputType type, const void *data, size_t bytes,
                     struct jit_arguments given);
void link_added_file(CUlinkState state, CUjitInputType type, const char *path,
                     struct jit_arguments given);
void link_completed(CUlinkState state, void *const *cubin);
void link_will_end(CUlinkState state);

#endif
