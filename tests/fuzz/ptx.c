/* The reader of PTX, and the rewriter, whose output must read as its input did. */
#include "interpose/ptx/ptx.h"
#include "base/error.h"
#include "base/util.h"
#include "tests/fuzz/fuzz.h"

static size_t count_lines(const char *text, size_t length)
{
    size_t lines = 0;
    for (size_t i = 0; i < length && text[i]; i++)
        lines += text[i] == '\n';
    return lines;
}

static void check_rewritten(const struct ptx_outline *before, const char *text, size_t length)
{
    struct ptx_module *module;
    int status = ptx_read(text, length, &module);
    require(status != CONCORDIA_INVALID);
    if (status)
        return;
    const struct ptx_outline *after = ptx_outline(module);
    require(after->kernel_count == before->kernel_count);
    for (size_t i = 0; i < before->kernel_count; i++) {
        require(strcmp(after->kernels[i].name, before->kernels[i].name) == 0);
        require(after->kernels[i].opaque || !before->kernels[i].opaque);
    }
    ptx_free(module);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct ptx_module *module;
    error_set("%s", "");
    if (ptx_read((const char *)bytes, length, &module)) {
        require(error_message()[0]);
        return 0;
    }
    const struct ptx_outline *outline = ptx_outline(module);
    uint32_t *limits = calloc(outline->kernel_count + 1, sizeof *limits);
    require(limits);
    for (size_t i = 0; i < outline->kernel_count; i++)
        limits[i] = (length + i) % 300;

    char *text;
    size_t text_length;
    if (ptx_instrument(module, limits, &text, &text_length) == CONCORDIA_OK) {
        require(count_lines(text, text_length) >= count_lines((const char *)bytes, length));
        check_rewritten(outline, text, text_length);
        free(text);
    } else {
        for (size_t i = 0; i < outline->kernel_count; i++)
            require(outline->kernels[i].opaque);
    }
    free(limits);
    ptx_free(module);
    return 0;
}
