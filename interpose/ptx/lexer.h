/* PTX's tokens, one at a time, as places in the text. */
#ifndef INTERPOSE_PTX_LEXER_H
#define INTERPOSE_PTX_LEXER_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* A stretch of the text. */
struct excerpt {
    const char *start;
    uint32_t length;
};

#define EXCERPT_OF(literal) ((struct excerpt){literal, sizeof(literal) - 1})

static inline bool excerpt_is(struct excerpt text, const char *string)
{
    return text.length == strlen(string) && memcmp(text.start, string, text.length) == 0;
}

static inline bool excerpt_begins(struct excerpt text, const char *string)
{
    return text.length >= strlen(string) && memcmp(text.start, string, strlen(string)) == 0;
}

static inline bool excerpts_equal(struct excerpt one, struct excerpt other)
{
    return one.length == other.length &&
           (one.length == 0 || memcmp(one.start, other.start, one.length) == 0);
}

static inline struct excerpt excerpt_between(const char *start, const char *end)
{
    return (struct excerpt){start, (uint32_t)(end - start)};
}

static inline struct excerpt excerpt_after(struct excerpt text, uint32_t skipped)
{
    return (struct excerpt){text.start + skipped, text.length - skipped};
}

/* For "%.*s" in a message, which a long name must not crowd out. */
#define EXCERPT_SHOWN(text) (int)((text).length < 200 ? (text).length : 200), (text).start

enum token_kind {
    TOKEN_END, /* also after a failure, so that every loop ends */
    TOKEN_NAME,
    TOKEN_DIRECTIVE, /* or a modifier: the dot is part of it */
    TOKEN_NUMBER,
    TOKEN_STRING,
    TOKEN_MARK, /* one character of punctuation */
};

struct lexer {
    enum token_kind kind;
    struct excerpt token;
    const char *previous_end; /* of the token before */
    const char *end;
    uint32_t line;
    int status; /* of the first failure */
};

void lexer_start(struct lexer *lexer, struct excerpt text);
void lexer_advance(struct lexer *lexer);
void lexer_skip_line(struct lexer *lexer);

/* Each fails the reading, unless it has failed already. */
void lexer_expected(struct lexer *lexer, const char *what);
void lexer_exceeded(struct lexer *lexer, unsigned limit, const char *of_what);
void lexer_stop(struct lexer *lexer, int status); /* the message has been set */

static inline bool lexer_at(const struct lexer *lexer, const char *text)
{
    return excerpt_is(lexer->token, text);
}

static inline bool lexer_accept(struct lexer *lexer, const char *text)
{
    if (!lexer_at(lexer, text))
        return false;
    lexer_advance(lexer);
    return true;
}

void lexer_expect(struct lexer *lexer, const char *text);
struct excerpt lexer_take(struct lexer *lexer, enum token_kind kind);

/* False if it is anything but a decimal or hexadecimal integer of at most 32 bits. */
bool excerpt_integer(struct excerpt text, uint32_t *value);

/* The same, with or without a minus sign. */
bool excerpt_signed(struct excerpt text, int64_t *value);

#endif
