/* In a thread of its own, since a hung process's command line must not hold the supervisor up. */
#include "tools/ckptctl/servers/lookout.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/thread.h"
#include "base/util.h"
#include "tools/ckptctl/common/output.h"
#include "tools/ckptctl/common/procfs.h"
#include "tools/ckptctl/servers/servers.h"

#define FIRST_PAUSE_NS (100 * NS_PER_MS)
#define LONGEST_PAUSE_NS (30 * NS_PER_S)
#define SECOND_LOOK_NS (100 * NS_PER_MS)

static struct census before, latest;

static const char **reported;
static size_t reported_count, reported_capacity;

/* A child that ckptctl had from the start is no part of the program. */
static bool is_bystander(struct census_entry process)
{
    for (size_t i = 0; process.parent == getpid() && i < before.count; i++)
        if (before.entries[i].id == process.id && before.entries[i].parent == process.parent)
            return true;
    return false;
}

static bool is_reported(const char *name)
{
    for (size_t i = 0; i < reported_count; i++)
        if (strcmp(reported[i], name) == 0)
            return true;
    return false;
}

static void report(struct sighting server)
{
    if (!array_reserve(&reported, &reported_capacity, reported_count + 1, sizeof *reported))
        return;
    reported[reported_count++] = server.name;
    if (server.has_adapter)
        say("%s is unprotected: it gets its adapter only when the command names it. Put `ckptctl "
            "run --` inside the script, right before the server",
            server.name);
    else
        say("%s is unprotected: " SERVER_WITHOUT_ADAPTER ". To spare it the logging, put `ckptctl "
            "run --` inside the script, right before the server",
            server.name);
}

/* A server answers for what it has started, and so does another ckptctl. */
static struct sighting inspect(pid_t id, bool *has_others_below)
{
    char **argv = procfs_words(id, "cmdline");
    bool is_ours = argv && argv[0] && strcmp(basename(argv[0]), "ckptctl") != 0;
    struct sighting server = is_ours ? server_sight(id, argv) : (struct sighting){0};
    *has_others_below = is_ours && !server.name;
    free(argv);
    return server;
}

static void look_below(pid_t parent)
{
    for (size_t i = 0; i < latest.count; i++) {
        struct census_entry process = latest.entries[i];
        if (process.parent != parent || is_bystander(process))
            continue;
        bool has_others_below;
        struct sighting server = inspect(process.id, &has_others_below);
        if (server.is_unprotected && !is_reported(server.name)) {
            /* A process shows no variables while it starts or ends. */
            clock_sleep(SECOND_LOOK_NS);
            if (inspect(process.id, &has_others_below).is_unprotected)
                report(server);
        }
        if (has_others_below)
            look_below(process.id);
    }
}

/* It never stops, since a script may download a model for an hour first. */
static void *keep_looking(void *unused)
{
    for (uint64_t pause = FIRST_PAUSE_NS;; pause = min_u64(pause + pause / 2, LONGEST_PAUSE_NS)) {
        clock_sleep(pause);
        procfs_census(&latest);
        look_below(getpid());
    }
    return unused;
}

void lookout_start(void)
{
    pthread_t thread;
    procfs_census(&before);
    if (thread_start(&thread, "lookout", keep_looking, NULL) == CONCORDIA_OK)
        pthread_detach(thread);
    else
        say("an unprotected server would go unnoticed: %s", error_message());
}
