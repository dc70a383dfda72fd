/* What a PTX module declares at its top level, with the directives that the parser passes over. */
#ifndef SOFTGPU_DRIVER_OUTLINE_H
#define SOFTGPU_DRIVER_OUTLINE_H

#include "tools/softgpu/support.h"

enum linkage {
    LINKAGE_LOCAL,
    LINKAGE_EXTERNAL,
    LINKAGE_WEAK,
    LINKAGE_VISIBLE,
};

struct symbol {
    struct symbol *next; /* in the order of the text */
    const char *name;
    const char *at; /* where the text declares it */
    enum linkage linkage;
    bool is_function, is_constant, is_shared, defined;
    unsigned max_registers; /* from .maxnreg, else 0 */
};

struct outline {
    struct arena arena;
    const char *body; /* the text after .address_size */
    struct symbol *symbols;
};

/* The text must have passed ptx_parse, and must outlive the outline. The caller frees the arena. */
void outline_read(const char *text, struct outline *outline);

/* The first definition of a name, or NULL. */
const struct symbol *outline_find(const struct outline *outline, const char *name);

#endif
