#include "interpose/code/rewriting.h"

#include <stdio.h>

#include "base/error.h"
#include "base/util.h"
#include "interpose/ptx/digest.h"
#include "jit/cache.h"

/*
 * An entry is this header, each kernel's register limit, and then strings that end with a NUL: each
 * kernel's name and why it is opaque (empty if it is not), each variable's name, and the text.
 */
struct entry_header {
    uint32_t kernel_count, variable_count;
};

#define ENTRY_FORMAT 1

static struct cache modules = {
    .folder = "modules", .without = "PTX will be instrumented at every start", .bytes_max = GIB};

/* All that decides the text, but for the driver's version: that shows in the register limits. */
static struct hash128 key_of(const struct source *source, const struct gpus *gpus)
{
    const struct jit_options *options = &source->options;
    struct hash128 key = {ENTRY_FORMAT, 0};
    key = cache_key_add(key, INSTRUMENTER_DIGEST, sizeof INSTRUMENTER_DIGEST);
    key = cache_key_add(key, source->text, source->length);
    key = cache_key_add(key, source->part.options, source->part.options_bytes);
    key = cache_key_add(key, options->names, options->count * sizeof options->names[0]);
    key = cache_key_add(key, options->values, options->count * sizeof options->values[0]);
    for (size_t i = 0; i < gpus->count; i++)
        key = cache_key_add(key, &gpus->at[i].capability, sizeof gpus->at[i].capability);
    return key;
}

/* Takes one string, or gives NULL. The cache puts a NUL at `end`. */
static const char *take_string(const char **next, const char *end)
{
    const char *string = *next;
    if (string >= end)
        return NULL;
    *next += strlen(string) + 1;
    return string;
}

static bool load_entry(struct rewriting *rewriting)
{
    struct entry_header header;
    size_t length;
    if (!cache_load(&modules, rewriting->key, &rewriting->cached.entry, &length) ||
        length < sizeof header)
        return false;
    const char *next = rewriting->cached.entry, *end = next + length;
    memcpy(&header, next, sizeof header);
    next += sizeof header;
    if (header.kernel_count > (end - next) / sizeof(uint32_t) || header.variable_count > length)
        return false;
    rewriting->cached.limits = (const uint32_t *)next;
    next += header.kernel_count * sizeof(uint32_t);

    struct ptx_kernel *kernels = calloc(header.kernel_count + 1, sizeof *kernels);
    const char **variables = calloc(header.variable_count + 1, sizeof *variables);
    rewriting->cached.kernels = kernels;
    rewriting->cached.variables = variables;
    if (!kernels || !variables)
        return false;
    for (size_t i = 0; i < header.kernel_count; i++) {
        kernels[i].name = take_string(&next, end);
        const char *opaque = take_string(&next, end);
        kernels[i].opaque = opaque && *opaque ? opaque : NULL;
    }
    for (size_t i = 0; i < header.variable_count; i++)
        variables[i] = take_string(&next, end);
    rewriting->outline = (struct ptx_outline){.kernels = kernels,
                                              .kernel_count = header.kernel_count,
                                              .variables = variables,
                                              .variable_count = header.variable_count};
    rewriting->cached.text = take_string(&next, end);
    return rewriting->cached.text != NULL;
}

static struct iovec string_piece(const char *string)
{
    return (struct iovec){(void *)string, strlen(string) + 1};
}

static void save_entry(const struct rewriting *rewriting, const uint32_t *limits)
{
    const struct ptx_outline *outline = &rewriting->outline;
    struct entry_header header = {outline->kernel_count, outline->variable_count};
    struct iovec *pieces =
        calloc(2 * outline->kernel_count + outline->variable_count + 3, sizeof *pieces);
    if (!pieces)
        return;
    size_t count = 0;
    pieces[count++] = (struct iovec){&header, sizeof header};
    pieces[count++] = (struct iovec){(void *)limits, outline->kernel_count * sizeof *limits};
    for (size_t i = 0; i < outline->kernel_count; i++) {
        const struct ptx_kernel *kernel = &outline->kernels[i];
        pieces[count++] = string_piece(kernel->name);
        pieces[count++] = string_piece(kernel->opaque ? kernel->opaque : "");
    }
    for (size_t i = 0; i < outline->variable_count; i++)
        pieces[count++] = string_piece(outline->variables[i]);
    pieces[count++] = string_piece(rewriting->text);
    cache_save(&modules, rewriting->key, pieces, count);
    free(pieces);
}

static int parse(struct rewriting *rewriting)
{
    int status = ptx_read(rewriting->source->text, rewriting->source->length, &rewriting->module);
    if (status) {
        rewriting->module = NULL;
        return fail(status, "its PTX cannot be read: %s", error_message());
    }
    rewriting->outline = *ptx_outline(rewriting->module);
    return CONCORDIA_OK;
}

int rewriting_begin(const struct source *source, const struct gpus *gpus,
                    struct rewriting *rewriting)
{
    *rewriting = (struct rewriting){.source = source, .key = key_of(source, gpus)};
    return load_entry(rewriting) ? CONCORDIA_OK : parse(rewriting);
}

int rewriting_finish(struct rewriting *rewriting, const uint32_t *limits)
{
    size_t length, limits_bytes = rewriting->outline.kernel_count * sizeof *limits;
    if (!rewriting->module && memcmp(limits, rewriting->cached.limits, limits_bytes) == 0) {
        rewriting->text = rewriting->cached.text;
        return CONCORDIA_OK;
    }
    int status = rewriting->module ? CONCORDIA_OK : parse(rewriting);
    if (status)
        return status;
    char *made;
    status = ptx_instrument(rewriting->module, limits, &made, &length);
    if (status)
        return fail(status, "its PTX cannot be rewritten: %s", error_message());
    rewriting->text = rewriting->made = made;
    save_entry(rewriting, limits);
    return CONCORDIA_OK;
}

void rewriting_free(struct rewriting *rewriting)
{
    if (rewriting->module)
        ptx_free(rewriting->module);
    free(rewriting->made);
    free(rewriting->cached.entry);
    free(rewriting->cached.kernels);
    free(rewriting->cached.variables);
}
