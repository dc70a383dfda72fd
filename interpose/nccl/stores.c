#include "interpose/nccl/stores.h"

#include <dirent.h>
#include <pthread.h>
#include <stdio.h>

#include "base/files.h"
#include "base/util.h"
#include "interpose/nccl/communicators.h"
#include "interpose/nccl/marks.h"
#include "store/inspect.h"
#include "store/store.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct outlet {
    struct store *store;
} * outlets;
static size_t count, capacity;

void nccl_stores_publish(void)
{
    struct membership member;
    uint64_t started, completed;
    pthread_mutex_lock(&lock);
    size_t communicators = communicators_describe(&member);
    marks_count(&started, &completed);
    for (size_t i = 0; i < count; i++) {
        struct store *store = outlets[i].store;
        store_set(store, COUNTER_NCCL_COMMUNICATORS, communicators);
        store_set(store, COUNTER_NCCL_ID, member.id);
        store_set(store, COUNTER_NCCL_RANK, (uint64_t)member.rank);
        store_set(store, COUNTER_NCCL_RANKS, (uint64_t)member.size);
        store_set(store, COUNTER_NCCL_STARTED, started);
        store_set(store, COUNTER_NCCL_COMPLETED, completed);
    }
    pthread_mutex_unlock(&lock);
}

void nccl_stores_add(struct store *store)
{
    pthread_mutex_lock(&lock);
    if (array_reserve(&outlets, &capacity, count + 1, sizeof *outlets))
        outlets[count++].store = store;
    pthread_mutex_unlock(&lock);
    nccl_stores_publish();
}

void nccl_stores_remove(struct store *store)
{
    nccl_stores_publish();
    pthread_mutex_lock(&lock);
    for (size_t i = count; i-- > 0;)
        if (outlets[i].store == store)
            outlets[i] = outlets[--count];
    pthread_mutex_unlock(&lock);
}

static bool is_of_a_rank(const char *name)
{
    return strncmp(name, "rank-", strlen("rank-")) == 0;
}

static bool has_paused_neighbour(const char *own_path)
{
    char buffer[PATH_MAX], path[2 * PATH_MAX];
    const char *folder = folder_of(own_path, buffer);
    DIR *listing = is_of_a_rank(basename(own_path)) ? opendir(folder) : NULL;
    bool found = false;
    for (struct dirent *entry; listing && !found && (entry = readdir(listing));) {
        struct store_activity activity;
        snprintf(path, sizeof path, "%s/%s", folder, entry->d_name);
        found = is_of_a_rank(entry->d_name) && strcmp(entry->d_name, basename(own_path)) != 0 &&
                store_peek(path, &activity) == CONCORDIA_OK && activity.writer_alive &&
                pause_is_in_force(activity.pause);
    }
    if (listing)
        closedir(listing);
    return found;
}

/* Files are read without the lock, which commits need. */
bool nccl_stores_see_paused_peer(void)
{
    for (size_t i = 0;; i++) {
        char path[PATH_MAX] = "";
        pthread_mutex_lock(&lock);
        if (i < count)
            snprintf(path, sizeof path, "%s", outlets[i].store->medium.path);
        pthread_mutex_unlock(&lock);
        if (!path[0] || has_paused_neighbour(path))
            return path[0] != '\0';
    }
}
