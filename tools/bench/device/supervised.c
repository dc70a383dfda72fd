#include "tools/bench/device/supervised.h"

#include <ctype.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/util.h"
#include "tools/bench/device/benchmarks.h"
#include "tools/bench/rig/program.h"

#define PROMPT_TOKENS_PER_STEP 16
#define RESUMED "resumed at step "

/* The engine's messages join its tokens, so that it is plain where a new life begins. */
#define JOINING_STREAMS "/bin/sh", "-c", "exec \"$0\" \"$@\" 2>&1"

/* Returns a pipe with its output. Its messages go to `messages`, or there too if that is -1. */
static int start_program(const char *const *argv, int messages, int *process)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0 || (*process = fork()) < 0)
        give_up("cannot start %s: %m", argv[0]);
    if (*process == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        dup2(ends[1], STDOUT_FILENO);
        dup2(messages < 0 ? ends[1] : messages, STDERR_FILENO);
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

static const char *folder(void)
{
    return program_operand(OPERAND_MODEL);
}

static const char *model(void)
{
    return *folder() ? folder() : scaled(true, false) ? "small" : "tiny";
}

void supervised_check_model(void)
{
    char *prompt = make_prompt(100);
    const char *argv[] = {program_operand(OPERAND_ENGINE),
                          *folder() ? "--model" : "--random",
                          model(),
                          "--prompt",
                          prompt,
                          "--tokenize",
                          NULL};
    char line[8192] = "";
    int process, status;
    FILE *output = fdopen(start_program(argv, -1, &process), "r");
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

void supervised_start(struct supervised *run, int prompt_tokens, const char *run_option,
                      const char *engine_option)
{
    char *prompt = make_prompt(prompt_tokens), tokens[32];
    snprintf(tokens, sizeof tokens, "--tokens=%d", SUPERVISED_TOKENS);
    const char *argv[] = {program_operand(OPERAND_CKPTCTL),
                          "run",
                          run_option,
                          "--",
                          JOINING_STREAMS,
                          program_operand(OPERAND_ENGINE),
                          *folder() ? "--model" : "--random",
                          model(),
                          "--prompt",
                          prompt,
                          tokens,
                          "--temperature=0",
                          "--ids",
                          engine_option,
                          NULL};
    *run = (struct supervised){.prompt_tokens = prompt_tokens,
                               .supervisor_messages = memfd_create("messages", MFD_CLOEXEC)};
    if (run->supervisor_messages < 0)
        give_up("cannot create a memfd: %m");
    run->engine_output = start_program(argv, run->supervisor_messages, &run->supervisor);
    free(prompt);
}

static const char *supervisor_messages(const struct supervised *run)
{
    static char text[4096];
    ssize_t length = pread(run->supervisor_messages, text, sizeof text - 1, 0);
    text[length > 0 ? length : 0] = '\0';
    return text;
}

bool supervised_has_said(const struct supervised *run, const char *text)
{
    return strstr(supervisor_messages(run), text);
}

/* The last step of the prompt yields the first token, and each later step one more. */
static void take_message(struct supervised *run)
{
    const char *resumed = strstr(run->word, RESUMED);
    if (resumed) {
        run->shown = 0;
        run->restored = (int)(strtol(resumed + strlen(RESUMED), NULL, 10) + 1 -
                              divide_up(run->prompt_tokens, PROMPT_TOKENS_PER_STEP));
    } else if (!strstr(run->word, "device: ")) {
        fprintf(stderr, "%s\n", run->word);
    }
}

static void take_id(struct supervised *run)
{
    int id = (int)strtol(run->word, NULL, 10), index = run->shown - 1;
    if (index == run->id_count)
        run->ids[run->id_count++] = id;
    if (run->ids[index] != id)
        give_up("token %d was %d, and is %d after a restore", index, run->ids[index], id);
}

/* Nothing follows an id until the next, so a token counts as shown at its first digit. */
static void take_character(struct supervised *run, unsigned char character, uint64_t now)
{
    bool in_id = isdigit((unsigned char)run->word[0]);
    if (run->word_length > 0 && (in_id ? !isdigit(character) : character == '\n')) {
        (in_id ? take_id : take_message)(run);
        memset(run->word, 0, sizeof run->word);
        run->word_length = 0;
    }
    if (run->word_length == 0 && isspace(character))
        return;
    if (run->word_length == 0 && isdigit(character) && run->shown < SUPERVISED_TOKENS)
        run->shown_at[run->shown++] = now;
    if (run->word_length < (int)sizeof run->word - 1)
        run->word[run->word_length++] = (char)character;
}

void supervised_read(struct supervised *run)
{
    unsigned char text[4096];
    ssize_t length = read(run->engine_output, text, sizeof text);
    uint64_t now = clock_now();
    if (length <= 0)
        give_up("the engine ended after %d tokens\n%s", run->shown, supervisor_messages(run));
    for (ssize_t i = 0; i < length; i++)
        take_character(run, text[i], now);
}

void supervised_end(struct supervised *run)
{
    kill(run->supervisor, SIGTERM);
    waitpid(run->supervisor, NULL, 0);
    close(run->engine_output);
    close(run->supervisor_messages);
}
