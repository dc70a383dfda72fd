#include "interpose/code/variables.h"

#include <stdlib.h>

#include "base/error.h"
#include "interpose/code/identity.h"
#include "interpose/image/cubin.h"
#include "interpose/ptx/ptx.h"

static int record(struct code *code, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!code_variable(code, names[i]))
            return fail_memory();
    return CONCORDIA_OK;
}

static int find_in_ptx(struct code *code, const char *text, size_t length)
{
    struct ptx_module *module;
    int status = ptx_read(text, length, &module);
    if (status)
        return status;
    status = record(code, ptx_outline(module)->variables, ptx_outline(module)->variable_count);
    ptx_free(module);
    return status;
}

static int find_in_cubin(struct code *code, const char *bytes, size_t length)
{
    struct cubin cubin;
    int status = cubin_read(bytes, length, &cubin);
    if (!status)
        status = record(code, (const char *const *)cubin.variables, cubin.variable_count);
    cubin_free(&cubin);
    return status;
}

static int find_in_part(struct code *code, const struct image_part *part)
{
    char *bytes;
    size_t length;
    int status = image_unpack(part, &bytes, &length);
    if (status)
        return status;
    code_look_for_doubts(code, bytes, length);
    status = (part->kind == CODE_PTX ? find_in_ptx : find_in_cubin)(code, bytes, length);
    free(bytes);
    return status;
}

int variables_find(struct code *code, const struct image *image, const struct gpus *gpus)
{
    int status = CONCORDIA_OK;
    for (size_t t = 0; t < gpus->count; t++) {
        const struct image_part *chosen = image_choose(image, gpus->at[t].capability);
        for (size_t i = 0; chosen && i < image->part_count && !status; i++)
            if (source_parts_are_alike(&image->parts[i], chosen))
                status = find_in_part(code, &image->parts[i]);
    }
    return status;
}
