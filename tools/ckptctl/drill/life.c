#include "tools/ckptctl/drill/life.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/util.h"
#include "tools/ckptctl/environment.h"

#define READ_BYTES (64 * KIB)
#define MOST_OUTPUT (256 * MIB)
#define ERRORS_KEPT (2 * KIB)
#define HANG_WATCHDOG_MS "300" /* so that a drill does not spend its time waiting for trips */

struct life *lives_make(struct drill *drill)
{
    struct life *lives = calloc(drill->ranks, sizeof *lives);
    if (!lives)
        drill_check(drill, fail_memory());
    for (unsigned rank = 0; lives && rank < drill->ranks; rank++)
        lives[rank] = (struct life){.process.ended = true, .pipes = {-1, -1}};
    return lives;
}

void lives_free(const struct drill *drill, struct life *lives)
{
    for (unsigned rank = 0; lives && rank < drill->ranks; rank++) {
        struct life *life = &lives[rank];
        for (int i = 0; i < 2; i++)
            if (life->pipes[i] >= 0)
                close(life->pipes[i]);
        free(life->output.data);
        free(life->errors.data);
    }
    free(lives);
}

/* Sets `name`, and its LOCAL_ twin if it has one. */
static int set_number(const char *name, const char *local_name, unsigned number)
{
    char text[16];
    snprintf(text, sizeof text, "%u", number);
    int status = environment_set(name, text);
    return status || !local_name ? status : environment_set(local_name, text);
}

static int find_free_port(unsigned *port)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), status = CONCORDIA_OK;
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, length) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &length) != 0)
        status = fail_errno("cannot find a free port for the ranks");
    if (fd >= 0)
        close(fd);
    *port = ntohs(address.sin_port);
    return status;
}

int lives_set_meeting_place(const struct drill *drill)
{
    if (!drill_is_of_group(drill))
        return CONCORDIA_OK;
    unsigned port;
    int status = find_free_port(&port);
    if (!status)
        status = set_number("MASTER_PORT", NULL, port);
    if (!status)
        status = environment_set("MASTER_ADDR", "127.0.0.1");
    return status ? status : set_number("WORLD_SIZE", "LOCAL_WORLD_SIZE", drill->ranks);
}

static int start_with_pipes(struct life *life, char **argv)
{
    int streams[3] = {open("/dev/null", O_RDONLY | O_CLOEXEC), -1, -1};
    int status = streams[0] < 0 ? fail_errno("cannot open /dev/null") : CONCORDIA_OK;
    for (int i = 0; i < 2 && !status; i++) {
        int ends[2] = {-1, -1};
        if (pipe2(ends, O_CLOEXEC) != 0 || fcntl(ends[0], F_SETFL, O_NONBLOCK) != 0)
            status = fail_errno("cannot create a pipe");
        life->pipes[i] = ends[0];
        streams[1 + i] = ends[1];
    }
    struct process process;
    if (!status)
        status = process_start(&process, argv, streams);
    if (!status)
        life->process = process;
    for (int i = 0; i < 3; i++)
        if (streams[i] >= 0)
            close(streams[i]);
    return status;
}

int life_start(const struct drill *drill, unsigned rank, const struct plan *plan, struct life *life)
{
    char fault[64];
    bool injected = plan && plan->rank == rank && kind_is_injected(plan->kind);
    if (injected)
        snprintf(fault, sizeof fault, "%s@%" PRIu64, kind_names[plan->kind], plan->at);
    int status = environment_set("CONCORDIA_FAULT", injected ? fault : NULL);
    if (!status && drill_is_of_group(drill))
        status = set_number("RANK", "LOCAL_RANK", rank);

    bool hasten = injected && plan->kind == KIND_HANG && !getenv("CONCORDIA_WATCHDOG_MS");
    if (!status && hasten)
        status = environment_set("CONCORDIA_WATCHDOG_MS", HANG_WATCHDOG_MS);
    if (!status)
        status = start_with_pipes(life, drill->argv);
    if (hasten)
        environment_set("CONCORDIA_WATCHDOG_MS", NULL);
    return status;
}

/* False: it added nothing. */
static bool read_pipe(struct drill *drill, int *fd, struct bytes *into)
{
    if (*fd < 0)
        return false;
    if (!array_reserve(&into->data, &into->capacity, into->length + READ_BYTES, 1))
        return drill_check(drill, fail_memory());
    ssize_t length = read(*fd, into->data + into->length, READ_BYTES);
    if (length == 0 || (length < 0 && errno != EAGAIN)) {
        close(*fd);
        *fd = -1;
    }
    if (length > 0)
        into->length += (size_t)length;
    return length > 0;
}

bool life_collect(struct drill *drill, struct life *life)
{
    bool fresh = read_pipe(drill, &life->pipes[0], &life->output);
    if (life->output.length > MOST_OUTPUT)
        return drill_fail(drill, "error", "the program printed more than the %s a drill compares",
                          size_text(MOST_OUTPUT).text);

    struct bytes *errors = &life->errors;
    fresh |= read_pipe(drill, &life->pipes[1], errors);
    if (errors->length > ERRORS_KEPT) {
        memmove(errors->data, errors->data + errors->length - ERRORS_KEPT, ERRORS_KEPT);
        errors->length = ERRORS_KEPT;
    }
    return fresh;
}

/* A rank publishes no counters until the group has agreed, but its lock shows. */
void life_poll(struct life *life, bool is_rank)
{
    struct store_activity activity;
    watch_poll(&life->watch);
    if (is_rank && !life->watch.opened && !life->locked_at && !life->ended_at &&
        store_peek(life->watch.store, &activity) == CONCORDIA_OK && activity.writer_alive)
        life->locked_at = clock_now();
}

bool life_ended(struct life *life)
{
    if (!life->ended_at && process_ended(&life->process))
        life->ended_at = clock_now();
    return life->ended_at != 0;
}

bool life_finished(const struct life *life)
{
    return life->process.id && life->process.ended && process_exit_code(&life->process) == 0;
}

bool life_took_up_work(const struct life *life)
{
    const uint64_t *counters = life->watch.counters;
    return counters[COUNTER_RESTORES] || counters[COUNTER_COMMITS] || counters[COUNTER_REFUSED] ||
           life_finished(life);
}

enum phase life_phase(const struct life *life, const struct life *whole)
{
    const uint64_t *counters = life->watch.counters;
    if (!life->watch.opened)
        return life->locked_at ? PHASE_AGREEMENT : PHASE_START_UP;
    if (!counters[COUNTER_COMMITS])
        return PHASE_RESTORE;
    bool has_all = counters[COUNTER_SEALED_EPOCH] >= whole->watch.counters[COUNTER_SEALED_EPOCH];
    return has_all ? PHASE_EXIT : PHASE_STEP;
}
