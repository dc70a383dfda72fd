/* Linking: joins the inputs' PTX into one module, by renaming whatever would clash. */
#include <stdio.h>

#include "tools/softgpu/driver/context.h"
#include "tools/softgpu/driver/program.h"
#include "tools/softgpu/ptx/lexer.h"

struct input {
    struct input *next;
    struct program *program;
    unsigned number;
};

struct CUlinkState_st {
    struct object object; /* owned by its context */
    struct jit_options options;
    struct input *inputs;
    struct image result;
};

static void finish_link(void *object)
{
    CUlinkState link = object;

    for (struct input *input; (input = link->inputs);) {
        link->inputs = input->next;
        program_free(input->program);
        free(input);
    }
    free((void *)link->result.bytes);
    free(link);
}

static const struct kind link_kind = {finish_link};

/* What other inputs mean by a name: its first visible definition, or else its first weak one. */
static const struct symbol *exported(CUlinkState link, const char *name)
{
    const struct symbol *best = NULL;

    for (const struct input *input = link->inputs; input; input = input->next) {
        const struct symbol *symbol = outline_find(&input->program->outline, name);
        if (symbol && symbol->linkage > (best ? best->linkage : LINKAGE_EXTERNAL))
            best = symbol;
    }
    return best;
}

static bool comes_with_the_driver(const struct symbol *symbol)
{
    static const char *const names[] = {"vprintf", "__assertfail", "malloc", "free"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(symbol->name, names[i]) == 0)
            return true;
    return symbol->is_shared; /* dynamic shared memory */
}

static int check_symbols(CUlinkState link, const struct outline *outline)
{
    for (const struct symbol *symbol = outline->symbols; symbol; symbol = symbol->next) {
        const struct symbol *chosen = exported(link, symbol->name);
        if (symbol->linkage == LINKAGE_VISIBLE && symbol->defined && chosen != symbol)
            return fail(CONCORDIA_INVALID, "%s is defined twice", symbol->name);
        if (symbol->linkage == LINKAGE_EXTERNAL && !chosen && !comes_with_the_driver(symbol) &&
            !outline_find(outline, symbol->name))
            return fail(CONCORDIA_INVALID, "%s is not defined", symbol->name);
    }
    return CONCORDIA_OK;
}

/* Whether the name is the input's own, and some other input has the better claim to it. */
static bool is_outranked(CUlinkState link, const struct input *input, const char *name)
{
    const struct symbol *own = outline_find(&input->program->outline, name);

    if (!own || own->linkage != LINKAGE_LOCAL)
        return false;
    for (const struct input *earlier = link->inputs; earlier != input; earlier = earlier->next)
        if (outline_find(&earlier->program->outline, name))
            return true;
    return exported(link, name);
}

/* A declaration that another input's definition stands in for. Prototypes can stay as they are. */
static bool is_replaced(CUlinkState link, const struct symbol *symbol)
{
    const struct symbol *chosen = exported(link, symbol->name);

    return chosen && chosen != symbol && symbol->linkage != LINKAGE_LOCAL &&
           (symbol->defined || !symbol->is_function);
}

static void write_input(CUlinkState link, const struct input *input, FILE *out)
{
    const struct symbol *next = input->program->outline.symbols;
    const char *written = input->program->outline.body;
    struct arena arena = {0};
    struct lexer lexer;

    for (lexer_start(&lexer, &arena, written); lexer.kind != TOKEN_END; lexer_advance(&lexer)) {
        const struct symbol *declared = next && next->at == lexer.start ? next : NULL;
        if (declared)
            next = next->next;
        if (lexer.kind != TOKEN_NAME)
            continue;
        if (is_outranked(link, input, lexer_peek(&lexer)) ||
            (declared && is_replaced(link, declared))) {
            fprintf(out, "%.*s$input%u", (int)(lexer.end - written), written, input->number);
            written = lexer.end;
        }
    }
    fprintf(out, "%s\n", written);
    arena_free(&arena);
}

