/*
 * Supervising programs. ckptctl adopts whatever they orphan, so it can end all of them, even the
 * parts that left their process groups.
 */
#ifndef CKPTCTL_PROCESS_H
#define CKPTCTL_PROCESS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "tools/ckptctl/common/output.h"

struct process {
    pid_t id;
    bool own_group;
    bool ended;
    int wait_status; /* once it has ended */
};

struct caught_signal {
    int number;         /* 0: none */
    bool from_terminal; /* and so sent to the whole foreground group */
};

/* From here on, signals arrive through supervisor_wait alone. */
int supervisor_begin(void);

/* Waits until a signal comes, a child ends, one of `fds` (two, or NULL) has input, or a timeout. */
struct caught_signal supervisor_wait(const int *fds, uint64_t timeout_ns);

/* Whether this signal asks ckptctl to stop, rather than being a message for the program. */
bool signal_means_stop(int number);

/* For work that blocks: whether such a signal awaits supervisor_wait. Any thread may ask. */
bool supervisor_is_asked_to_stop(void);

/* Ends ckptctl as that signal would have, so that a calling shell knows it was interrupted. */
_Noreturn void supervisor_die(int number);

/*
 * `streams` become its standard input, output and error. With NULL it shares ours, and if we have a
 * terminal also our process group, so that job control and pipelines work as they would without us.
 * CONCORDIA_NOT_FOUND: no such command. CONCORDIA_UNSUPPORTED: it cannot be executed.
 */
int process_start(struct process *process, char *const argv[], const int *streams);

/* The same with more variables, each as NAME=VALUE, and then NULL. */
int process_start_with(struct process *process, char *const argv[], const int *streams,
                       char *const *variables);

/* Reaps what has ended, and says whether the program has. */
bool process_ended(struct process *process);

bool process_is_stopped(const struct process *process);

void process_signal(const struct process *process, int number);

/* Ends every program and all descendants: by SIGTERM, then by SIGKILL once `grace_ns` is over. */
void process_end_all(struct process *process, uint64_t grace_ns);

/* Kills that program and those of its descendants that have this variable, and no others. */
void process_end_marked(struct process *process, const char *mark);

/* The status as a shell reports it: 128 + N after signal N. */
int process_exit_code(const struct process *process);

/* "exited with status 1", or "died of signal 9 (Killed)". */
struct short_text process_fate(const struct process *process);

#endif
