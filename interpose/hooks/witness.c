#include "interpose/hooks/witness.h"

#include <pthread.h>

#include "ckpt/checkpoint.h"
#include "interpose/automatic/automatic.h"
#include "interpose/loader/strangers.h"
#include "interpose/memory/allocations.h"
#include "interpose/nccl/stores.h"
#include "interpose/program/pause.h"
#include "interpose/program/trace.h"

static void take(const struct checkpoint *checkpoint, struct sightings *sightings)
{
    const char *stranger = strangers_first_called();
    if (stranger)
        trace_give_up(stranger);
    trace_take(checkpoint, sightings);
}

static bool covers(CUdeviceptr address, uint64_t bytes)
{
    const struct context *context = context_current();
    return context && allocations_cover(context, address, bytes);
}

/* A writer, automatic or not, takes pauses and shows NCCL's counters. */
static void follow(struct checkpoint *checkpoint)
{
    pause_listen(checkpoint);
    nccl_stores_add(checkpoint->store);
}

static void stop_following(struct checkpoint *checkpoint)
{
    nccl_stores_remove(checkpoint->store);
    pause_stop_listening(checkpoint);
}

static const struct witness hooks = {.store_will_open = automatic_stand_down,
                                     .store_opened = follow,
                                     .store_will_close = stop_following,
                                     .claim = trace_claim,
                                     .release = trace_release,
                                     .take = take,
                                     .covers = covers,
                                     .wrote = trace_wrote,
                                     .give_up = trace_give_up};

/* A child's calls pass no hook, and it may have inherited locks that nobody will free. */
static void withdraw(void)
{
    witness = NULL;
}

void witness_introduce(void)
{
    if (!atomic_exchange(&witness, &hooks))
        pthread_atfork(NULL, NULL, withdraw);
}
