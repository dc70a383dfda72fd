/* Finding the device code in a file: a program, library, object, archive, fatbin, cubin or PTX. */
#ifndef INTERPOSE_IMAGE_SCAN_H
#define INTERPOSE_IMAGE_SCAN_H

#include "interpose/image/image.h"

#define SCAN_MAX_FALSE_STARTS 1000 /* places that start like a module, but cannot be read */

/* What the program would load in one call, or a place where that should be. */
struct found_module {
    size_t offset;       /* in the file */
    const char *member;  /* of an archive, or NULL */
    const char *damage;  /* why it cannot be read, in which case the image is empty; or NULL */
    bool is_relocatable; /* it runs only once a device link has made a cubin of it */
    bool is_prelinked;   /* and the file has that too, for the GPUs that it was built for */
    struct image image;
};

/* The module lasts for the call. Anything but CONCORDIA_OK ends the scan with that status. */
typedef int module_visitor(const struct found_module *module, void *context);

/* Visits modules in the file's order. Fails only if the file is of no use as a whole. */
int scan_bytes(const void *bytes, size_t length, module_visitor *visit, void *context);

/* The same for a file, which it maps. Messages name the path. */
int scan_file(const char *path, module_visitor *visit, void *context);

#endif
