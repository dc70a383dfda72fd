/* The example engine with one request under `ckptctl run`, and when it shows each token. */
#ifndef BENCH_SUPERVISED_H
#define BENCH_SUPERVISED_H

#include <stdbool.h>
#include <stdint.h>

#define SUPERVISED_TOKENS 2048

struct supervised {
    int prompt_tokens;
    int shown;                            /* by the engine's latest life, from the first token */
    int restored;                         /* how many of those it did not compute itself */
    uint64_t shown_at[SUPERVISED_TOKENS]; /* by clock_now() */

    int supervisor, supervisor_messages, engine_output;
    int ids[SUPERVISED_TOKENS], id_count; /* that any life has shown */
    char word[512];                       /* the id or the line of a message that is being read */
    int word_length;
};

/* Gives up unless a prompt of N digits has N tokens. */
void supervised_check_model(void);

/* `engine_option` may be NULL. */
void supervised_start(struct supervised *run, int prompt_tokens, const char *run_option,
                      const char *engine_option);

/* Waits for more output. Gives up if it ends, or if a new life shows other tokens than the last. */
void supervised_read(struct supervised *run);

/* Whether `ckptctl run` has said this. */
bool supervised_has_said(const struct supervised *run, const char *text);

/* Stops `ckptctl run`, and waits for it. */
void supervised_end(struct supervised *run);

#endif
