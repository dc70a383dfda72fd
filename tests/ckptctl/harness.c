#include "tests/ckptctl/harness.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

static void redirect(int fd, const char *path, int flags)
{
    int opened = open(path, flags | O_CLOEXEC, 0600);
    if (opened < 0 || dup2(opened, fd) < 0)
        _exit(125);
}

pid_t command_start(const char *const *argv)
{
    const char *out = scratch_path("out"), *err = scratch_path("err");
    unlink(out);
    unlink(err);
    pid_t id = fork();
    ck_assert_int_ge(id, 0);
    if (id > 0)
        return id;
    redirect(STDIN_FILENO, "/dev/null", O_RDONLY);
    redirect(STDOUT_FILENO, out, O_WRONLY | O_CREAT);
    redirect(STDERR_FILENO, err, O_WRONLY | O_CREAT);
    /* A shell ignores some of these in a background job, which the test run may be. */
    for (int number = SIGHUP; number <= SIGTERM; number++)
        signal(number, SIG_DFL);
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    execvp(argv[0], (char *const *)argv);
    _exit(125);
}

static void read_text(const char *path, char text[CAPTURED_MAX])
{
    FILE *file = fopen(path, "re");
    text[file ? fread(text, 1, CAPTURED_MAX - 1, file) : 0] = '\0';
    if (file)
        fclose(file);
}

const struct result *command_finish(pid_t id)
{
    static struct result result;
    int status;
    ck_assert_int_eq(waitpid(id, &status, 0), id);
    result.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    result.code = result.signal ? 128 + result.signal : WEXITSTATUS(status);
    read_text(scratch_path("out"), result.out);
    read_text(scratch_path("err"), result.err);
    /* A sanitizer exits with 1, which many of these commands are expected to do anyway. */
    ck_assert_msg(!strstr(result.err, "Sanitizer") && !strstr(result.err, "runtime error"),
                  "%.2000s", result.err);
    return &result;
}

/* Check's own messages are limited to a few KiB. */
void assert_code(const struct result *result, int code)
{
    if (result->code != code)
        fprintf(stderr, "--- output\n%s--- errors\n%s", result->out, result->err);
    ck_assert_int_eq(result->code, code);
}

void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fprintf(stderr, "--- text\n%s", text);
    ck_assert_msg(strstr(text, part), "\"%s\" is missing", part);
}

json_t *parse_report(const struct result *result)
{
    static json_t *report;
    json_error_t error;
    json_decref(report);
    report = json_loads(result->out, JSON_REJECT_DUPLICATES, &error);
    ck_assert_msg(report, "not JSON: %s", error.text);
    return report;
}

json_t *field(json_t *object, const char *path)
{
    char copy[128], *rest = copy;
    snprintf(copy, sizeof copy, "%s", path);
    while (rest)
        object = json_object_get(object, strsep(&rest, "."));
    ck_assert_msg(object, "there is no %s", path);
    return object;
}

const char *text_field(json_t *object, const char *path)
{
    const char *text = json_string_value(field(object, path));
    ck_assert_msg(text, "%s is not text", path);
    return text;
}

json_int_t count_field(json_t *object, const char *path)
{
    json_t *value = field(object, path);
    ck_assert_msg(json_is_integer(value), "%s is not a whole number", path);
    return json_integer_value(value);
}

const char *file_text(const char *path)
{
    static char text[CAPTURED_MAX];
    read_text(path, text);
    return text;
}

void await_text(const char *path, const char *part)
{
    while (!strstr(file_text(path), part))
        clock_sleep(5 * NS_PER_MS);
}

bool is_running(const char *id_file)
{
    pid_t id = (pid_t)strtol(file_text(id_file), NULL, 10);
    ck_assert_int_gt(id, 1);
    return kill(id, 0) == 0;
}
