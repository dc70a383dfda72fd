/* ChatML prompts. The model's template is not run: it only supplies the default system message. */
#ifndef LLM_CHAT_H
#define LLM_CHAT_H

#include "tokenizer.h"

/* The system turn that the folder's template starts with, or "". The caller frees it. */
char *chat_system_turn(const char *folder);

/* Adds `system_turn`, the user's turn, and the opening of the assistant's. */
void chat_add_prompt(const struct tokenizer *tokenizer, const char *system_turn, const char *text,
                     struct tokens *out);

#endif
