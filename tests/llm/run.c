#include "tests/llm/run.h"

#include <jansson.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static void collect(int fd, char *text, size_t size)
{
    ssize_t length = pread(fd, text, size, 0);
    ck_assert(length >= 0 && (size_t)length < size);
    text[length] = '\0';
    close(fd);
}

struct started run_start(const char *const *arguments)
{
    int out = memfd_create("out", MFD_CLOEXEC), err = memfd_create("err", MFD_CLOEXEC);
    ck_assert(out >= 0 && err >= 0);
    setenv("CONCORDIA_STORE", scratch_path("store"), 1);
    setenv("CONCORDIA_SIZE", "16M", 0);
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(out, STDOUT_FILENO);
        dup2(err, STDERR_FILENO);
        execv(arguments[0], (char *const *)arguments);
        _exit(127);
    }
    ck_assert_int_gt(child, 0);
    return (struct started){child, out, err};
}

struct run run_finish(struct started started)
{
    int status;
    ck_assert_int_eq(waitpid(started.pid, &status, 0), started.pid);
    struct run run = {.status = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status)};
    collect(started.out, run.out, sizeof run.out);
    collect(started.err, run.err, sizeof run.err);
    return run;
}

struct run run_program(const char *const *arguments)
{
    return run_finish(run_start(arguments));
}

int64_t reported_in(const char *name, const char *key)
{
    json_t *report = json_load_file(scratch_path(name), 0, NULL);
    json_int_t value = 0;
    ck_assert_msg(json_unpack(report, "{sI}", key, &value) == 0, "the report lacks %s", key);
    json_decref(report);
    return value;
}
