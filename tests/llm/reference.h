/* The forward pass of a model from folder.h: one request, no pages, plain loops and doubles. */
#ifndef TESTS_LLM_REFERENCE_H
#define TESTS_LLM_REFERENCE_H

#include "examples/llm/config.h"

/* The logits after each of the tokens, as [count][vocabulary]. The caller frees them. */
double *reference_logits(const struct config *config, const int *tokens, int count);

#endif
