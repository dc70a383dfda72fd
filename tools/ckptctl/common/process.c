#include "tools/ckptctl/common/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/util.h"
#include "tools/ckptctl/common/procfs.h"

#define SWEEP_PAUSE_NS (2 * NS_PER_MS)
#define UNKILLABLE_NS (60 * NS_PER_S) /* a driver can take long to free a large context */

struct id_list {
    pid_t *ids;
    size_t count, capacity;
};

static int signal_fd = -1;
static sigset_t original_mask;

/* Children that ckptctl had from the start, such as the tee of `ckptctl ... > >(tee log)`. */
static struct id_list bystanders;

/* The programs whose end nobody has been told of yet. Asking about one may reap the others. */
static struct process *started;
static size_t started_count, started_capacity;

static struct process *find_started(pid_t id)
{
    for (size_t i = 0; i < started_count; i++)
        if (started[i].id == id)
            return &started[i];
    return NULL;
}

static pid_t *id_list_find(const struct id_list *list, pid_t id)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->ids[i] == id)
            return &list->ids[i];
    return NULL;
}

static void id_list_add(struct id_list *list, pid_t id)
{
    if (array_reserve(&list->ids, &list->capacity, list->count + 1, sizeof id))
        list->ids[list->count++] = id;
}

/* A child's id cannot be reused until we reap it, so these are safe to signal. */
static void list_children(struct id_list *children)
{
    children->count = 0;
    siginfo_t ignored;
    if (waitid(P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT) != 0)
        return;
    struct census census = {0};
    procfs_census(&census);
    for (size_t i = 0; i < census.count; i++) {
        pid_t id = census.entries[i].id;
        if (census.entries[i].parent == getpid() && !id_list_find(&bystanders, id))
            id_list_add(children, id);
    }
    free(census.entries);
}

