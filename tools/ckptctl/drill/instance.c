#include "tools/ckptctl/drill/instance.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/util.h"
#include "tools/ckptctl/common/environment.h"

#define READ_BYTES (64 * KIB)
#define MOST_OUTPUT (256 * MIB)
#define ERRORS_KEPT (2 * KIB)
#define HANG_WATCHDOG_MS "300" /* so that a drill does not spend its time waiting for trips */

struct instance *instances_make(struct drill *drill)
{
    struct instance *instances = calloc(drill->ranks, sizeof *instances);
    if (!instances)
        drill_check(drill, fail_memory());
    for (unsigned rank = 0; instances && rank < drill->ranks; rank++)
        instances[rank] = (struct instance){.life.process.ended = true, .pipes = {-1, -1}};
    return instances;
}

void instances_free(const struct drill *drill, struct instance *instances)
{
    for (unsigned rank = 0; instances && rank < drill->ranks; rank++) {
        struct instance *instance = &instances[rank];
        for (int i = 0; i < 2; i++)
            if (instance->pipes[i] >= 0)
                close(instance->pipes[i]);
        life_forget(&instance->life);
        free(instance->output.data);
        free(instance->errors.data);
    }
    free(instances);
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

int instances_set_meeting_place(const struct drill *drill)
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

static int start_with_pipes(const struct drill *drill, bool stands_by, struct instance *instance)
{
    int streams[3] = {open("/dev/null", O_RDONLY | O_CLOEXEC), -1, -1};
    int status = streams[0] < 0 ? fail_errno("cannot open /dev/null") : CONCORDIA_OK;
    for (int i = 0; i < 2 && !status; i++) {
        int ends[2] = {-1, -1};
        if (pipe2(ends, O_CLOEXEC) != 0 || fcntl(ends[0], F_SETFL, O_NONBLOCK) != 0)
            status = fail_errno("cannot create a pipe");
        instance->pipes[i] = ends[0];
        streams[1 + i] = ends[1];
    }
    struct life life = {0};
    if (!status)
        status = drill->options->standby ? life_start(&life, drill->argv, streams, stands_by)
                                         : process_start(&life.process, drill->argv, streams);
    if (!status)
        instance->life = life;
    for (int i = 0; i < 3; i++)
        if (streams[i] >= 0)
            close(streams[i]);
    return status;
}

int instance_start(const struct drill *drill, unsigned rank, const struct plan *plan,
                   bool stands_by, struct instance *instance)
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
        status = start_with_pipes(drill, stands_by, instance);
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

bool instance_collect(struct drill *drill, struct instance *instance)
{
    bool fresh = read_pipe(drill, &instance->pipes[0], &instance->output);
    if (instance->output.length > MOST_OUTPUT)
        return drill_fail(drill, "error", "the program printed more than the %s a drill compares",
                          size_text(MOST_OUTPUT).text);

    struct bytes *errors = &instance->errors;
    fresh |= read_pipe(drill, &instance->pipes[1], errors);
    if (errors->length > ERRORS_KEPT) {
        memmove(errors->data, errors->data + errors->length - ERRORS_KEPT, ERRORS_KEPT);
        errors->length = ERRORS_KEPT;
    }
    return fresh;
}

/* A rank publishes no counters until the group has agreed, but its lock shows. */
void instance_poll(struct instance *instance, bool is_rank)
{
    struct store_activity activity;
    watch_poll(&instance->watch);
    if (is_rank && !instance->watch.opened && !instance->locked_at && !instance->ended_at &&
        store_peek(instance->watch.store, &activity) == CONCORDIA_OK && activity.writer_alive)
        instance->locked_at = clock_now();
}

bool instance_ended(struct instance *instance)
{
    if (!instance->ended_at && process_ended(&instance->life.process))
        instance->ended_at = clock_now();
    return instance->ended_at != 0;
}

bool instance_finished(const struct instance *instance)
{
    return instance->life.process.id && instance->life.process.ended &&
           process_exit_code(&instance->life.process) == 0;
}

bool instance_took_up_work(const struct instance *instance)
{
    const uint64_t *counters = instance->watch.counters;
    return counters[COUNTER_RESTORES] || counters[COUNTER_COMMITS] || counters[COUNTER_REFUSED] ||
           instance_finished(instance);
}

enum phase instance_phase(const struct instance *instance, const struct instance *whole)
{
    const uint64_t *counters = instance->watch.counters;
    if (!instance->watch.opened && instance->promoted)
        return PHASE_TAKEOVER;
    if (!instance->watch.opened)
        return instance->locked_at ? PHASE_AGREEMENT : PHASE_START_UP;
    if (!counters[COUNTER_COMMITS])
        return PHASE_RESTORE;
    bool has_all = counters[COUNTER_SEALED_EPOCH] >= whole->watch.counters[COUNTER_SEALED_EPOCH];
    return has_all ? PHASE_EXIT : PHASE_STEP;
}
