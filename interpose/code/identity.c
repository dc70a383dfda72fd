#include "interpose/code/identity.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/util.h"

static bool may_run(const struct image *image, const struct image_part *part,
                    const struct gpus *gpus)
{
    for (size_t i = 0; i < gpus->count; i++) {
        const struct image_part *chosen = image_choose(image, gpus->at[i].capability);
        const struct image_part *ptx = image_choose_ptx(image, gpus->at[i].capability);
        if (!chosen || source_parts_are_alike(part, chosen) ||
            (ptx && source_parts_are_alike(part, ptx)))
            return true;
    }
    return false;
}

void code_identify(struct code *code, const struct image *image, const struct gpus *gpus,
                   struct jit_arguments given)
{
    struct jit_options options = {0};
    if (jit_options_add(&options, given) != CONCORDIA_OK) {
        code->doubt = "a module is loaded with JIT options that are not understood";
        return;
    }
    uint64_t digest = hash64(options.names, options.count * sizeof options.names[0], 0);
    digest = hash64(options.values, options.count * sizeof options.values[0], digest);
    for (const struct image_part *part = image->parts; part < image->parts + image->part_count;
         part++)
        if (may_run(image, part, gpus)) {
            digest = hash64(part->stored, part->stored_bytes, digest);
            digest = hash64(part->options, part->options_bytes, digest);
        }
    code->digest = digest;
    code->doubt = NULL;
}

static bool is_in_name(char c)
{
    return c == '_' || c == '$' || (c >= '0' && c <= '9') ||
           ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

static bool mentions(const char *bytes, size_t length, const char *name)
{
    const char *end = bytes + length;
    for (const char *at = bytes; (at = memmem(at, end - at, name, strlen(name))); at++) {
        const char *after = at + strlen(name);
        if ((at == bytes || !is_in_name(at[-1])) && (after == end || !is_in_name(*after)))
            return true;
    }
    return false;
}

void code_look_for_doubts(struct code *code, const char *bytes, size_t length)
{
    if (mentions(bytes, length, "malloc") || mentions(bytes, length, "__nv_aligned_device_malloc"))
        code->doubt = "a kernel's module calls malloc, and the device's heap is not logged";
    if (mentions(bytes, length, ".callprototype") || mentions(bytes, length, ".calltargets"))
        code->doubt = "a kernel's module calls through pointers, whose targets can move";
}

static int keep_parameters(void *code, const char *name, struct ptx_parameter *parameters,
                           size_t count)
{
    struct kernel *kernel = code_kernel(code, name);
    if (!kernel || kernel->parameters) {
        ptx_parameters_free(parameters, count);
        return fail_memory();
    }
    kernel->parameters = parameters;
    kernel->parameter_count = count;
    return CONCORDIA_OK;
}

void code_find_structs(struct code *code, const struct source *source)
{
    code->structs_are_known =
        ptx_find_structs(source->text, source->length, keep_parameters, code) == CONCORDIA_OK;
}