int supervisor_begin(void)
{
    static const int handled[] = {SIGCHLD, SIGHUP,  SIGINT,  SIGQUIT,
                                  SIGTERM, SIGPIPE, SIGUSR1, SIGUSR2};
    /* Or the program's own output could land in the middle of one of our lines. */
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    signal(SIGCHLD, SIG_DFL);
    sigset_t mask;
    sigemptyset(&mask);
    for (size_t i = 0; i < COUNT_OF(handled); i++) {
        struct sigaction action;
        /* What nohup and its like ignore stays ignored. */
        if (sigaction(handled[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&mask, handled[i]);
    }
    sigprocmask(SIG_BLOCK, &mask, &original_mask);
    signal_fd = signalfd(-1, &mask, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signal_fd < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0)
        return fail_errno("cannot supervise a program");

    struct id_list children = {0};
    list_children(&children);
    bystanders = children;
    return CONCORDIA_OK;
}

struct caught_signal supervisor_wait(const int *fds, uint64_t timeout_ns)
{
    struct pollfd watched[] = {
        {.fd = signal_fd, .events = POLLIN},
        {.fd = fds ? fds[0] : -1, .events = POLLIN},
        {.fd = fds ? fds[1] : -1, .events = POLLIN},
    };
    struct timespec timeout = clock_timespec(timeout_ns);
    ppoll(watched, COUNT_OF(watched), timeout_ns == NEVER ? NULL : &timeout, NULL);

    struct signalfd_siginfo info;
    while (read(signal_fd, &info, sizeof info) == sizeof info)
        if (info.ssi_signo != SIGCHLD)
            return (struct caught_signal){(int)info.ssi_signo, info.ssi_code == SI_KERNEL};
    return (struct caught_signal){0};
}

bool signal_means_stop(int number)
{
    return number != 0 && number != SIGUSR1 && number != SIGUSR2;
}

bool supervisor_is_asked_to_stop(void)
{
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
           sigismember(&pending, SIGHUP) || sigismember(&pending, SIGQUIT);
}

void supervisor_die(int number)
{
    fflush(stdout);
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, number);
    sigprocmask(SIG_UNBLOCK, &mask, NULL);
    raise(number);
    _exit(128 + number); /* process 1 of a container is immune to its own signals */
}

static bool has_terminal(void)
{
    int fd = open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return fd >= 0 && close(fd) == 0;
}

/* Runs in the child, and returns only if it failed. */
static void become_program(char *const argv[], const int *streams, bool own_group, pid_t parent)
{
    if (own_group && setpgid(0, 0) != 0)
        return;
    /* An orphan would keep the store locked with nobody left to end it. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
        return;
    for (int fd = 0; streams && fd < 3; fd++)
        if (dup2(streams[fd], fd) < 0)
            return;
    sigprocmask(SIG_SETMASK, &original_mask, NULL);
    execvp(argv[0], argv);
}

static int explain_failed_start(const char *command, int cause)
{
    if (cause != ENOENT)
        return fail(CONCORDIA_UNSUPPORTED, "cannot run %s: %s", command, strerror(cause));
    if (!strchr(command, '/'))
        return fail(CONCORDIA_NOT_FOUND, "cannot find the command %s on the PATH", command);
    if (access(command, F_OK) == 0)
        return fail(CONCORDIA_UNSUPPORTED, "cannot run %s: its interpreter is missing", command);
    return fail(CONCORDIA_NOT_FOUND, "cannot find the command %s", command);
}

int process_start(struct process *process, char *const argv[], const int *streams)
{
    return process_start_with(process, argv, streams, NULL);
}

int process_start_with(struct process *process, char *const argv[], const int *streams,
                       char *const *variables)
{
    if (!array_reserve(&started, &started_capacity, started_count + 1, sizeof *started))
        return fail_memory();
    int report[2]; /* closed by a successful exec, or else given its errno */
    if (pipe2(report, O_CLOEXEC) != 0)
        return fail_errno("cannot start %s", argv[0]);
    pid_t parent = getpid();
    *process = (struct process){.own_group = streams || !has_terminal()};
    process->id = fork();
    if (process->id == 0) {
        while (variables && *variables && putenv(*variables) == 0)
            variables++;
        if (!variables || !*variables)
            become_program(argv, streams, process->own_group, parent);
        _exit(write(report[1], &errno, sizeof errno) > 0 ? 127 : 126);
    }
    int cause, status = process->id < 0 ? fail_errno("cannot start %s", argv[0]) : CONCORDIA_OK;
    close(report[1]);
    if (read(report[0], &cause, sizeof cause) == sizeof cause) {
        waitpid(process->id, NULL, 0);
        status = explain_failed_start(argv[0], cause);
    }
    close(report[0]);
    if (!status) {
        struct process *stale = find_started(process->id);
        *(stale ? stale : &started[started_count++]) = *process;
    }
    return status;
}

bool process_ended(struct process *process)
{
    int status;
    for (pid_t id; (id = waitpid(-1, &status, WNOHANG)) > 0;) {
        pid_t *bystander = id_list_find(&bystanders, id);
        struct process *program = find_started(id);
        if (bystander) {
            *bystander = 0;
        } else if (program && !program->ended) {
            program->ended = true;
            program->wait_status = status;
        }
    }
    struct process *program = process->ended ? NULL : find_started(process->id);
    if (program && program->ended) {
        *process = *program;
        *program = started[--started_count];
    }
    return process->ended;
}

bool process_is_stopped(const struct process *process)
{
    siginfo_t info = {0};
    return !process->ended &&
           waitid(P_PID, (id_t)process->id, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
           info.si_pid;
}

void process_signal(const struct process *process, int number)
{
    const struct process *program = process->ended ? NULL : find_started(process->id);
    if (program && !program->ended && (!process->own_group || kill(-process->id, number) != 0))
        kill(process->id, number);
}

static bool has_mark(pid_t id, const char *mark)
{
    char **variables = procfs_words(id, "environ");
    bool found = false;
    for (char **variable = variables; variable && *variable && !found; variable++)
        found = strcmp(*variable, mark) == 0;
    free(variables);
    return found;
}

/* A process that is dying shows no variables, so those once found are remembered. */
static void keep_marked(struct id_list *children, const struct process *process, const char *mark,
                        struct id_list *found)
{
    size_t kept = 0;
    for (size_t i = 0; i < children->count; i++) {
        pid_t id = children->ids[i];
        if (!id_list_find(found, id) && (getpgid(id) == process->id || has_mark(id, mark)))
            id_list_add(found, id);
        if (id_list_find(found, id))
            children->ids[kept++] = id;
    }
    children->count = kept;
}

/* Each child that dies hands us its own children, so repeated sweeps reach every descendant. */
static void sweep(struct process *process, const char *mark, uint64_t grace_ns)
{
    struct id_list children = {0}, asked = {0}, marked = {0};
    uint64_t grace_end = clock_now() + grace_ns;
    if (!grace_ns)
        process_signal(process, SIGKILL);
    for (;; clock_sleep(SWEEP_PAUSE_NS)) {
        bool ended = process_ended(process);
        list_children(&children);
        if (mark)
            keep_marked(&children, process, mark, &marked);
        if (ended && children.count == 0)
            break;
        uint64_t now = clock_now();
        if (now > grace_end + UNKILLABLE_NS) {
            say("process %d is stuck in the kernel, and has survived SIGKILL",
                children.count ? children.ids[0] : process->id);
            break;
        }
        for (size_t i = 0; i < children.count; i++) {
            if (now >= grace_end) {
                kill(children.ids[i], SIGKILL);
            } else if (!id_list_find(&asked, children.ids[i])) {
                id_list_add(&asked, children.ids[i]);
                kill(children.ids[i], SIGTERM);
            }
        }
    }
    if (!process->ended)
        *process = (struct process){.ended = true, .wait_status = W_EXITCODE(0, SIGKILL)};
    free(children.ids);
    free(asked.ids);
    free(marked.ids);
}

void process_end_all(struct process *process, uint64_t grace_ns)
{
    sweep(process, NULL, grace_ns);
}

void process_end_marked(struct process *process, const char *mark)
{
    sweep(process, mark, 0);
}

int process_exit_code(const struct process *process)
{
    int status = process->wait_status;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

struct short_text process_fate(const struct process *process)
{
    struct short_text fate;
    int status = process->wait_status;
    if (WIFSIGNALED(status))
        snprintf(fate.text, sizeof fate.text, "died of signal %d (%s)", WTERMSIG(status),
                 strsignal(WTERMSIG(status)));
    else
        snprintf(fate.text, sizeof fate.text, "exited with status %d", WEXITSTATUS(status));
    return fate;
}
