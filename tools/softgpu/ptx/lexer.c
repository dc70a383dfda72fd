#include "tools/softgpu/ptx/lexer.h"

#include <ctype.h>
#include <string.h>

static bool in_word(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '$';
}

static const char *skip_blanks(const char *at, unsigned *line)
{
    for (bool in_comment = false; *at; at++) {
        if (*at == '\n') {
            ++*line;
        } else if (strncmp(at, in_comment ? "*/" : "/*", 2) == 0) {
            in_comment = !in_comment;
            at++;
        } else if (!in_comment && strncmp(at, "//", 2) == 0) {
            at = strchrnul(at, '\n') - 1;
        } else if (!in_comment && !isspace((unsigned char)*at)) {
            break;
        }
    }
    return at;
}

static const char *end_of_word(const char *at)
{
    while (in_word(*at) || (at[0] == ':' && at[1] == ':'))
        at += *at == ':' ? 2 : 1;
    return at;
}

static const char *end_of_number(const char *at)
{
    at = end_of_word(at);
    if (*at != '.')
        return at;
    at = end_of_word(at + 1);
    bool signed_exponent = tolower((unsigned char)at[-1]) == 'e' && (*at == '-' || *at == '+');
    return signed_exponent ? end_of_word(at + 1) : at;
}

void lexer_advance(struct lexer *lexer)
{
    const char *at = lexer->start = skip_blanks(lexer->end, &lexer->line);

    if (!*at || lexer->failed) {
        lexer->kind = TOKEN_END;
        lexer->end = at;
    } else if (isdigit((unsigned char)*at)) {
        lexer->kind = TOKEN_NUMBER;
        lexer->end = end_of_number(at);
    } else if (in_word(*at) || *at == '%' || *at == '.') {
        lexer->kind = *at == '.' ? TOKEN_DIRECTIVE : TOKEN_NAME;
        lexer->end = end_of_word(at + 1);
    } else if (*at == '"' && strchr(at + 1, '"')) {
        lexer->kind = TOKEN_STRING;
        lexer->end = strchr(at + 1, '"') + 1;
    } else {
        lexer->kind = TOKEN_MARK;
        lexer->end = at + 1;
    }
}

void lexer_start(struct lexer *lexer, struct arena *arena, const char *text)
{
    *lexer = (struct lexer){.arena = arena, .end = text, .line = 1};
    lexer_advance(lexer);
}

void lexer_skip_line(struct lexer *lexer)
{
    lexer->end = strchrnul(lexer->start, '\n');
    lexer_advance(lexer);
}

bool lexer_at(const struct lexer *lexer, const char *text)
{
    size_t length = (size_t)(lexer->end - lexer->start);

    return strlen(text) == length && memcmp(lexer->start, text, length) == 0;
}

bool lexer_accept(struct lexer *lexer, const char *text)
{
    if (!lexer_at(lexer, text))
        return false;
    lexer_advance(lexer);
    return true;
}

void lexer_expect(struct lexer *lexer, const char *text)
{
    if (!lexer_accept(lexer, text))
        lexer_fail(lexer, arena_print(lexer->arena, "'%s'", text));
}

bool lexer_before(struct lexer *lexer, const char *closer)
{
    if (lexer->kind != TOKEN_END)
        return !lexer_accept(lexer, closer);
    lexer_expect(lexer, closer);
    return false;
}

const char *lexer_peek(struct lexer *lexer)
{
    const char *start = lexer->start + (lexer->kind == TOKEN_DIRECTIVE);
    size_t length = (size_t)(lexer->end - start);

    return memcpy(arena_allocate(lexer->arena, length + 1), start, length);
}

const char *lexer_take(struct lexer *lexer, enum token_kind kind)
{
    static const char *const kinds[] = {
        [TOKEN_NAME] = "a name", [TOKEN_DIRECTIVE] = "a directive", [TOKEN_NUMBER] = "a number"};

    if (lexer->kind != kind) {
        lexer_fail(lexer, kinds[kind]);
        return "";
    }
    const char *text = lexer_peek(lexer);
    lexer_advance(lexer);
    return text;
}

void lexer_fail(struct lexer *lexer, const char *what)
{
    if (lexer->failed)
        return;
    if (lexer->kind == TOKEN_END)
        error_set("line %u: expected %s before the end", lexer->line, what);
    else
        error_set("line %u: expected %s at '%.*s'", lexer->line, what,
                  (int)(lexer->end - lexer->start), lexer->start);
    lexer->failed = true;
    lexer_advance(lexer);
}
