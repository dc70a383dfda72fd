#include "tools/ckptctl/servers/vllm.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/files.h"
#include "base/util.h"
#include "tools/ckptctl/common/process.h"

#define CONNECTOR "ConcordiaConnector"
#define FLAG "--kv-transfer-config"
#define FLAG_VALUE                                                                         \
    "{\"kv_connector\":\"" CONNECTOR "\",\"kv_connector_module_path\":\"concordia.vllm\"," \
    "\"kv_role\":\"kv_both\",\"kv_load_failure_policy\":\"recompute\"}"

/* Importing the connector itself would import vLLM, which takes many seconds. */
#define FIND_CONNECTOR "import importlib.util as u; sys.exit(not u.find_spec('concordia.vllm'))"
#define AS_MODULE "import sys; " FIND_CONNECTOR
#define AS_SCRIPT "import sys; sys.path = [p for p in sys.path if p]; " FIND_CONNECTOR

#define NO_SCRIPT 99

/* Runs $1 in the Python that the script $0 names in its first line, or in the one beside it. */
#define IN_PYTHON_OF_SCRIPT                                          \
    "script=$(command -v \"$0\") || exit 99; "                       \
    "read -r line <\"$script\"; "                                    \
    "case $line in '#!'*python*) exec ${line#??} -c \"$1\";; esac; " \
    "script=$(readlink -f \"$script\"); exec \"${script%/*}/python3\" -c \"$1\""

static size_t count_words(char *const *words)
{
    size_t count = 0;
    while (words[count])
        count++;
    return count;
}

/* The first `count` of `words`, then all of `more`. */
static char **join_words(char *const *words, size_t count, char *const *more)
{
    char **joined = calloc(count + count_words(more) + 1, sizeof *joined);
    if (joined)
        memcpy(mempcpy(joined, words, count * sizeof *words), more,
               count_words(more) * sizeof *more);
    return joined;
}

/* vLLM takes an underscore for a dash. */
static bool starts_with(const char *text, const char *start)
{
    while (*start && (*text == *start || (*text == '_' && *start == '-')))
        text++, start++;
    return !*start;
}

/* Also abbreviated, or as --kv-transfer-config.FIELD. Offloading is a connector too. */
static bool chooses_connector(const char *option)
{
    return starts_with(option, "kv-tr") || starts_with(option, "kv-offloading-size");
}

struct choice {
    bool is_made, is_ours;
    bool is_unknown; /* a file could not be read */
};

/* Our flag would override the file's. To open a pipe would disturb its writer. */
static void read_config(pid_t id, const char *name, struct choice *choice)
{
    char path[PATH_MAX], *text;
    if (name[0] == '/' || id == getpid())
        snprintf(path, sizeof path, "%s", name);
    else
        snprintf(path, sizeof path, "/proc/%d/cwd/%s", id, name);
    struct stat info;
    int fd =
        stat(path, &info) == 0 && S_ISREG(info.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    size_t length;
    if (fd >= 0 && file_read_whole(fd, path, &text, &length) == CONCORDIA_OK) {
        choice->is_ours |= strstr(text, CONNECTOR) != NULL;
        for (char *rest = text, *line; (line = strsep(&rest, "\r\n"));)
            choice->is_made |= chooses_connector(line + strspn(line, " \t\"'{\xef\xbb\xbf"));
        free(text);
    } else {
        choice->is_unknown = true;
    }
    if (fd >= 0)
        close(fd);
}

/* Paths start from the folder of the process `id`. */
static struct choice users_choice(pid_t id, char *const *words)
{
    struct choice choice = {0};
    for (; *words; words++) {
        choice.is_made |= starts_with(*words, "--") && chooses_connector(*words + 2);
        choice.is_ours |= strstr(*words, CONNECTOR) != NULL;
        if (strcmp(*words, "--config") == 0 && words[1])
            read_config(id, words[1], &choice);
        else if (starts_with(*words, "--config="))
            read_config(id, *words + strlen("--config="), &choice);
    }
    return choice;
}

/* These would take the word that replaces vLLM's for the name of a package to install. */
static bool installs_its_command(char *const *argv, size_t start)
{
    for (size_t i = 0; i < start; i++)
        if (strcmp(basename(argv[i]), "uvx") == 0 || strcmp(basename(argv[i]), "pipx") == 0 ||
            strcmp(argv[i], "tool") == 0)
            return true;
    return false;
}

/* Goes through the same launchers, since they decide which Python it is. */
static char **probe_for(char *const *argv, size_t start)
{
    const char *before = start ? basename(argv[start - 1]) : "";
    if (strcmp(before, "-m") == 0)
        return join_words(argv, start - 1, (char *[]){"-c", AS_MODULE, NULL});
    if (start && (starts_with(basename(argv[0]), "python") ||
                  (starts_with(before, "python") && strchr(argv[start], '/'))))
        return join_words(argv, start, (char *[]){"-c", AS_SCRIPT, NULL});
    return join_words(argv, start,
                      (char *[]){"sh", "-c", IN_PYTHON_OF_SCRIPT, argv[start], AS_SCRIPT, NULL});
}

/* vLLM would not start without the connector. If vLLM itself is missing, `run` will say so. */
static bool lacks_package(char *const *argv, size_t start)
{
    char **probe = probe_for(argv, start);
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    struct process python = {0};
    signal(SIGCHLD, SIG_DFL); /* or else its status is lost */
    if (probe && process_start(&python, probe, (int[]){null, null, null}) == CONCORDIA_OK)
        waitpid(python.id, &python.wait_status, 0);
    close(null);
    free(probe);
    return python.wait_status != 0 && process_exit_code(&python) != NO_SCRIPT;
}

/* vLLM refuses every connector then, unless its own allocator holds the KV. */
static bool has_movable_memory(char *const *words)
{
    const char *setting = getenv("PYTORCH_CUDA_ALLOC_CONF");
    for (; *words; words++)
        if (starts_with(*words, "--enable-sleep-mode") ||
            starts_with(*words, "--enable-cumem-allocator"))
            return false;
        else if (starts_with(*words, "PYTORCH_CUDA_ALLOC_CONF="))
            setting = *words;
    return setting && strstr(setting, "expandable_segments:True");
}

int vllm_protect(char ***argv, size_t start)
{
    static char **extended;
    struct choice choice = users_choice(getpid(), *argv + start);
    if (choice.is_made) {
        if (!choice.is_ours)
            say("vLLM is unprotected: it has been given a KV connector of its own");
    } else if (has_movable_memory(*argv)) {
        say("vLLM is unprotected: it takes no KV connector while PYTORCH_CUDA_ALLOC_CONF has "
            "expandable_segments:True");
    } else if (installs_its_command(*argv, start)) {
        say("vLLM is unprotected: its environment is made as it starts. Put concordia-runtime into "
            "that, and add " FLAG " '" FLAG_VALUE "'");
    } else if (lacks_package(*argv, start)) {
        say("vLLM is unprotected: its Python cannot import concordia. Install concordia-runtime in "
            "the same environment");
    } else {
        extended = join_words(*argv, count_words(*argv), (char *[]){FLAG, FLAG_VALUE, NULL});
        if (!extended)
            return fail_memory();
        *argv = extended;
    }
    return CONCORDIA_OK;
}

bool vllm_lacks_connector(pid_t id, char *const *words)
{
    struct choice choice = users_choice(id, words);
    return !choice.is_ours && !choice.is_unknown;
}