static CUresult join(CUlinkState link)
{
    unsigned target = 0;
    char *text;
    size_t length;
    struct program *joined;

    for (const struct input *input = link->inputs; input; input = input->next) {
        if (check_symbols(link, &input->program->outline) != CONCORDIA_OK) {
            complain("cannot link: %s", error_message());
            return CUDA_ERROR_INVALID_PTX;
        }
        target = (unsigned)max_u64(target, input->program->ptx->target);
    }

    FILE *out = must_have(open_memstream(&text, &length));
    fprintf(out, ".version 9.0\n.target sm_%u\n.address_size 64\n", target);
    for (const struct input *input = link->inputs; input; input = input->next)
        write_input(link, input, out);
    fclose(out);

    CUresult result = program_create((struct image){must_have(text), length}, &joined);
    if (result == CUDA_SUCCESS) {
        program_free(joined);
        link->result = image_of_link(text);
    }
    free(text);
    return result;
}

ENTRY(CONTEXT, cuLinkCreate, _v2, 6050,
      (unsigned count, CUjit_option *options, void **values, CUlinkState *link),
      (count, options, values, link))
{
    struct jit_options chosen;

    if (!link || jit_options_read(count, options, values, &chosen))
        return CUDA_ERROR_INVALID_VALUE;
    *link = object_create(&link_kind, sizeof **link, context_current());
    (*link)->options = chosen;
    return jit_report(&chosen, CUDA_SUCCESS);
}

ENTRY(HEALTHY, cuLinkAddData, _v2, 6050,
      (CUlinkState link, CUjitInputType type, void *bytes, size_t size, const char *name,
       unsigned count, CUjit_option *options, void **values),
      (link, type, bytes, size, name, count, options, values))
{
    struct jit_options unused;
    struct program *program;

    (void)name;
    if (!object_find(&link_kind, link))
        return CUDA_ERROR_INVALID_HANDLE;
    if (!bytes || !size || link->result.bytes || jit_options_read(count, options, values, &unused))
        return CUDA_ERROR_INVALID_VALUE;
    if (type != CU_JIT_INPUT_PTX && type != CU_JIT_INPUT_FATBINARY && type != CU_JIT_INPUT_CUBIN)
        return lacks("linking objects, archives and NVVM");

    CUresult result = program_create((struct image){bytes, size}, &program);
    if (result)
        return jit_report(&link->options, result);

    struct input **end = &link->inputs;
    unsigned number = 1;
    for (; *end; end = &(*end)->next)
        number++;
    *end = allocate(sizeof **end);
    **end = (struct input){.program = program, .number = number};
    return CUDA_SUCCESS;
}

ENTRY(HEALTHY, cuLinkAddFile, _v2, 6050,
      (CUlinkState link, CUjitInputType type, const char *path, unsigned count,
       CUjit_option *options, void **values),
      (link, type, path, count, options, values))
{
    struct image file;
    CUresult result = image_read_file(path, &file);

    if (result)
        return result;
    result = do_cuLinkAddData_v2(link, type, (void *)file.bytes, file.size, path, count, options,
                                 values);
    free((void *)file.bytes);
    return result;
}

ENTRY(HEALTHY, cuLinkComplete, , 5050, (CUlinkState link, void **image, size_t *size),
      (link, image, size))
{
    if (!object_find(&link_kind, link))
        return CUDA_ERROR_INVALID_HANDLE;
    if (!image || !link->inputs)
        return CUDA_ERROR_INVALID_VALUE;

    CUresult result = link->result.bytes ? CUDA_SUCCESS : jit_report(&link->options, join(link));
    if (result)
        return result;
    if (size)
        *size = link->result.size;
    return GIVE(image, (void *)link->result.bytes);
}

ENTRY(HEALTHY, cuLinkDestroy, , 5050, (CUlinkState link), (link))
{
    if (!object_find(&link_kind, link))
        return CUDA_ERROR_INVALID_HANDLE;
    object_destroy(link);
    return CUDA_SUCCESS;
}
