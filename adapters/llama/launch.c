/* Before main: decides whether this is a llama-server that can be protected. */
#include "launch.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "library.h"
#include "report.h"

/* The server restores slots only if it has a folder for them. Nothing can be saved in this one. */
#define SLOT_OPTION "--slot-save-path"
#define NO_FOLDER "/proc/self/fdinfo"

typedef int main_function(int argc, char **argv, char **environment);

struct endpoint endpoint;
static main_function *program_main;

/* The server takes an underscore for a dash. */
static bool is_option(const char *word, const char *name)
{
    while (*name && (*word == *name || (*word == '_' && *name == '-')))
        word++, name++;
    return !*word && !*name;
}

/* The last value given, or "". */
static const char *setting(char **argv, const char *option, const char *variable)
{
    const char *value = variable ? getenv(variable) : NULL;
    for (char **word = argv + 1; word[0] && word[1]; word++)
        if (is_option(word[0], option))
            value = word[1];
    return value ? value : "";
}

/* From a list in CSV. */
static void take_first_key(const char *list)
{
    size_t length = 0;
    bool quoted = false;
    for (const char *at = list; *at && length < API_KEY_MAX; at++) {
        if (*at == '"' && (quoted ? at[1] != '"' : length == 0))
            quoted = !quoted;
        else if (*at == ',' && !quoted && length)
            break;
        else if (*at == '"' && quoted)
            endpoint.key[length++] = *at++;
        else if (*at != ',' || quoted)
            endpoint.key[length++] = *at;
    }
}

/* To read a pipe would leave the server with no keys, and so open to all. */
static void read_first_key(const char *path)
{
    struct stat info;
    FILE *file = stat(path, &info) == 0 && S_ISREG(info.st_mode) ? fopen(path, "re") : NULL;
    if (!file)
        return;
    while (!endpoint.key[0] && fgets(endpoint.key, sizeof endpoint.key, file)) {
        size_t length = strcspn(endpoint.key, "\n");
        /* The server keeps blanks around a key, but no request can. */
        bool is_usable = length && !isspace((unsigned char)endpoint.key[0]) &&
                         !isspace((unsigned char)endpoint.key[length - 1]);
        endpoint.key[is_usable ? length : 0] = '\0';
    }
    fclose(file);
}

static void find_endpoint(char **argv)
{
    endpoint.prefix = setting(argv, "--api-prefix", "LLAMA_ARG_API_PREFIX");
    endpoint.uses_tls = *setting(argv, "--ssl-key-file", "LLAMA_ARG_SSL_KEY_FILE") &&
                        *setting(argv, "--ssl-cert-file", "LLAMA_ARG_SSL_CERT_FILE");
    take_first_key(setting(argv, "--api-key", "LLAMA_API_KEY"));
    if (!endpoint.key[0])
        read_first_key(setting(argv, "--api-key-file", NULL));
}

/* A router passes its own options on to its servers, in place of their presets'. */
static bool needs_slot_folder(char **argv)
{
    bool has_presets = *setting(argv, "--models-preset", "LLAMA_ARG_MODELS_PRESET");
    return !*setting(argv, SLOT_OPTION, NULL) && (!has_presets || getenv(ROUTER_VARIABLE));
}

static int protected_main(int argc, char **argv, char **environment)
{
    static char **extended;
    protecting = true;
    if (!library_check())
        return program_main(argc, argv, environment);
    find_endpoint(argv);
    if (!needs_slot_folder(argv) || !(extended = allocated(calloc(argc + 3, sizeof *argv))))
        return program_main(argc, argv, environment);
    extended[0] = argv[0];
    extended[1] = SLOT_OPTION;
    extended[2] = NO_FOLDER;
    memcpy(extended + 3, argv + 1, (argc - 1) * sizeof *argv);
    return program_main(argc + 2, extended, environment);
}

/* Here and not in ckptctl, so that a server that cannot be protected keeps its command line. */
HOOK int __libc_start_main(main_function *main, int argc, char **argv, void *init, void *fini,
                           void *loader_fini, void *stack_end);

int __libc_start_main(main_function *main, int argc, char **argv, void *init, void *fini,
                      void *loader_fini, void *stack_end)
{
    static void *_Atomic found___libc_start_main;
    program_main = main;
    if (argc > 0 && strcmp(basename(argv[0]), "llama-server") == 0)
        main = protected_main;
    return REAL(__libc_start_main)(main, argc, argv, init, fini, loader_fini, stack_end);
}
