#include "base/team.h"

#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "base/thread.h"
#include "base/util.h"

/* With the lock. */
static void take_tasks(struct team *team, unsigned member)
{
    team->busy++;
    while (team->next < team->count) {
        size_t number = team->next++;
        pthread_mutex_unlock(&team->lock);
        int status = team->task(team->context, member, number);
        pthread_mutex_lock(&team->lock);
        if (status && number < team->count) {
            team->count = number;
            team->status = status;
            snprintf(team->message, ERROR_MESSAGE_MAX, "%s", error_message());
        }
    }
    if (--team->busy == 0)
        pthread_cond_signal(&team->ended);
}

static void *help(void *argument)
{
    struct team *team = argument;
    pthread_mutex_lock(&team->lock);
    unsigned member = ++team->arrived;
    while (!team->is_dismissed) {
        if (team->next < team->count)
            take_tasks(team, member);
        else
            pthread_cond_wait(&team->begun, &team->lock);
    }
    pthread_mutex_unlock(&team->lock);
    return NULL;
}

static unsigned count_processors(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return (unsigned)CPU_COUNT(&allowed);
    long online = sysconf(_SC_NPROCESSORS_ONLN); /* more than the set can hold */
    return online > 0 ? (unsigned)online : 1;
}

void team_grow(struct team *team, size_t size)
{
    if (size > 1 && team->limit == 0) {
        team->limit = (unsigned)min_u64(count_processors(), TEAM_MAX);
        pthread_mutex_init(&team->lock, NULL);
        condition_init(&team->begun);
        condition_init(&team->ended);
    }
    while (team->helpers + 1 < min_u64(size, team->limit)) {
        if (thread_start(&team->threads[team->helpers], "concordia-read", help, team))
            team->limit = team->helpers + 1;
        else
            team->helpers++;
    }
}

static int run_together(struct team *team, size_t count, team_task *task, void *context)
{
    char message[ERROR_MESSAGE_MAX];
    pthread_mutex_lock(&team->lock);
    team->task = task;
    team->context = context;
    team->next = 0;
    team->count = count;
    team->status = CONCORDIA_OK;
    team->message = message;
    pthread_cond_broadcast(&team->begun);
    take_tasks(team, 0);
    while (team->busy > 0)
        pthread_cond_wait(&team->ended, &team->lock);
    int status = team->status;
    team->message = NULL;
    pthread_mutex_unlock(&team->lock);
    return status ? fail(status, "%s", message) : CONCORDIA_OK;
}

int team_run(struct team *team, size_t count, team_task *task, void *context)
{
    if (team->helpers > 0 && count > 1)
        return run_together(team, count, task, context);
    int status = CONCORDIA_OK;
    for (size_t number = 0; number < count && !status; number++)
        status = task(context, 0, number);
    return status;
}

void team_dismiss(struct team *team)
{
    if (team->limit == 0)
        return;
    pthread_mutex_lock(&team->lock);
    team->is_dismissed = true;
    pthread_cond_broadcast(&team->begun);
    pthread_mutex_unlock(&team->lock);
    for (unsigned i = 0; i < team->helpers; i++)
        pthread_join(team->threads[i], NULL);
    pthread_cond_destroy(&team->ended);
    pthread_cond_destroy(&team->begun);
    pthread_mutex_destroy(&team->lock);
    *team = (struct team){0};
}
