#include "interpose/ptx/output.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/util.h"

void output_start(struct output *out, const struct ptx_module *module)
{
    struct excerpt text = module->text;

    *out = (struct output){.module = module, .copied = text.start, .prefix = "_cc_"};
    for (uint64_t seed = 0; memmem(text.start, text.length, out->prefix, strlen(out->prefix));)
        snprintf(out->prefix, sizeof out->prefix, "_cc%" PRIx64 "_",
                 hash64(text.start, text.length, seed++));
}

static void append(struct output *out, const char *bytes, size_t length)
{
    size_t needed = out->length + length + 1;

    if (out->status)
        return;
    if (needed > PTX_OUTPUT_MAX) {
        out->status = fail(CONCORDIA_UNSUPPORTED, "the instrumented PTX would be longer than %s",
                           size_text(PTX_OUTPUT_MAX).text);
    } else if (!array_reserve(&out->text, &out->capacity, needed, 1)) {
        out->status = fail_memory();
    } else {
        memcpy(out->text + out->length, bytes, length);
        out->length += length;
        out->text[out->length] = '\0';
    }
}

static void append_number(struct output *out, unsigned value)
{
    char digits[10], *end = digits + sizeof digits, *first = end;

    do
        *--first = (char)('0' + value % 10);
    while (value /= 10);
    append(out, first, (size_t)(end - first));
}

/* Without comments and newlines. */
static void append_tokens(struct output *out, struct excerpt text)
{
    struct lexer lexer;

    for (lexer_start(&lexer, text); lexer.kind != TOKEN_END; lexer_advance(&lexer)) {
        if (lexer.token.start != lexer.previous_end)
            append(out, " ", 1);
        append(out, lexer.token.start, lexer.token.length);
    }
}

void output_copy_to(struct output *out, const char *place)
{
    if (out->repeating)
        output_code(out, "$ ", excerpt_between(out->copied, place));
    else
        append(out, out->copied, (size_t)(place - out->copied));
    out->copied = place;
}

void output_code(struct output *out, const char *code, ...)
{
    va_list arguments;

    va_start(arguments, code);
    for (;; code++) {
        size_t plain = strcspn(code, "~$#");
        append(out, code, plain);
        code += plain;
        if (*code == '~')
            append(out, out->prefix, strlen(out->prefix));
        else if (*code == '$')
            append_tokens(out, va_arg(arguments, struct excerpt));
        else if (*code == '#')
            append_number(out, va_arg(arguments, unsigned));
        else
            break;
    }
    va_end(arguments);
}
