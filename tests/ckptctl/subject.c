/*
 * A program to drill, on host memory alone. It chains a sum over its steps and prints the result.
 * Under a launcher it is a rank of a group, and the higher its rank, the slower. Its arguments name
 * the one thing that it does wrong, if any, and the rank that does it, if not all.
 */
#include <concordia.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define STEPS 40
#define STEP_US 4000
#define STORE_BYTES (4 << 20)

static const char *flaw = "";
static concordia_store *store;
static bool is_rank;
static unsigned rank;
static const char *folder;
static char own_path[4096];

static bool flawed(const char *name)
{
    return strcmp(flaw, name) == 0;
}

static void check(int status)
{
    if (status != CONCORDIA_OK) {
        fprintf(stderr, "subject: %s\n", concordia_error());
        _exit(EXIT_FAILURE);
    }
}

static bool began_as_standby(void)
{
    uint64_t took_over;
    check(concordia_counter(store, "took_over", &took_over));
    return took_over;
}

/* Returns the newest sealed step. */
static uint64_t open_store(uint64_t flags)
{
    struct concordia_group group = {.struct_size = sizeof group};
    struct concordia_options options = {.struct_size = sizeof options,
                                        .identity = "subject",
                                        .capacity = STORE_BYTES,
                                        .flags = flags};
    if (flawed("ungrouped")) {
        mkdir(folder, 0700);
        options.path = own_path;
    } else if (is_rank) {
        options.group = &group;
    }
    struct concordia_point point;
    check(concordia_close(store));
    check(concordia_open(&options, &store));
    if (flawed("fails-standing-by") && began_as_standby()) {
        fputs("no room for a second model\n", stderr);
        _exit(7);
    }
    while (flawed("never-stands-by") && began_as_standby())
        pause();
    check(concordia_sealed(store, &point));
    return point.step;
}

static void save(uint64_t step, uint64_t sum)
{
    concordia_ticket ticket;
    int status = concordia_write(store, "sum", 0, &sum, sizeof sum);
    if (!status)
        status = concordia_commit(store, step, NULL, 0, &ticket);
    if (!status)
        status = concordia_wait(store, ticket, CONCORDIA_FOREVER);
    bool expects_refusals = flawed("never-restores") || flawed("ignores-state");
    check(status && expects_refusals ? concordia_acknowledge(store, NULL) : status);
}

static uint64_t resume(uint64_t *sum)
{
    uint64_t step = open_store(flawed("replaces-store") ? CONCORDIA_OPEN_FRESH : 0);
    if (step && flawed("reopens"))
        step = open_store(0);
    if (step && flawed("loses-epochs")) { /* as a store would look that had lost them itself */
        open_store(CONCORDIA_OPEN_FRESH);
        step = open_store(0);
    }
    if (step == 0 || flawed("never-restores"))
        return 0;
    check(concordia_read(store, "sum", 0, sum, sizeof *sum));
    if (flawed("crashes")) {
        fputs("cannot go on <\033[2J&\xff\n", stderr);
        _exit(7);
    }
    while (flawed("hangs"))
        pause();
    return step;
}

static void damage_store(uint64_t sum)
{
    int fd = open(own_path, O_RDWR | O_CLOEXEC);
    char *bytes = mmap(NULL, STORE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    char *place = bytes == MAP_FAILED ? NULL : memmem(bytes, STORE_BYTES, &sum, sizeof sum);
    if (!place)
        abort();
    *place ^= 1;
}

/* Returns in a child, which its parent, out of reach of a signal to the group, wakes if it is
 * stopped. */
static void become_insomniac(void)
{
    pid_t group = getpgrp(), minder = fork(), child = minder ? 0 : fork();
    int status;
    if (minder) {
        wait(&status);
        _exit(WEXITSTATUS(status));
    }
    if (child == 0)
        return;
    setpgid(0, 0);
    while (waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status)) {
        usleep(300 * 1000);
        kill(-group, SIGCONT);
    }
    _exit(status != 0);
}

static void read_role(int argc, char **argv)
{
    const char *rank_text = getenv("RANK"), *path = getenv("CONCORDIA_STORE");
    folder = path ? path : "";
    is_rank = rank_text != NULL;
    rank = is_rank ? (unsigned)strtoul(rank_text, NULL, 10) : 0;
    snprintf(own_path, sizeof own_path, is_rank ? "%s/rank-%u" : "%s", folder, rank);
    if (argc == 2 || (argc == 3 && strtoul(argv[2], NULL, 10) == rank))
        flaw = argv[1];
}

int main(int argc, char **argv)
{
    read_role(argc, argv);
    if (flawed("wakes-up"))
        become_insomniac();
    usleep(2 * STEP_US); /* a start-up that faults can land in */
    uint64_t sum = rank, resumed = resume(&sum), done = resumed;
    if (flawed("wrong-state") && resumed)
        sum++;
    if (flawed("ignores-state") || flawed("renumbers") || flawed("recomputes"))
        sum = done = 0;

    bool gives_up = resumed && (flawed("gives-up") || flawed("recomputes"));
    while (done < STEPS) {
        sum = sum * 31 + ++done;
        usleep(STEP_US + rank * STEP_US / 4);
        if (!flawed("never-commits") && !gives_up && (!flawed("commits-twice") || done <= 2))
            save(flawed("renumbers") ? resumed + done : done, sum);
    }
    check(concordia_close(store));
    if (flawed("damages-store") && resumed)
        damage_store(sum);
    if (!flawed("silent"))
        printf("%d steps\nsum %" PRIu64 "\n", STEPS, sum);
}
