/*
 * A program to drill, on host memory alone. It chains a sum over its steps and prints the result.
 * Its argument names the one thing that it does wrong, if any.
 */
#include <concordia.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STEPS 40
#define STEP_US 4000

static const char *flaw = "";
static concordia_store *store;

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

/* Returns the newest sealed step. */
static uint64_t open_store(uint64_t flags)
{
    struct concordia_options options = {
        .struct_size = sizeof options, .identity = "subject", .capacity = 4 << 20, .flags = flags};
    struct concordia_point point;
    check(concordia_close(store));
    check(concordia_open(&options, &store));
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

int main(int argc, char **argv)
{
    flaw = argc > 1 ? argv[1] : flaw;
    uint64_t sum = 0, resumed = resume(&sum), done = resumed;
    if (flawed("wrong-state") && resumed)
        sum++;
    if (flawed("ignores-state") || flawed("renumbers") || flawed("recomputes"))
        sum = done = 0;

    bool gives_up = resumed && (flawed("gives-up") || flawed("recomputes"));
    while (done < STEPS) {
        sum = sum * 31 + ++done;
        usleep(STEP_US);
        if (!flawed("never-commits") && !gives_up && (!flawed("commits-twice") || done <= 2))
            save(flawed("renumbers") ? resumed + done : done, sum);
    }
    check(concordia_close(store));
    if (!flawed("silent"))
        printf("%d steps\nsum %" PRIu64 "\n", STEPS, sum);
}
