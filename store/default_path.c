/* Where a store goes when nobody says. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/error.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/util.h"
#include "store/inspect.h"

#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define PROGRAM_NAME_MAX 40

int store_default_folder(char folder[static DEFAULT_FOLDER_BYTES])
{
    snprintf(folder, DEFAULT_FOLDER_BYTES, STORE_DEFAULT_ROOT "/concordia-%u", geteuid());
    return private_folder_make(folder);
}

static int join_path(const char *program, uint64_t digest, char **path)
{
    char folder[DEFAULT_FOLDER_BYTES];
    int status = store_default_folder(folder);
    if (status)
        return status;
    const char *name = basename(program);
    int length = (int)min_u64(strspn(name, PLAIN_CHARACTERS), PROGRAM_NAME_MAX);
    if (asprintf(path, "%s/%.*s%s%016" PRIx64, folder, length, name, length ? "-" : "", digest) < 0)
        return fail_memory();
    return CONCORDIA_OK;
}

static uint64_t add_word(uint64_t digest, const char *word)
{
    return hash64(word, strlen(word) + 1, digest);
}

static uint64_t folder_digest(void)
{
    char *folder = getcwd(NULL, 0);
    uint64_t digest = add_word(0, folder ? folder : "");
    free(folder);
    return digest;
}

static int own_default_path(char **path)
{
    FILE *command_line = fopen("/proc/self/cmdline", "re");
    if (!command_line)
        return fail_errno("cannot name a store (set CONCORDIA_STORE): /proc/self/cmdline");
    uint64_t digest = folder_digest();
    char *word = NULL;
    for (size_t size = 0; getdelim(&word, &size, '\0', command_line) > 0;)
        digest = add_word(digest, word);
    free(word);
    fclose(command_line);
    return join_path(program_invocation_name, digest, path);
}

int store_default_path(char *const argv[], char **path)
{
    if (!argv)
        return own_default_path(path);
    uint64_t digest = folder_digest();
    for (char *const *word = argv; *word; word++)
        digest = add_word(digest, *word);
    return join_path(argv[0] ? argv[0] : "", digest, path);
}
