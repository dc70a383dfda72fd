/* The members of a static archive. libelf's reader stops at a damaged one, and does not say so. */
#ifndef INTERPOSE_IMAGE_ARCHIVE_H
#define INTERPOSE_IMAGE_ARCHIVE_H

#include <ar.h>
#include <limits.h>

#include "interpose/image/slice.h"

struct archive {
    struct slice rest; /* starts just after ARMAG, and is empty at the end */
    struct slice long_names;
};

struct archive_member {
    char name[NAME_MAX + 1];
    struct slice contents; /* as much as the archive has of them */
    bool is_cut_short;
};

int archive_take(struct archive *archive, struct archive_member *member);

#endif
