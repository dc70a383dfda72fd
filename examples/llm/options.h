/* The command line. */
#ifndef LLM_OPTIONS_H
#define LLM_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

#include "batch.h"

struct options {
    const char *model;  /* a Hugging Face folder, or NULL for random weights */
    const char *preset; /* the shapes of those weights */
    const char *prompts[MAX_REQUESTS];
    int request_count;
    int tokens; /* to generate for each request, at most */
    float temperature;
    uint64_t seed;
    bool chat, ids, tokenize, traced, no_checkpoint;
    const char *report;
};

/* Exits with 0 after --help, and with 2 after a mistake. */
struct options options_parse(int argc, char **argv);

#endif
