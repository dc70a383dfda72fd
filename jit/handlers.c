#include "jit/handlers.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/error.h"
#include "base/util.h"

uint32_t handlers_find_shape(const struct handler_set *set, const struct shape *shape)
{
    for (uint32_t i = 0; i < set->shape_count; i++)
        if (memcmp(&set->shapes[i], shape, sizeof *shape) == 0)
            return i + 1;
    return 0;
}

static void write_shapes(FILE *out, const struct handler_set *set)
{
    fprintf(out, "#define SCANS_ANY_SHAPE %d\n", set->scans_any_shape);
    fputs("#define EACH_SHAPE(X)", out);
    for (size_t i = 0; i < set->shape_count; i++) {
        uint64_t words[sizeof(struct shape) / sizeof(uint64_t)];
        memcpy(words, &set->shapes[i], sizeof words);
        fprintf(out, " X(%zu", i + 1);
        for (size_t word = 0; word < COUNT_OF(words); word++)
            fprintf(out, ", %" PRIu64 "ull", words[word]);
        fputs(")", out);
    }
    fputs("\n", out);
}

static void write_operators(FILE *out, const struct handler_set *set)
{
    fputs("#define EACH_OPERATOR(X)", out);
    for (size_t i = 0; i < HANDLER_OPERATORS_MAX; i++)
        if (set->operators[i].name)
            fprintf(out, " X(%zu, operator_%zu::%s)", i, i, set->operators[i].name);
    fputs("\n", out);

    /* A namespace each, since two versions of one operator can be in an image together. */
    for (size_t i = 0; i < HANDLER_OPERATORS_MAX; i++)
        if (set->operators[i].name)
            fprintf(out, "namespace operator_%zu {\n#line 1 \"%s\"\n%s\n\n}\n", i,
                    set->operators[i].name, set->operators[i].text);
}

int handlers_write_source(const struct handler_set *set, char **source)
{
    size_t length;
    FILE *out = open_memstream(source, &length);
    if (!out)
        return fail_memory();
    write_shapes(out, set);
    write_operators(out, set);
    bool failed = ferror(out);
    if (fclose(out) == 0 && !failed)
        return CONCORDIA_OK;
    free(*source);
    *source = NULL;
    return fail_memory();
}
