/*
 * PTX text as a stream of tokens, one of them in view. After the first error the stream is at its
 * end, so a parser needs no checks but those that end its loops.
 */
#ifndef SOFTGPU_PTX_LEXER_H
#define SOFTGPU_PTX_LEXER_H

#include "tools/softgpu/support.h"

#include <stdbool.h>

enum token_kind {
    TOKEN_END,
    TOKEN_NAME,
    TOKEN_DIRECTIVE, /* starts with a dot: "ld.u32" is a name and a directive */
    TOKEN_NUMBER,
    TOKEN_STRING,
    TOKEN_MARK,
};

struct lexer {
    struct arena *arena;
    enum token_kind kind;
    const char *start, *end;
    unsigned line;
    bool failed;
};

void lexer_start(struct lexer *lexer, struct arena *arena, const char *text);
void lexer_advance(struct lexer *lexer);
void lexer_skip_line(struct lexer *lexer);

bool lexer_at(const struct lexer *lexer, const char *text);
bool lexer_accept(struct lexer *lexer, const char *text);
void lexer_expect(struct lexer *lexer, const char *text);

/* True until `closer`, which it consumes. */
bool lexer_before(struct lexer *lexer, const char *closer);

/* The text of the token in view; a directive's has no dot. Taking also consumes it. */
const char *lexer_peek(struct lexer *lexer);
const char *lexer_take(struct lexer *lexer, enum token_kind kind);

/* Fails with "expected WHAT", naming the line and the token in view. */
void lexer_fail(struct lexer *lexer, const char *what);

#endif
