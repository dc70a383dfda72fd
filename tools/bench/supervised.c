#include "tools/bench/supervised.h"

#include <ctype.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/util.h"
#include "tools/bench/rig/program.h"

#define PROMPT_TOKENS_PER_STEP 16
#define RESUMED "resumed at step "
#define TEXT_OF(number) #number
#define TOKENS_OPTION(number) "--tokens=" TEXT_OF(number)

/* Returns the one pipe that gets both its output and its messages, so that their order is known. */
static int start_program(const char *const *argv, int *process)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0 || (*process = fork()) < 0)
        give_up("cannot start %s: %m", argv[0]);
    if (*process == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        execv(argv[0], (char *const *)argv);
        dprintf(STDERR_FILENO, "cannot run %s: %m\n", argv[0]);
        _exit(EXIT_FAILURE);
    }
    close(ends[1]);
    return ends[0];
}

/* A digit is one token both for SmolLM2 and for the random models. */
static char *make_prompt(int tokens)
{
    char *prompt = calloc((size_t)tokens + 1, 1);
    if (!prompt)
        give_up("out of memory");
    for (int i = 0; i < tokens; i++)
        prompt[i] = (char)('0' + i % 10);
    return prompt;
}

static const char *model_option(const char *model)
{
    return strcmp(model, "tiny") == 0 ? "--random" : "--model";
}

void supervised_check_model(const char *model)
{
    char *prompt = make_prompt(100);
    const char *argv[] = {ENGINE_PROGRAM, model_option(model), model, "--prompt",
                          prompt,         "--tokenize",        NULL};
    char line[8192] = "";
    int process, status;
    FILE *output = fdopen(start_program(argv, &process), "r");
    if (!output || !fgets(line, sizeof line, output) || waitpid(process, &status, 0) < 0 || status)
        give_up("the engine cannot read the prompt: %s", line);
    fclose(output);
    size_t tokens = 1;
    for (const char *at = line; *at; at++)
        tokens += *at == ' ';
    if (tokens != strlen(prompt))
        give_up("this needs a model that has a token for each digit, and none before the text");
    free(prompt);
}

void supervised_start(struct supervised *run, const char *model, int prompt_tokens,
                      const char *run_option, const char *engine_option)
{
    char *prompt = make_prompt(prompt_tokens);
    const char *argv[] = {
        CKPTCTL_PROGRAM,     "run",   run_option,    "--",   ENGINE_PROGRAM,
        model_option(model), model,   "--prompt",    prompt, TOKENS_OPTION(SUPERVISED_TOKENS),
        "--temperature=0",   "--ids", engine_option, NULL};
    *run = (struct supervised){.prompt_tokens = prompt_tokens};
    run->output = start_program(argv, &run->supervisor);
    free(prompt);
}

/* The last step of the prompt yields the first token, and each later step one more. */
static void take_message(struct supervised *run, const char *message)
{
    const char *resumed = strstr(message, RESUMED);
    snprintf(run->last_message, sizeof run->last_message, "%s", message);
    run->standby_is_ready |= strstr(message, "standby is ready") != NULL;
    if (resumed) {
        run->shown = 0;
        run->restored = (int)(strtol(resumed + strlen(RESUMED), NULL, 10) + 1 -
                              divide_up(run->prompt_tokens, PROMPT_TOKENS_PER_STEP));
    }
}

static void take_token(struct supervised *run, int id, uint64_t now)
{
    if (run->shown == SUPERVISED_TOKENS)
        give_up("the engine showed too many tokens");
    if (run->shown < run->most_shown && run->ids[run->shown] != id)
        give_up("token %d was %d, and is %d after a restore", run->shown, run->ids[run->shown], id);
    run->ids[run->shown] = id;
    run->shown_at[run->shown++] = now;
    run->most_shown = (int)max_u64(run->most_shown, run->shown);
}

void supervised_read(struct supervised *run)
{
    static char text[64 * KIB + 1]; /* all that the pipe holds, so that no write is split */
    ssize_t length = read(run->output, text, sizeof text - 1);
    uint64_t now = clock_now();
    if (length <= 0)
        give_up("the engine ended after %d tokens: %s", run->shown, run->last_message);
    text[length] = '\0';
    for (char *at = text; at && *at;) {
        if (isdigit((unsigned char)*at))
            take_token(run, (int)strtol(at, &at, 10), now);
        else if (isspace((unsigned char)*at))
            at++;
        else
            take_message(run, strsep(&at, "\n"));
    }
}

void supervised_end(struct supervised *run)
{
    kill(run->supervisor, SIGTERM);
    waitpid(run->supervisor, NULL, 0);
    close(run->output);
}
