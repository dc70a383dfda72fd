/* Writes small Hugging Face folders with seeded weights. */
#ifndef TESTS_LLM_FOLDER_H
#define TESTS_LLM_FOLDER_H

#include "examples/llm/config.h"

/*
 * Writes `config`'s model, and returns the folder. Its tokenizer spells ASCII by its codes, and has
 * the tokens below. `sharded` puts each tensor in a file of its own.
 */
const char *folder_write(const struct config *config, int sharded);

enum {
    TOKEN_START = 128, /* <|im_start|> */
    TOKEN_END,         /* <|im_end|> */
    TOKEN_BC,          /* these four are merged in this order */
    TOKEN_AB,
    TOKEN_SPACE_A,
    TOKEN_12,
    TOKEN_C3, /* the two bytes of an e with an acute accent */
    TOKEN_A9,
    TOKEN_COUNT
};

/* A small model with no stop token. */
extern const struct config small_model;

/* An element of a tensor in such a folder. Every dtype holds it exactly. */
double folder_weight(const char *tensor, int columns, size_t index);

/* Replaces the first `old` in one of the folder's files. */
void folder_edit(const char *file, const char *old, const char *new);

/* The path of one of the folder's files, which lasts as scratch_path's do. */
const char *folder_file(const char *file);

#endif
