#include "interpose/image/target.h"

#include <stdio.h>

#include "base/error.h"

static bool take(struct slice *rest, const char *text)
{
    bool found = slice_starts_with(*rest, text);
    if (found)
        *rest = slice_from(*rest, strlen(text));
    return found;
}

static struct slice take_any_of(struct slice *rest, const char *characters)
{
    struct slice taken = {rest->bytes, 0};
    while (taken.length < rest->length && rest->bytes[taken.length] &&
           strchr(characters, rest->bytes[taken.length]))
        taken.length++;
    *rest = slice_from(*rest, taken.length);
    return taken;
}

static void skip_past(struct slice *rest, const char *end)
{
    const char *found = memmem(rest->bytes, rest->length, end, strlen(end));
    *rest = slice_from(*rest, found ? (size_t)(found - rest->bytes) + strlen(end) : rest->length);
}

/* Skips white space, comments and the preprocessor's line markers. */
static void skip_blanks(struct slice *rest)
{
    for (;;) {
        take_any_of(rest, " \t\r\n\f\v");
        if (take(rest, "//") || take(rest, "#"))
            skip_past(rest, "\n");
        else if (take(rest, "/*"))
            skip_past(rest, "*/");
        else
            return;
    }
}

static bool take_token(struct slice *rest, const char *token)
{
    skip_blanks(rest);
    return take(rest, token);
}

bool target_parse(struct slice word, unsigned *architecture, char *variant)
{
    if (!take(&word, "sm_") && !take(&word, "compute_"))
        return false;
    struct slice digits = take_any_of(&word, "0123456789");
    struct slice suffix = take_any_of(&word, "af");
    if (digits.length < 2 || digits.length > 3 || suffix.length > 1 || word.length)
        return false;
    *architecture = 0;
    for (size_t i = 0; i < digits.length; i++)
        *architecture = *architecture * 10 + (unsigned)(digits.bytes[i] - '0');
    *variant = (char)(suffix.length ? suffix.bytes[0] : 0);
    return true;
}

struct target_text target_text(unsigned architecture, char variant)
{
    struct target_text result;
    snprintf(result.text, sizeof result.text, "sm_%u%.1s", architecture, &variant);
    return result;
}

bool text_is_ptx(struct slice text)
{
    return take_token(&text, ".version");
}

int target_of_ptx(struct slice text, unsigned *architecture, char *variant)
{
    take_token(&text, ".version");
    skip_blanks(&text);
    take_any_of(&text, "0123456789.");
    if (!take_token(&text, ".target"))
        return fail(CONCORDIA_INVALID, "the PTX has no .target after its .version");
    do {
        skip_blanks(&text);
        struct slice word = take_any_of(&text, "abcdefghijklmnopqrstuvwxyz0123456789_");
        if (target_parse(word, architecture, variant))
            return CONCORDIA_OK;
    } while (take_token(&text, ","));
    return fail(CONCORDIA_INVALID, "the .target of the PTX names no architecture");
}
