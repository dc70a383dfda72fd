/* Text to token ids and back: the byte-level BPE of a tokenizer.json, or one token for each byte.
 */
#ifndef LLM_TOKENIZER_H
#define LLM_TOKENIZER_H

#include <stdbool.h>
#include <stdio.h>

#include "tokens.h"

struct tokenizer;

/* With no `folder`, bytes are tokens, and every id prints as one printable character. */
struct tokenizer *tokenizer_create(const char *folder, int vocabulary);
void tokenizer_destroy(struct tokenizer *tokenizer);

/* Adds a whole prompt: the tokens that the tokenizer puts first, if any, and the text. */
void tokenizer_add_prompt(const struct tokenizer *tokenizer, const char *text, struct tokens *out);

/* Adds text. The name of a special token in it is that token only if `specials` is set. */
void tokenizer_add_text(const struct tokenizer *tokenizer, const char *text, bool specials,
                        struct tokens *out);

/* Prints a token's bytes, which may be part of a character. A special token has none. */
void tokenizer_print(const struct tokenizer *tokenizer, int id, FILE *file);

#endif
