#include "tools/corpus/ptxas.h"

#include <errno.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/util.h"

/* Files in memory, which ptxas inherits, and which leave nothing behind. */
enum {
    INPUT,
    OUTPUT,
    LOG,
    FILE_COUNT
};

static int read_back(int fd, char **bytes, size_t *length)
{
    off_t end = lseek(fd, 0, SEEK_END);
    *bytes = end < 0 ? NULL : calloc((size_t)end + 1, 1);
    if (!*bytes || pread(fd, *bytes, (size_t)end, 0) != end)
        return fail_errno("cannot read what ptxas wrote");
    *length = (size_t)end;
    return CONCORDIA_OK;
}

static int spawn_and_wait(const struct ptxas_job *job, const int *files, int *outcome)
{
    char input[32], output[32];
    snprintf(input, sizeof input, "/dev/fd/%d", files[INPUT]);
    snprintf(output, sizeof output, "/dev/fd/%d", files[OUTPUT]);
    const char *argv[] = {
        job->program, "--verbose", "--gpu-name", job->target,
        input,        "-o",        output,       job->relocatable ? "--compile-only" : NULL,
        NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, files[LOG], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, files[LOG], STDERR_FILENO);
    pid_t id;
    errno = posix_spawnp(&id, job->program, &actions, NULL, (char *const *)argv, environ);
    int status = errno || waitpid(id, outcome, 0) != id ? fail_errno("cannot run %s", job->program)
                                                        : CONCORDIA_OK;
    posix_spawn_file_actions_destroy(&actions);
    return status;
}

static int refusal(const char *log, int outcome)
{
    const char *error = strstr(log, "error  ");
    if (!error)
        error = strstr(log, "fatal  ");
    if (!error)
        return fail(CONCORDIA_INVALID, "ptxas ended with status %#x", (unsigned)outcome);
    while (error > log && error[-1] != '\n')
        error--;
    return fail(CONCORDIA_INVALID, "%.*s", (int)strcspn(error, "\n"), error);
}

int ptxas_run(const struct ptxas_job *job, const char *text, struct assembly *assembly)
{
    *assembly = (struct assembly){0};
    int files[FILE_COUNT], status = CONCORDIA_OK, outcome = 0;
    for (size_t i = 0; i < FILE_COUNT; i++)
        if ((files[i] = memfd_create("ptxas", 0)) < 0)
            status = fail_errno("cannot make a file for ptxas");
    size_t length = strlen(text);
    char *cubin = NULL;
    if (!status && write(files[INPUT], text, length) != (ssize_t)length)
        status = fail_errno("cannot write a file for ptxas");
    if (!status)
        status = spawn_and_wait(job, files, &outcome);
    if (!status)
        status = read_back(files[LOG], &assembly->log, &length);
    if (!status)
        status =
            outcome ? refusal(assembly->log, outcome) : read_back(files[OUTPUT], &cubin, &length);
    if (!status)
        status = cubin_read(cubin, length, &assembly->cubin);
    free(cubin);
    for (size_t i = 0; i < FILE_COUNT; i++)
        if (files[i] >= 0)
            close(files[i]);
    return status;
}

void assembly_free(struct assembly *assembly)
{
    cubin_free(&assembly->cubin);
    free(assembly->log);
    assembly->log = NULL;
}

/* The log has "Function properties for NAME", then "0 bytes stack frame, 0 bytes spill stores". */
static const char *find_spills(const char *log, const char *kernel)
{
    static const char heading[] = "Function properties for ";
    size_t length = strlen(kernel);
    while ((log = strstr(log, heading))) {
        log += strlen(heading);
        if (strncmp(log, kernel, length) == 0 && log[length] == '\n')
            return strchr(log + length, ',');
    }
    return NULL;
}

int assembly_cost(const struct assembly *assembly, const char *kernel, struct kernel_cost *cost)
{
    const char *spills = find_spills(assembly->log, kernel);
    for (size_t i = 0; spills && i < assembly->cubin.kernel_count; i++)
        if (strcmp(assembly->cubin.kernels[i].name, kernel) == 0) {
            *cost = (struct kernel_cost){assembly->cubin.kernels[i].registers,
                                         (unsigned)strtoul(spills + 1, NULL, 10)};
            return CONCORDIA_OK;
        }
    return fail(CONCORDIA_INVALID, "ptxas made no kernel %s", kernel);
}
