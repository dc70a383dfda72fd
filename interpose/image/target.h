/* The names of GPUs, and which GPU a PTX module is for. */
#ifndef INTERPOSE_IMAGE_TARGET_H
#define INTERPOSE_IMAGE_TARGET_H

#include "interpose/image/slice.h"

/* Reads a whole word such as "sm_90", "sm_100f" or "compute_90a". */
bool target_parse(struct slice word, unsigned *architecture, char *variant);

struct target_text {
    char text[16];
};

/* For a printf argument: target_text(90, 'a').text is "sm_90a". */
struct target_text target_text(unsigned architecture, char variant);

/* Whether the text starts as PTX must, with .version. */
bool text_is_ptx(struct slice text);

/* Reads the .target that follows it, and no further. */
int target_of_ptx(struct slice text, unsigned *architecture, char *variant);

#endif
