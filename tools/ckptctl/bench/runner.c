#include "tools/ckptctl/bench/runner.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/util.h"
#include "store/inspect.h"
#include "tools/ckptctl/common/parts.h"
#include "tools/ckptctl/common/process.h"
#include "tools/ckptctl/common/stores.h"

/* A part that gives no row for so long has hung, and must not cost the others theirs. */
#define GPU_SILENCE_NS (120 * NS_PER_S)
#define CPU_SILENCE_NS (900 * NS_PER_S)

struct session {
    struct bench_runner *runner;
    const struct bench_part *part;
    size_t next;      /* the first row that is not in the report; they come in order */
    char reason[512]; /* for rows that go unreported */
    bool failed;
    char line[1024];
    size_t line_length;
};

static void pass_over_until(struct session *session, size_t end)
{
    if (session->next < end && !*session->reason) {
        snprintf(session->reason, sizeof session->reason, LINE_FAILED "it was not reported");
        session->failed = true;
    }
    for (; session->next < end; session->next++)
        bench_report_row(&session->runner->report, session->part,
                         &session->part->rows[session->next], (struct figure){0}, session->reason,
                         session->failed);
}

static void note_reason(struct session *session, bool failed, const char *reason)
{
    if (!session->failed)
        snprintf(session->reason, sizeof session->reason, "%s%.500s", failed ? LINE_FAILED : "",
                 reason);
    session->failed |= failed;
}

static void take_figure(struct session *session, char *text)
{
    const char *name = strsep(&text, " ");
    size_t index = session->next;
    while (index < session->part->row_count && strcmp(session->part->rows[index].name, name) != 0)
        index++;
    if (!text || index == session->part->row_count) {
        note_reason(session, true, "the measuring program is of another release");
        return;
    }
    struct figure figure = {.samples = strtoul(text, &text, 10)};
    double *numbers[] = {&figure.value, &figure.baseline, &figure.ratio, &figure.spread};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        *numbers[i] = strtod(text, &text);
    pass_over_until(session, index);
    bench_report_row(&session->runner->report, session->part, &session->part->rows[session->next++],
                     figure, text + strspn(text, " "), false);
}

static char *after(char *line, const char *start)
{
    return strncmp(line, start, strlen(start)) == 0 ? line + strlen(start) : NULL;
}

static void take_line(struct session *session, char *line)
{
    char *rest;
    if ((rest = after(line, LINE_FIGURE)))
        take_figure(session, rest);
    else if ((rest = after(line, LINE_SKIP)))
        note_reason(session, false, rest);
    else if ((rest = after(line, LINE_FAILED)))
        note_reason(session, true, rest);
    else
        say("%s", line);
}

static void take_output(struct session *session, int fd)
{
    for (char character; read(fd, &character, 1) == 1;) {
        if (character == '\n') {
            session->line[session->line_length] = '\0';
            session->line_length = 0;
            take_line(session, session->line);
        } else if (session->line_length < sizeof session->line - 1) {
            session->line[session->line_length++] = character;
        }
    }
}

static void follow(struct session *session, struct process *process, int output)
{
    struct bench_runner *runner = session->runner;
    bool on_gpu = session->part->traits & NEEDS_DEVICE && !runner->report.device->emulated;
    uint64_t patience = on_gpu ? GPU_SILENCE_NS : CPU_SILENCE_NS, heard_at = clock_now();
    while (!process_ended(process) && !runner->stop_signal && clock_now() - heard_at < patience) {
        int number = supervisor_wait((int[]){output, -1}, patience).number;
        runner->stop_signal = signal_means_stop(number) ? number : 0;
        size_t before = session->next;
        take_output(session, output);
        if (session->next > before)
            heard_at = clock_now();
    }
    take_output(session, output);
    if (runner->stop_signal)
        note_reason(session, false, "interrupted");
    else if (!process->ended)
        note_reason(session, true, "it hung");
    else if (process_exit_code(process) != 0)
        note_reason(session, true, process_fate(process).text);
    process_end_all(process, 0);
}

/* They would break up the table, so they are shown only to explain a failure. */
static void show_messages(int fd)
{
    char text[4096];
    ssize_t length = pread(fd, text, sizeof text - 1, 0);
    text[length > 0 ? length : 0] = '\0';
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        if (*line)
            say("%s", line);
}

static int run_program(struct session *session, const char *const *argv, char *const *variables)
{
    int ends[2] = {-1, -1}, messages = memfd_create("messages", MFD_CLOEXEC);
    struct process process;
    int status = messages < 0 || pipe2(ends, O_CLOEXEC) || fcntl(ends[0], F_SETFL, O_NONBLOCK)
                     ? fail_errno("cannot start %s", argv[0])
                     : process_start_with(&process, (char *const *)argv,
                                          (int[]){STDIN_FILENO, ends[1], messages}, variables);
    if (!status)
        follow(session, &process, ends[0]);
    if (session->failed)
        show_messages(messages);
    close(ends[0]);
    close(ends[1]);
    close(messages);
    return status;
}

static int run_in(struct session *session, const char *folder)
{
    const struct bench_runner *runner = session->runner;
    unsigned traits = session->part->traits;
    char program[PATH_MAX], engine[PATH_MAX] = "", self[PATH_MAX], store[PATH_MAX + 32];
    int status = part_find(traits & NEEDS_DEVICE ? PART_BENCH_DEVICE : PART_BENCH_STORE, program);
    if (!status && traits & NEEDS_ENGINE)
        status = part_find(PART_ENGINE, engine);
    if (status)
        return status;
    if (!realpath("/proc/self/exe", self))
        return fail_errno("cannot tell where ckptctl lies");

    snprintf(store, sizeof store, "CONCORDIA_STORE=%s/store", folder);
    char *variables[] = {store, traits & NEEDS_PRELOAD ? NULL : runner->plain_preload, NULL};
    const char *name = session->part->name;
    const char *full[] = {program, name, engine, self, runner->model, NULL};
    const char *small[] = {program, "--small", name, engine, self, runner->model, NULL};
    return run_program(session, runner->report.quick ? small : full, variables);
}

void bench_run_part(struct bench_runner *runner, const struct bench_part *part)
{
    struct session session = {.runner = runner, .part = part};
    const char *parent = runner->disk_parent ? runner->disk_parent : BENCH_DEFAULT_DISK;
    if (!(part->traits & NEEDS_DISK))
        parent = STORE_DEFAULT_ROOT;
    char folder[PATH_MAX];
    if (runner->stop_signal) {
        note_reason(&session, false, "interrupted");
    } else if (part->traits & NEEDS_DEVICE && !runner->report.device) {
        note_reason(&session, false, runner->device_lack);
    } else if (scratch_folder_make(parent, "bench", folder)) {
        /* A folder that the user named is worth a failure. */
        note_reason(&session, part->traits & NEEDS_DISK && runner->disk_parent, error_message());
    } else {
        if (run_in(&session, folder))
            note_reason(&session, true, error_message());
        scratch_folder_remove(folder);
    }
    /* A check that fails after the last row has no row to stand in. */
    if (session.failed && session.next == part->row_count)
        say("%s: %s", part->name, session.reason);
    runner->report.has_failure |= session.failed;
    pass_over_until(&session, part->row_count);
}
