/* PTX's tokens, one at a time, as places in the text. */
#ifndef INTERPOSE_PTX_LEXER_H
#define INTERPOSE_PTX_LEXER_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct span {
    const char *start;
    uint32_t length;
};

#define SPAN_OF(literal) ((struct span){literal, sizeof(literal) - 1})

static inline bool span_is(struct span span, const char *text)
{
    return span.length == strlen(text) && memcmp(span.start, text, span.length) == 0;
}

static inline bool span_begins(struct span span, const char *text)
{
    return span.length >= strlen(text) && memcmp(span.start, text, strlen(text)) == 0;
}

static inline struct span span_between(const char *start, const char *end)
{
    return (struct span){start, (uint32_t)(end - start)};
}

/* For "%.*s" in a message, which a long name must not crowd out. */
#define SPAN_SHOWN(span) (int)((span).length < 200 ? (span).length : 200), (span).start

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
    struct span token;
    const char *previous_end; /* of the token before */
    const char *end;
    uint32_t line;
    int status; /* of the first failure */
};

void lexer_start(struct lexer *lexer, struct span text);
void lexer_advance(struct lexer *lexer);
void lexer_skip_line(struct lexer *lexer);

/* Each fails the reading, unless it has failed already. */
void lexer_expected(struct lexer *lexer, const char *what);
void lexer_exceeded(struct lexer *lexer, unsigned limit, const char *of_what);
void lexer_stop(struct lexer *lexer, int status); /* the message has been set */

static inline bool lexer_at(const struct lexer *lexer, const char *text)
{
    return span_is(lexer->token, text);
}

static inline bool lexer_accept(struct lexer *lexer, const char *text)
{
    if (!lexer_at(lexer, text))
        return false;
    lexer_advance(lexer);
    return true;
}

void lexer_expect(struct lexer *lexer, const char *text);
struct span lexer_take(struct lexer *lexer, enum token_kind kind);

/* False if it is anything but a decimal or hexadecimal integer of at most 32 bits. */
bool span_integer(struct span span, uint32_t *value);

#endif
