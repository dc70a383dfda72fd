#include "tools/ckptctl/common/npy.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/text.h"
#include "base/util.h"

#define MAGIC "\x93NUMPY\x01\x00"
#define PREFIX_BYTES 10
#define HEADER_ALIGNMENT 64

static const struct npy_type types[] = {
    {"bool", "|b1", 1, false},    {"uint8", "|u1", 1, false},   {"int8", "|i1", 1, false},
    {"uint16", "<u2", 2, false},  {"int16", "<i2", 2, false},   {"uint32", "<u4", 4, false},
    {"int32", "<i4", 4, false},   {"uint64", "<u8", 8, false},  {"int64", "<i8", 8, false},
    {"float16", "<f2", 2, false}, {"float32", "<f4", 4, false}, {"float64", "<f8", 8, false},
    {"bfloat16", "<f4", 2, true},
};

static bool read_dtype(const char *text, void *value)
{
    for (const struct npy_type *type = types; type < types + COUNT_OF(types); type++)
        if (strcasecmp(text, type->name) == 0) {
            *(const struct npy_type **)value = type;
            return true;
        }
    return false;
}

static bool read_shape(const char *text, void *value)
{
    struct npy_shape *shape = value;
    char copy[512], *rest = copy;
    if (snprintf(copy, sizeof copy, "%s", text) >= (int)sizeof copy)
        return false;
    unsigned open = 0;
    shape->count = 0;
    for (const char *word; (word = strtok_r(rest, "(),x ", &rest)); shape->count++) {
        if (shape->count == NPY_DIMS_MAX)
            return false;
        uint64_t *dim = &shape->dims[shape->count];
        if (strcmp(word, "-1") == 0)
            *dim = NPY_REST;
        else if (!parse_count(word, dim) || *dim > INT64_MAX)
            return false;
        open += *dim == NPY_REST;
    }
    return shape->count > 0 && open <= 1;
}

const struct value_type dtype_type = {
    "TYPE", "bool, int8 to int64, uint8 to uint64, float16 to float64, or bfloat16", read_dtype};
const struct value_type shape_type = {"DIMS", "sizes such as 64,8,128, of which one may be -1",
                                      read_shape};

int npy_fit(const struct npy_type *type, struct npy_shape *shape, uint64_t bytes)
{
    if (shape->count == 0)
        *shape = (struct npy_shape){{NPY_REST}, 1};
    uint64_t unit = type->bytes, *open = NULL;
    for (uint64_t *dim = shape->dims; dim < shape->dims + shape->count; dim++)
        if (*dim == NPY_REST)
            open = dim;
        else
            unit = multiply_saturating(unit, *dim);
    if (open ? unit == 0 || bytes % unit != 0 : bytes != unit)
        return fail(CONCORDIA_INVALID,
                    "there are %" PRIu64 " bytes, and %s in that shape takes %s%" PRIu64, bytes,
                    type->name, open ? "a multiple of " : "", unit);
    if (open)
        *open = bytes / unit;
    return CONCORDIA_OK;
}

void npy_write_header(FILE *to, const struct npy_type *type, const struct npy_shape *shape)
{
    char text[128 + NPY_DIMS_MAX * 24];
    int length =
        sprintf(text, "{'descr': '%s', 'fortran_order': False, 'shape': (", type->description);
    for (unsigned i = 0; i < shape->count; i++)
        length += sprintf(text + length, "%" PRIu64 ", ", shape->dims[i]);
    length += sprintf(text + length, ")}");

    uint16_t padded =
        (uint16_t)(round_up(PREFIX_BYTES + length + 1, HEADER_ALIGNMENT) - PREFIX_BYTES);
    fwrite(MAGIC, 1, sizeof MAGIC - 1, to);
    fwrite(&padded, sizeof padded, 1, to);
    fprintf(to, "%-*s\n", padded - 1, text);
}

void npy_write_elements(FILE *to, const struct npy_type *type, const unsigned char *bytes,
                        size_t length)
{
    if (!type->widens) {
        fwrite(bytes, 1, length, to);
        return;
    }
    for (size_t at = 0; at < length; at += 2)
        fwrite((unsigned char[]){0, 0, bytes[at], bytes[at + 1]}, 1, 4, to);
}
