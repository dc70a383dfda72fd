#include "interpose/nccl/communicators.h"

#include <pthread.h>
#include <stdio.h>

#include "base/util.h"
#include "interpose/loader/keeping.h"
#include "interpose/loader/objects.h"
#include "interpose/nccl/watchdog.h"
#include "interpose/replay/replay.h"
#include "pkernel/parking.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct communicator *known; /* by serial */
static size_t count, capacity;
static uint64_t last_serial;
static struct membership shown;

static _Thread_local bool is_a_caller;

void communicators_lock(void)
{
    pthread_mutex_lock(&lock);
}

void communicators_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

/* The newest, since NCCL may reuse an address before the call that freed it has returned. */
struct communicator *communicator_of(ncclComm_t handle)
{
    for (size_t i = count; i-- > 0;)
        if (known[i].handle == handle)
            return &known[i];
    return NULL;
}

struct communicator *communicator_after(uint64_t serial)
{
    for (size_t i = 0; i < count; i++)
        if (known[i].serial > serial)
            return &known[i];
    return NULL;
}

struct communicator *communicator_numbered(uint64_t serial)
{
    struct communicator *found = communicator_after(serial - 1);
    return found && found->serial == serial ? found : NULL;
}

void communicators_expect_peers(int size)
{
    if (size < 2)
        return;
    parking_forbid_residence();
    char why[128];
    snprintf(why, sizeof why,
             "it is one of %d ranks of an NCCL communicator, and cannot resume without the others",
             size);
    replay_refuse(why);
}

/* False: NCCL says that it is no communicator, or cannot be asked. */
static bool ask_for_rank(ncclComm_t handle, const void *code, struct membership *member)
{
    nccl_type_CommCount *get_size = object_function(code, "ncclCommCount");
    nccl_type_CommUserRank *get_rank = object_function(code, "ncclCommUserRank");
    int size, rank;
    if (!handle || !get_size || !get_rank || get_size(handle, &size) != NCCL_OK ||
        get_rank(handle, &rank) != NCCL_OK)
        return false;
    member->rank = rank;
    member->size = size;
    communicators_expect_peers(size);
    return true;
}

/* With the lock. */
static void choose_shown(void)
{
    for (size_t i = 0; i < count; i++)
        if (i == 0 || known[i].member.size > shown.size)
            shown = known[i].member;
}

/* The watchdog calls this at any time, so the program's dlclose must not take it away. */
static nccl_type_CommGetAsyncError *keep_error_getter(const void *code)
{
    void *function = object_function(code, "ncclCommGetAsyncError");
    return function && keeping_ask(function) ? function : NULL;
}

void communicator_add(ncclComm_t handle, struct membership member, bool is_ready, const void *code)
{
    if (is_ready && member.size == 0)
        ask_for_rank(handle, code, &member);
    struct communicator added = {.handle = handle,
                                 .member = member,
                                 .get_error = keep_error_getter(code),
                                 .describe_error = object_function(code, "ncclGetErrorString"),
                                 .is_nonblocking = !is_ready,
                                 .is_in_progress = !is_ready};
    pthread_mutex_lock(&lock);
    struct communicator *stale = communicator_of(handle);
    if (stale)
        stale->is_ending = true;
    if (array_reserve(&known, &capacity, count + 1, sizeof *known)) {
        added.serial = ++last_serial;
        known[count++] = added;
        choose_shown();
    }
    pthread_mutex_unlock(&lock);
    watchdog_start();
}

void communicator_remove(uint64_t serial)
{
    pthread_mutex_lock(&lock);
    struct communicator *gone = communicator_numbered(serial);
    if (gone) {
        count--;
        memmove(gone, gone + 1, (size_t)(known + count - gone) * sizeof *gone);
        choose_shown();
    }
    pthread_mutex_unlock(&lock);
}

/* Returns 0 unless the communicator is known, and its rank too. */
static uint64_t try_to_enter(ncclComm_t handle, const struct membership *learnt)
{
    pthread_mutex_lock(&lock);
    struct communicator *found = communicator_of(handle);
    if (found && learnt && found->member.size == 0) {
        found->member.rank = learnt->rank;
        found->member.size = learnt->size;
        choose_shown();
    }
    uint64_t serial = found && found->member.size > 0 ? found->serial : 0;
    if (serial) {
        found->caller = &is_a_caller;
        is_a_caller = true;
    }
    pthread_mutex_unlock(&lock);
    return serial;
}

uint64_t communicator_enter(ncclComm_t handle, const void *code)
{
    struct membership member = {0};
    uint64_t serial = try_to_enter(handle, NULL);
    if (serial || !ask_for_rank(handle, code, &member))
        return serial;
    if ((serial = try_to_enter(handle, &member)))
        return serial;
    /* Nothing says that it blocks, so it gets the care that a non-blocking one needs. */
    communicator_add(handle, member, false, code);
    return try_to_enter(handle, NULL);
}

void communicators_leave(ncclResult_t result)
{
    if (!is_a_caller)
        return;
    is_a_caller = false;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < count; i++)
        if (known[i].caller == &is_a_caller) {
            known[i].caller = NULL;
            known[i].is_in_progress = result == NCCL_IN_PROGRESS;
            known[i].is_nonblocking |= known[i].is_in_progress;
        }
    pthread_mutex_unlock(&lock);
}

size_t communicators_describe(struct membership *largest)
{
    pthread_mutex_lock(&lock);
    *largest = shown;
    size_t living = count;
    pthread_mutex_unlock(&lock);
    return living;
}
