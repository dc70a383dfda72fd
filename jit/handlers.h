/* The handlers of one generation, and the source that puts them into the executor. */
#ifndef JIT_HANDLERS_H
#define JIT_HANDLERS_H

#include <stdbool.h>
#include <stddef.h>

#include "jit/shape.h"

#define HANDLER_SHAPES_MAX 16
#define HANDLER_OPERATORS_MAX 64

struct operator_source {
    char *name; /* NULL: unused */
    char *text;
};

struct handler_set {
    struct shape shapes[HANDLER_SHAPES_MAX];
    size_t shape_count;
    bool scans_any_shape; /* the generic scanner doubles the code, so it is left out until needed */
    struct operator_source operators[HANDLER_OPERATORS_MAX];
};

/* The number, from 1, of the handlers specialised for a shape; 0 stands for the generic ones. */
uint32_t handlers_find_shape(const struct handler_set *set, const struct shape *shape);

/*
 * Writes the header that the executor includes as "handlers.cuh". It holds the operators and
 * defines EACH_SHAPE(X) as X(number, words...), EACH_OPERATOR(X) as X(index, function), and
 * SCANS_ANY_SHAPE.
 */
int handlers_write_source(const struct handler_set *set, char **source);

#endif
