#include "tools/ckptctl/servers/servers.h"

#include <stdbool.h>
#include <string.h>

#include "base/util.h"
#include "tools/ckptctl/common/environment.h"
#include "tools/ckptctl/common/output.h"
#include "tools/ckptctl/common/procfs.h"
#include "tools/ckptctl/servers/vllm.h"

static int protect_llama(char ***argv, size_t start)
{
    for (size_t i = 1; i < start; i++) {
        const char *word = (*argv)[i];
        bool clears = strcmp(basename((*argv)[i - 1]), "env") == 0 && strcmp(word, "-i") == 0;
        if (clears || strstr(word, "LD_PRELOAD"))
            say("llama-server is unprotected: %s keeps the adapter from it. Put that before "
                "ckptctl",
                word);
    }
    return environment_preload(PART_LLAMA_ADAPTER);
}

static bool llama_lacks_adapter(pid_t id, char *const *words)
{
    (void)words;
    char **variables = procfs_words(id, "environ");
    bool lacks = variables != NULL;
    for (char **variable = variables; lacks && *variable; variable++)
        lacks = strncmp(*variable, "LD_PRELOAD=", strlen("LD_PRELOAD=")) != 0 ||
                !strstr(*variable, LLAMA_ADAPTER_FILE);
    free(variables);
    return lacks;
}

static const struct adapter {
    int (*protect)(char ***argv, size_t start);
    bool (*is_missing)(pid_t id, char *const *words);
} llama = {protect_llama, llama_lacks_adapter}, vllm = {vllm_protect, vllm_lacks_connector};

static const struct server {
    const char *name;
    const char *start;             /* a program's file name, or a Python module */
    const char *then;              /* the subcommand or option to serve, or NULL */
    const struct adapter *adapter; /* or NULL */
} servers[] = {
    {"llama-server", "llama-server", NULL, &llama},
    {"llama-cpp-python", "llama_cpp.server", NULL, NULL},
    {"vLLM", "vllm", "serve", &vllm},
    {"vLLM", "vllm.entrypoints.openai.api_server", NULL, &vllm},
    {"vLLM", "vllm.entrypoints.api_server", NULL, &vllm},
    {"SGLang", "sglang", "serve", NULL},
    {"SGLang", "sglang.launch_server", NULL, NULL},
    {"Text Generation Inference", "text-generation-launcher", NULL, NULL},
    {"Triton Inference Server", "tritonserver", NULL, NULL},
    {"TensorRT-LLM", "trtllm-serve", NULL, NULL},
    {"LMDeploy", "lmdeploy", "serve", NULL},
    {"Ollama", "ollama", "serve", NULL},
    {"Transformers' server", "transformers", "serve", NULL},
    {"tinygrad's server", "tinygrad.llm", "--serve", NULL},
};

static bool is_among(char *const *words, const char *wanted)
{
    size_t length = strlen(wanted);
    for (; *words; words++)
        if (strncmp(*words, wanted, length) == 0 && (!(*words)[length] || (*words)[length] == '='))
            return true;
    return false;
}

/* `words` follow the one that names it. A subcommand comes first: `vllm bench serve` is a client.
 */
static bool serves(const struct server *server, char *const *words)
{
    if (!server->then || server->then[0] == '-')
        return !server->then || is_among(words, server->then);
    while (*words && **words == '-')
        words++;
    return *words && strcmp(*words, server->then) == 0;
}

static const struct server *server_at(char *const *word)
{
    for (const struct server *server = servers; server < servers + COUNT_OF(servers); server++)
        if (strcmp(basename(*word), server->start) == 0 && serves(server, word + 1))
            return server;
    return NULL;
}

static bool only_informs(char *const *words)
{
    return is_among(words, "-h") || is_among(words, "--help") || is_among(words, "--version") ||
           is_among(words, "--list-devices");
}

static bool is_python(const char *name)
{
    return strncmp(name, "python", strlen("python")) == 0;
}

/* These run a command that comes later on their own. */
static bool is_launcher(const char *name)
{
    static const char *const launchers[] = {"env",     "nice",    "nohup", "stdbuf",
                                            "taskset", "numactl", "conda", "uv",
                                            "uvx",     "poetry",  "pipx",  "timeout"};
    for (size_t i = 0; i < COUNT_OF(launchers); i++)
        if (strcmp(name, launchers[i]) == 0)
            return true;
    return is_python(name);
}

static bool is_script(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && (strcmp(dot, ".py") == 0 || strcmp(dot, ".sh") == 0);
}

/* `start` is the index of the word that names it. */
static const struct server *server_in(char *const argv[], size_t *start)
{
    /* A script's own arguments may name a server, as those of a client do. */
    for (char *const *word = argv; *word && !is_script(basename(*word)); word++) {
        *start = (size_t)(word - argv);
        const struct server *server = server_at(word);
        if (server || !is_launcher(basename(argv[0])))
            return server;
    }
    return NULL;
}

/* No adapter has a traced region, so the server's kernels are left as they are. */
static int protect(const struct server *server, char ***argv, size_t start)
{
    int status = server->adapter->protect(argv, start);
    if (!status && !getenv("CONCORDIA_TRACE"))
        status = environment_set("CONCORDIA_TRACE", "off");
    return status ? status : environment_set("CONCORDIA_AUTO", "0");
}

/* With an adapter or without, logging its memory would only slow it down. */
int server_prepare(char ***argv, const struct settings *settings)
{
    size_t start;
    const struct server *server = server_in(*argv, &start);
    if (!server)
        return CONCORDIA_OK;
    if (server->adapter)
        return protect(server, argv, start);
    say("%s is unprotected: " SERVER_WITHOUT_ADAPTER
        ". It will be restarted, but with none of its state",
        server->name);
    return settings->automatic == AUTOMATIC_ON ? CONCORDIA_OK
                                               : environment_set("CONCORDIA_AUTO", "0");
}

bool server_hides_failure(char *const argv[])
{
    size_t start;
    const struct server *server = server_in(argv, &start);
    return server && server->adapter == &vllm && !only_informs(argv + start) &&
           !is_among(argv + start, "-v");
}

const char *server_name(char *const argv[])
{
    const struct server *server = server_in(argv, &(size_t){0});
    return server ? server->name : NULL;
}

/* The word for the script or the module that a Python runs; or else the first. */
static char *const *program_word(char *const argv[])
{
    char *const *word = argv;
    if (is_python(basename(*word)))
        for (word++; *word && (*word)[0] == '-' && (*word)[1]; word++)
            if (word[1] && (strcmp(*word, "-X") == 0 || strcmp(*word, "-W") == 0))
                word++;
    return word;
}

struct sighting server_sight(pid_t id, char *const argv[])
{
    char *const *word = program_word(argv);
    const struct server *server = *word ? server_at(word) : NULL;
    if (!server)
        return (struct sighting){0};
    return (struct sighting){
        .name = server->name,
        .has_adapter = server->adapter,
        .is_unprotected =
            !only_informs(word) && (!server->adapter || server->adapter->is_missing(id, word)),
    };
}
