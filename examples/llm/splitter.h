/* The pre-tokenizer of tokenizer.json: cuts text into the words that BPE then works within. */
#ifndef LLM_SPLITTER_H
#define LLM_SPLITTER_H

#include <jansson.h>

struct splitter;

struct splitter *splitter_create(const json_t *pre_tokenizer);
void splitter_destroy(struct splitter *splitter);

typedef void word_visitor(void *context, const char *word, size_t length);

/* Visits the words of UTF-8 `text` in order. Together they are the whole text. */
void splitter_run(const struct splitter *splitter, const char *text, size_t length,
                  word_visitor *visit, void *context);

#endif
