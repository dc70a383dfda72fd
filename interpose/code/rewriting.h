/* A source's outline and its instrumented text, from the disk cache or else from the instrumenter.
 */
#ifndef INTERPOSE_CODE_REWRITING_H
#define INTERPOSE_CODE_REWRITING_H

#include "base/hash.h"
#include "interpose/code/source.h"
#include "interpose/ptx/ptx.h"

struct rewriting {
    struct ptx_outline outline; /* without its target */
    const char *text;           /* once rewriting_finish has succeeded */

    const struct source *source;
    struct hash128 key;
    struct ptx_module *module;
    char *made;
    struct {
        char *entry;
        const uint32_t *limits;
        const char *text;
        struct ptx_kernel *kernels;
        const char **variables;
    } cached;
};

/* Finds the outline. The source must outlive the rewriting, which is freed whatever the outcome. */
int rewriting_begin(const struct source *source, const struct gpus *gpus,
                    struct rewriting *rewriting);

/* `limits` are as for ptx_instrument. */
int rewriting_finish(struct rewriting *rewriting, const uint32_t *limits);

void rewriting_free(struct rewriting *rewriting);

#endif
