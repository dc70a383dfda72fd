#include "tools/ckptctl/servers.h"

#include <stdbool.h>
#include <string.h>

#include "base/util.h"
#include "tools/ckptctl/environment.h"
#include "tools/ckptctl/output.h"

static const struct server {
    const char *name;
    const char *start; /* a program's file name, or a Python module */
    const char *then;  /* a later word that makes it serve, or NULL */
} servers[] = {
    {"llama-server", "llama-server", NULL},
    {"llama-cpp-python", "llama_cpp.server", NULL},
    {"vLLM", "vllm", "serve"},
    {"vLLM", "vllm.entrypoints.openai.api_server", NULL},
    {"vLLM", "vllm.entrypoints.api_server", NULL},
    {"SGLang", "sglang", "serve"},
    {"SGLang", "sglang.launch_server", NULL},
    {"Text Generation Inference", "text-generation-launcher", NULL},
    {"Triton Inference Server", "tritonserver", NULL},
    {"TensorRT-LLM", "trtllm-serve", NULL},
    {"LMDeploy", "lmdeploy", "serve"},
    {"Ollama", "ollama", "serve"},
    {"Transformers' server", "transformers", "serve"},
    {"tinygrad's server", "tinygrad.llm", "--serve"},
};

static bool is_among(char *const *words, const char *wanted)
{
    size_t length = strlen(wanted);
    for (; *words; words++)
        if (strncmp(*words, wanted, length) == 0 && (!(*words)[length] || (*words)[length] == '='))
            return true;
    return false;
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
    return strncmp(name, "python", strlen("python")) == 0;
}

static bool is_script(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && (strcmp(dot, ".py") == 0 || strcmp(dot, ".sh") == 0);
}

static const char *server_in(char *const argv[])
{
    /* A script's own arguments may name a server, as those of a client do. */
    for (char *const *word = argv; *word && !is_script(basename(*word)); word++) {
        for (const struct server *server = servers; server < servers + COUNT_OF(servers); server++)
            if (strcmp(basename(*word), server->start) == 0 &&
                (!server->then || is_among(word + 1, server->then)))
                return server->name;
        if (!is_launcher(basename(argv[0])))
            break;
    }
    return NULL;
}

/* Logging its memory would only slow it down. */
int server_prepare(char ***argv, const struct settings *settings)
{
    const char *server = server_in(*argv);
    if (!server)
        return CONCORDIA_OK;
    say("%s is unprotected: there is no adapter for it, and replay cannot resume a server. It will "
        "be restarted, but with none of its state",
        server);
    return settings->automatic == AUTOMATIC_ON ? CONCORDIA_OK
                                               : environment_set("CONCORDIA_AUTO", "0");
}
