#include "interpose/ptx/lexer.h"

#include <stdio.h>

#include "base/error.h"

/* Not <ctype.h>, which follows the host program's locale. */
static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool in_word(char c)
{
    static const uint64_t members[4] = {0x03ff001000000000, 0x07fffffe87fffffe}; /* $0-9A-Z_a-z */
    return members[(unsigned char)c / 64] >> ((unsigned char)c % 64) & 1;
}

static bool is_blank(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r') || c == '\x1a';
}

static const char *end_of_word(const char *at, const char *end)
{
    while (at < end && in_word(*at))
        at++;
    return at;
}

static const char *end_of_line(const char *at, const char *end)
{
    const char *newline = memchr(at, '\n', (size_t)(end - at));
    return newline ? newline : end;
}

/* The place after `closer`. Without one, the reading fails. */
static const char *end_of_enclosure(struct lexer *lexer, const char *at, const char *closer,
                                    const char *what)
{
    const char *found = memmem(at, (size_t)(lexer->end - at), closer, strlen(closer));
    if (!found) {
        lexer_stop(lexer, fail(CONCORDIA_INVALID, "line %u: %s never ends", lexer->line, what));
        return lexer->end;
    }
    for (; at < found; at++)
        lexer->line += *at == '\n';
    return found + strlen(closer);
}

/* The assembler takes the lines that the C preprocessor leaves, and none that it would act on. */
static const char *skip_line_marker(struct lexer *lexer, const char *at)
{
    const char *end = end_of_line(at, lexer->end);
    for (at++; at < end && is_blank(*at);)
        at++;
    struct excerpt word = excerpt_between(at, end_of_word(at, end));
    if (excerpt_is(word, "line") || (word.length && is_digit(*at)))
        return end;
    lexer_stop(lexer, fail(CONCORDIA_INVALID, "line %u: #%.*s needs the C preprocessor",
                           lexer->line, EXCERPT_SHOWN(word)));
    return lexer->end;
}

static const char *skip_blanks(struct lexer *lexer, const char *at)
{
    while (at < lexer->end) {
        if (is_blank(*at))
            lexer->line += *at++ == '\n';
        else if (*at == '/' && at + 1 < lexer->end && at[1] == '/')
            at = end_of_line(at, lexer->end);
        else if (*at == '/' && at + 1 < lexer->end && at[1] == '*')
            at = end_of_enclosure(lexer, at + 2, "*/", "a comment");
        else if (*at == '#')
            at = skip_line_marker(lexer, at);
        else
            break;
    }
    return at;
}

static const char *end_of_token(struct lexer *lexer, const char *at)
{
    const char *end = lexer->end;

    if (*at == '.') {
        lexer->kind = TOKEN_DIRECTIVE;
        at = end_of_word(at + 1, end);
        while (end - at > 2 && at[0] == ':' && at[1] == ':')
            at = end_of_word(at + 2, end);
        return at;
    }
    if (is_digit(*at)) {
        lexer->kind = TOKEN_NUMBER;
        at = end_of_word(at, end);
        return at < end && *at == '.' ? end_of_word(at + 1, end) : at;
    }
    if (in_word(*at) || (*at == '%' && at + 1 < end && in_word(at[1]))) {
        lexer->kind = TOKEN_NAME;
        return end_of_word(at + 1, end);
    }
    if (*at == '"') {
        lexer->kind = TOKEN_STRING;
        return end_of_enclosure(lexer, at + 1, "\"", "a string"); /* PTX has no escapes */
    }
    lexer->kind = TOKEN_MARK;
    if (*at < '!' || *at > '~')
        lexer_stop(lexer, fail(CONCORDIA_INVALID, "line %u: the byte 0x%02x is not PTX",
                               lexer->line, (unsigned char)*at));
    return at + 1;
}

static void reach_end(struct lexer *lexer)
{
    lexer->kind = TOKEN_END;
    lexer->token = (struct excerpt){lexer->end, 0};
}

void lexer_advance(struct lexer *lexer)
{
    lexer->previous_end = lexer->token.start + lexer->token.length;
    const char *at = skip_blanks(lexer, lexer->previous_end);
    if (at < lexer->end)
        lexer->token = excerpt_between(at, end_of_token(lexer, at));
    if (at == lexer->end || lexer->status)
        reach_end(lexer);
}

void lexer_start(struct lexer *lexer, struct excerpt text)
{
    *lexer = (struct lexer){.token = {text.start, 0}, .end = text.start + text.length, .line = 1};
    lexer_advance(lexer);
}

void lexer_skip_line(struct lexer *lexer)
{
    lexer->token = excerpt_between(lexer->token.start, end_of_line(lexer->token.start, lexer->end));
    lexer_advance(lexer);
}

void lexer_stop(struct lexer *lexer, int status)
{
    if (!lexer->status)
        lexer->status = status;
    reach_end(lexer);
}

void lexer_expected(struct lexer *lexer, const char *what)
{
    if (lexer->status)
        return;
    if (lexer->kind == TOKEN_END)
        error_set("line %u: expected %s, but the text ends", lexer->line, what);
    else if (lexer->kind == TOKEN_STRING)
        error_set("line %u: expected %s, not a string", lexer->line, what);
    else
        error_set("line %u: expected %s, not '%.*s'", lexer->line, what,
                  EXCERPT_SHOWN(lexer->token));
    lexer_stop(lexer, CONCORDIA_INVALID);
}

void lexer_exceeded(struct lexer *lexer, unsigned limit, const char *of_what)
{
    if (!lexer->status)
        lexer_stop(lexer, fail(CONCORDIA_UNSUPPORTED, "line %u: more than %u %s", lexer->line,
                               limit, of_what));
}

void lexer_expect(struct lexer *lexer, const char *text)
{
    if (lexer_accept(lexer, text))
        return;
    char quoted[32];
    snprintf(quoted, sizeof quoted, "'%s'", text);
    lexer_expected(lexer, quoted);
}

struct excerpt lexer_take(struct lexer *lexer, enum token_kind kind)
{
    static const char *const kinds[] = {
        [TOKEN_NAME] = "a name", [TOKEN_NUMBER] = "a number", [TOKEN_STRING] = "a string"};

    if (lexer->kind != kind)
        lexer_expected(lexer, kinds[kind]);
    struct excerpt token = lexer->token;
    lexer_advance(lexer);
    return token;
}

bool excerpt_integer(struct excerpt text, uint32_t *value)
{
    bool hexadecimal = excerpt_begins(text, "0x");
    unsigned base = hexadecimal ? 16 : 10;
    uint32_t first = hexadecimal ? 2 : 0;
    uint64_t sum = 0;

    if (text.length == first || (!hexadecimal && text.length > 1 && text.start[0] == '0'))
        return false;
    for (uint32_t i = first; i < text.length; i++) {
        char c = text.start[i];
        unsigned digit =
            is_digit(c) ? (unsigned)(c - '0') : (unsigned)((c | 0x20) - 'a') % 256 + 10;
        sum = sum * base + digit;
        if (digit >= base || sum > UINT32_MAX)
            return false;
    }
    *value = (uint32_t)sum;
    return true;
}

bool excerpt_signed(struct excerpt text, int64_t *value)
{
    bool negative = excerpt_begins(text, "-");
    uint32_t magnitude;

    if (!excerpt_integer(excerpt_after(text, negative), &magnitude))
        return false;
    *value = negative ? -(int64_t)magnitude : magnitude;
    return true;
}
