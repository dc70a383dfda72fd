/* The example engine with one request under `ckptctl run`, and the time at which it shows tokens.
 */
#ifndef BENCH_SUPERVISED_H
#define BENCH_SUPERVISED_H

#include <stdbool.h>
#include <stdint.h>

#define SUPERVISED_TOKENS 2048

struct supervised {
    int supervisor, output;
    int prompt_tokens;
    bool standby_is_ready;

    int shown;                            /* by the engine's latest life, from the first token */
    int restored;                         /* how many of those it did not compute itself */
    int most_shown;                       /* by any life */
    int ids[SUPERVISED_TOKENS];           /* of those tokens */
    uint64_t shown_at[SUPERVISED_TOKENS]; /* clock_now() */
    char last_message[512];
};

/* `model` is a folder, or "tiny". `engine_option` may be NULL. */
void supervised_start(struct supervised *run, const char *model, int prompt_tokens,
                      const char *run_option, const char *engine_option);

/* Gives up unless the prompts that are made here have as many tokens as is asked. */
void supervised_check_model(const char *model);

/* Waits for more output. Gives up if it ends, or if a new life shows other tokens than the last. */
void supervised_read(struct supervised *run);

/* Stops `ckptctl run`, and waits for it. */
void supervised_end(struct supervised *run);

#endif
