#include "options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "allocation.h"
#include "arithmetic.h"
#include "config.h"
#include "messages.h"

#define EXIT_USAGE 2
#define HOTTEST 100

static const char help[] =
    "Usage: concordia-llm [OPTION]...\n"
    "Generates text with a Llama model. Killed and run again, it carries on where it was.\n"
    "\n"
    "  --model DIR       load a Hugging Face folder\n"
    "  --random SIZE     use random weights: tiny (the default), small or 8b\n"
    "  --prompt TEXT     add a prompt (default: three built-in ones)\n"
    "  --requests N      run 1 to 64 requests, cycling through the prompts (default: one each)\n"
    "  --tokens N        generate at most N tokens for each (default: 64)\n"
    "  --temperature T   0 picks the likeliest token (default: 0.8)\n"
    "  --seed S          seed the sampling (default: 1)\n"
    "  --chat            wrap each prompt in the model's ChatML template\n"
    "  --ids             print token ids instead of text\n"
    "  --tokenize        print the prompts' token ids, and stop\n"
    "  --traced          load the kernels as PTX, and let Concordia trace the KV cache\n"
    "  --no-checkpoint   run without Concordia\n"
    "  --report FILE     write this process's figures to FILE, as JSON\n"
    "  --help            show this\n"
    "\n"
    "CONCORDIA_STORE names the store; by default each user and command has its own.\n"
    "Under torchrun, mpirun or srun the ranks share the layers, and it names a folder.\n";

static const struct option long_options[] = {
    {"model", required_argument, NULL, 'm'},
    {"random", required_argument, NULL, 'r'},
    {"prompt", required_argument, NULL, 'p'},
    {"requests", required_argument, NULL, 'b'},
    {"tokens", required_argument, NULL, 'n'},
    {"temperature", required_argument, NULL, 't'},
    {"seed", required_argument, NULL, 's'},
    {"chat", no_argument, NULL, 'c'},
    {"ids", no_argument, NULL, 'i'},
    {"tokenize", no_argument, NULL, 'k'},
    {"no-checkpoint", no_argument, NULL, 'x'},
    {"report", required_argument, NULL, 'o'},
    {"traced", no_argument, NULL, 'w'},
    {"help", no_argument, NULL, 'h'},
    {0},
};

static const char *const builtin_prompts[] = {"Once upon a time", "The capital of France is",
                                              "A log that is only ever appended to"};

/* Says what is wrong, unless getopt already has. */
static _Noreturn void refuse(const char *reason)
{
    if (reason)
        say("%s", reason);
    say("--help lists the options");
    _exit(EXIT_USAGE);
}

static uint64_t parse_number(const char *option, uint64_t least, uint64_t most)
{
    char *end;
    errno = 0;
    uint64_t value = strtoull(optarg, &end, 10);
    if (!isdigit((unsigned char)*optarg) || *end || errno || value < least || value > most)
        refuse(format_text("%s is \"%s\", but must be a whole number from %" PRIu64 " to %" PRIu64,
                           option, optarg, least, most));
    return value;
}

static float parse_temperature(void)
{
    char *end;
    float value = strtof(optarg, &end);
    if (end == optarg || *end || !(value >= 0 && value <= HOTTEST))
        refuse(format_text("--temperature is \"%s\", but must be from 0 to %d", optarg, HOTTEST));
    return value;
}

static void take_option(struct options *options, int letter, int *prompt_count)
{
    switch (letter) {
    case 'm':
        options->model = optarg;
        break;
    case 'r':
        if (!config_preset(optarg))
            refuse(format_text("--random is \"%s\", but must be tiny, small or 8b", optarg));
        options->preset = optarg;
        break;
    case 'p':
        if (*prompt_count == MAX_REQUESTS)
            refuse(format_text("--prompt is given more than %d times", MAX_REQUESTS));
        options->prompts[(*prompt_count)++] = optarg;
        break;
    case 'b':
        options->request_count = (int)parse_number("--requests", 1, MAX_REQUESTS);
        break;
    case 'n':
        options->tokens = (int)parse_number("--tokens", 1, MAX_CONTEXT);
        break;
    case 't':
        options->temperature = parse_temperature();
        break;
    case 's':
        options->seed = parse_number("--seed", 0, UINT64_MAX);
        break;
    case 'c':
        options->chat = true;
        break;
    case 'i':
        options->ids = true;
        break;
    case 'k':
        options->tokenize = true;
        break;
    case 'w':
        options->traced = true;
        break;
    case 'x':
        options->no_checkpoint = true;
        break;
    case 'o':
        options->report = optarg;
        break;
    case 'h':
        fputs(help, stdout);
        exit(EXIT_SUCCESS);
    default:
        refuse(NULL);
    }
}

struct options options_parse(int argc, char **argv)
{
    struct options options = {.tokens = 64, .temperature = 0.8f, .seed = 1};
    int prompt_count = 0;
    for (int letter; (letter = getopt_long(argc, argv, "", long_options, NULL)) != -1;)
        take_option(&options, letter, &prompt_count);
    if (optind < argc)
        refuse(format_text("\"%s\" is not an option; a prompt follows --prompt", argv[optind]));
    if (options.model && options.preset)
        refuse("--model and --random exclude each other");
    if (!options.model && !options.preset)
        options.preset = "tiny";
    if (options.request_count && options.request_count < prompt_count)
        refuse(format_text("--requests is %d, which leaves out some of the %d prompts",
                           options.request_count, prompt_count));

    if (prompt_count == 0)
        for (; prompt_count < (int)COUNT_OF(builtin_prompts); prompt_count++)
            options.prompts[prompt_count] = builtin_prompts[prompt_count];
    if (options.request_count == 0)
        options.request_count = prompt_count;
    for (int i = prompt_count; i < options.request_count; i++)
        options.prompts[i] = options.prompts[i - prompt_count];
    return options;
}
