/* The rules for calls that make and end communicators. */
#include "base/clock.h"
#include "base/hash.h"
#include "base/thread.h"
#include "base/util.h"
#include "interpose/nccl/rules.h"
#include "interpose/nccl/stores.h"

/* Any more in one group are added at their first use, with no id. */
#define BIRTHS_MAX 64

/* Ids fit a double, which is all that most readers of JSON and of metrics have. */
#define ID_MASK ((UINT64_C(1) << 48) - 1)

/* NCCL may fill in `made` as late as the end of the group, or of its work in the background. */
static _Thread_local struct birth {
    ncclComm_t *made;
    struct membership member;
    ncclComm_t parent;
    const void *code;
    bool is_overdue; /* its call has returned, and left `made` empty */
} births[BIRTHS_MAX];
static _Thread_local size_t birth_count;

static uint64_t make_id(const void *bytes, size_t length, uint64_t seed)
{
    return max_u64(hash64(bytes, length, seed) & ID_MASK, 1);
}

void births_conclude(ncclResult_t result)
{
    size_t kept = 0;
    for (struct birth *birth = births; birth < births + birth_count; birth++) {
        /* The program may have given up on an overdue one, and on the memory that was to hold it.
         */
        if (birth->is_overdue || !is_accepted(result))
            continue;
        ncclComm_t handle = __atomic_load_n(birth->made, __ATOMIC_ACQUIRE);
        birth->is_overdue = !handle && result == NCCL_IN_PROGRESS;
        if (handle)
            communicator_add(handle, birth->member, result == NCCL_OK, birth->code);
        else if (birth->is_overdue)
            births[kept++] = *birth;
    }
    birth_count = kept;
}

void births_settle(ncclComm_t parent, ncclResult_t result)
{
    for (size_t i = birth_count; i-- > 0;) {
        struct birth birth = births[i];
        if (!birth.is_overdue || birth.parent != parent)
            continue;
        births[i] = births[--birth_count];
        if (result == NCCL_OK && *birth.made)
            communicator_add(*birth.made, birth.member, false, birth.code);
    }
}

static void conclude_birth(struct nccl_call *call, ncclResult_t result)
{
    if (!is_accepted(result))
        birth_count = call->earlier_births;
    if (group_is_open())
        return;
    births_conclude(result);
    communicators_leave(result);
    nccl_stores_publish();
}

static void begin_births(struct nccl_call *call, int size)
{
    call->conclude = conclude_birth;
    call->earlier_births = birth_count;
    communicators_expect_peers(size);
    marks_prepare();
}

static void expect_birth(const struct nccl_call *call, ncclComm_t *made, struct membership member)
{
    if (made && birth_count < BIRTHS_MAX)
        births[birth_count++] = (struct birth){made, member, call->comm, call->code, false};
}

void joins(struct nccl_call *call, ncclComm_t *made, const ncclUniqueId *ids, int id_count,
           int rank, int size)
{
    uint64_t id = ids && id_count > 0 ? make_id(ids, sizeof *ids, 0) : 0;
    begin_births(call, size);
    expect_birth(call, made, (struct membership){id, rank, size});
}

void joins_as_every_rank(struct nccl_call *call, ncclComm_t *made, int size)
{
    uint64_t now = clock_wall(), id = make_id(&now, sizeof now, (uint64_t)process_id());
    begin_births(call, size);
    for (int rank = 0; made && rank < size && rank < BIRTHS_MAX; rank++)
        expect_birth(call, made + rank, (struct membership){id, rank, size});
}

/* Every rank takes part in every split, so all count them alike. Not so with shrinking. */
static uint64_t child_id(struct nccl_call *call, ncclComm_t parent, bool is_split, uint64_t detail)
{
    call->comm = parent;
    uint64_t serial = communicator_enter(parent, call->code), id = 0;
    communicators_lock();
    struct communicator *found = communicator_numbered(serial);
    if (found && found->member.id) {
        uint64_t words[] = {is_split ? ++found->splits : 0, detail};
        id = make_id(words, sizeof words, found->member.id);
    }
    communicators_unlock();
    return id;
}

void splits(struct nccl_call *call, ncclComm_t parent, int color, ncclComm_t *made)
{
    uint64_t id = child_id(call, parent, true, (uint64_t)color);
    begin_births(call, 0);
    if (color != NCCL_NO_COLOR)
        expect_birth(call, made, (struct membership){.id = id});
}

void shrinks(struct nccl_call *call, ncclComm_t parent, const int *excluded, int count, int flags,
             ncclComm_t *made)
{
    uint64_t in_any_order = 0;
    for (int i = 0; excluded && i < count; i++)
        in_any_order += hash64(&excluded[i], sizeof *excluded, 0);
    uint64_t id = child_id(call, parent, false, in_any_order);
    if (flags & NCCL_SHRINK_ABORTS)
        revokes(parent);
    begin_births(call, 0);
    expect_birth(call, made, (struct membership){.id = id});
}

/* The old ranks and the new are given nothing in common, so there is no id. */
void grows(struct nccl_call *call, ncclComm_t parent, int size, ncclComm_t *made)
{
    call->comm = parent;
    communicator_enter(parent, call->code);
    begin_births(call, size);
    expect_birth(call, made, (struct membership){0});
}

/* The watchdog asks NCCL only with the lock, so it has stopped asking when this returns. */
static uint64_t stop_asking(ncclComm_t comm)
{
    communicators_lock();
    struct communicator *found = communicator_of(comm);
    uint64_t serial = found ? found->serial : 0;
    if (found)
        found->is_ending = true;
    communicators_unlock();
    return serial;
}

/* It waits for the communicator's operations, so those are still timed. */
void finalizes(ncclComm_t comm)
{
    stop_asking(comm);
}

/* The program is dealing with a failure itself. */
void revokes(ncclComm_t comm)
{
    uint64_t serial = stop_asking(comm);
    marks_disown(serial);
    communicators_lock();
    struct communicator *found = communicator_numbered(serial);
    if (found)
        found->error = NCCL_OK;
    communicators_unlock();
}

static void conclude_destruction(struct nccl_call *call, ncclResult_t result)
{
    (void)result;
    births_settle(call->comm, NCCL_IN_PROGRESS);
    operations_abandon(call->serial);
    communicator_remove(call->serial);
    nccl_stores_publish();
}

void destroys(struct nccl_call *call, ncclComm_t comm)
{
    call->comm = comm;
    call->serial = stop_asking(comm);
    call->conclude = conclude_destruction;
}
