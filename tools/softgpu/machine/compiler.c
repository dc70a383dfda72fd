/* Runs the host's C compiler, out of the host program's way. */
#include "tools/softgpu/machine/compiler.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/hash.h"
#include "tools/softgpu/support.h"

/*
 * PTX is optimised already, so -O1 loses little. Success is reported on standard output, because
 * a host program that ignores SIGCHLD, or reaps every child, leaves us no exit status.
 */
static char command[] =
    "cc -x c - -o /proc/self/fd/3 -pipe -shared -fPIC -nostartfiles -s -w -O1 -march=native "
    "-fwrapv -fno-strict-aliasing -ffp-contract=off -fno-math-errno -fno-trapping-math "
    "-fno-stack-protector -fno-asynchronous-unwind-tables -lm >&2 && echo compiled";

enum {
    SOURCE,
    VERDICT,
    MESSAGES,
    OUTPUT,
    DESCRIPTORS
};

u64 compiler_fingerprint(void)
{
    u64 fingerprint = hash64(command, sizeof command, 0);
    FILE *processors = fopen("/proc/cpuinfo", "re");
    char *line = NULL;
    size_t capacity = 0;

    while (processors && getline(&line, &capacity, processors) > 1)
        if (strncmp(line, "flags", 5) == 0 || strncmp(line, "Features", 8) == 0)
            fingerprint = hash64(line, strlen(line), fingerprint);
    free(line);
    if (processors)
        fclose(processors);
    return fingerprint;
}

static char **child_environment(struct arena *arena, const char *folder)
{
    size_t count = 0;

    while (environ && environ[count])
        count++;

    char **variables = arena_allocate(arena, (count + 2) * sizeof *variables), **end = variables;
    for (size_t i = 0; i < count; i++)
        if (strncmp(environ[i], "LD_PRELOAD=", 11) != 0 && strncmp(environ[i], "TMPDIR=", 7) != 0)
            *end++ = environ[i];
    if (folder)
        *end = arena_print(arena, "TMPDIR=%s", folder);
    return variables;
}

/* In a process group of its own, the compiler outlives a kill and removes its temporary files. */
static int spawn(const int descriptors[DESCRIPTORS], const char *folder, pid_t *child)
{
    struct arena arena = {0};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;

    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_SETPGROUP);
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < DESCRIPTORS; i++)
        posix_spawn_file_actions_adddup2(&actions, descriptors[i], i);
    posix_spawn_file_actions_addclosefrom_np(&actions, DESCRIPTORS);

    int failure =
        posix_spawn(child, "/bin/sh", &actions, &attributes, (char *[]){"sh", "-c", command, NULL},
                    child_environment(&arena, folder));
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    arena_free(&arena);
    errno = failure;
    return failure ? fail_errno("cannot start /bin/sh") : CONCORDIA_OK;
}

static int run(const int descriptors[DESCRIPTORS], const char *folder)
{
    pid_t child;
    int status = spawn(descriptors, folder, &child);
    if (status)
        return status;
    while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    if (lseek(descriptors[VERDICT], 0, SEEK_END) > 0)
        return CONCORDIA_OK;

    char messages[1024];
    ssize_t length = pread(descriptors[MESSAGES], messages, sizeof messages, 0);
    return fail(CONCORDIA_SYSTEM, "kernels need a working C compiler named cc: %.*s",
                length > 0 ? (int)length - 1 : 0, messages);
}

/* A copy numbered above the child's descriptors, so that giving it those overwrites none. */
static int copy_above(int descriptor)
{
    return fcntl(descriptor, F_DUPFD_CLOEXEC, DESCRIPTORS);
}

int compiler_run(const char *source, const char *folder, int output)
{
    int descriptors[DESCRIPTORS] = {[OUTPUT] = copy_above(output)};
    bool ready = descriptors[OUTPUT] >= 0;
    size_t length = strlen(source);

    for (int i = 0; i < OUTPUT; i++) {
        int file = memfd_create("softgpu", MFD_CLOEXEC);
        descriptors[i] = copy_above(file);
        ready &= descriptors[i] >= 0;
        close(file);
    }
    ready = ready && pwrite(descriptors[SOURCE], source, length, 0) == (ssize_t)length;

    int status = ready ? run(descriptors, folder) : fail_errno("cannot prepare to run cc");
    for (int i = 0; i < DESCRIPTORS; i++)
        close(descriptors[i]);
    return status;
}
