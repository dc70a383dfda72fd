#include "ckpt/tracing.h"

#include "ckpt/checkpoint.h"

const struct witness *_Atomic witness;

void tracing_add_region(struct checkpoint *checkpoint)
{
    if (checkpoint->tracing.region_count++ == 0 && witness && store_may_write(checkpoint->store))
        witness->claim(checkpoint);
}

void tracing_remove_region(struct checkpoint *checkpoint)
{
    struct tracing *tracing = &checkpoint->tracing;
    if (--tracing->region_count > 0)
        return;
    if (witness)
        witness->release(checkpoint);
    free(tracing->seen.written.items);
    *tracing = (struct tracing){0};
}

int tracing_begin(struct checkpoint *checkpoint)
{
    struct tracing *tracing = &checkpoint->tracing;
    struct sightings *seen = &tracing->seen;
    tracing->used_cards = false;
    tracing->hashed_because = NULL;
    if (tracing->region_count == 0)
        return CONCORDIA_OK;
    if (witness)
        witness->take(checkpoint, seen);
    else
        *seen = (struct sightings){.opaque = "the preload library is not loaded"};

    struct plan_builder *builder = &checkpoint->device->builder;
    builder->head.cards = seen->cards;
    int status = CONCORDIA_OK;
    for (size_t i = 0; i < seen->written.count && seen->cards && !seen->opaque[0] && !status; i++)
        status =
            plan_add_written(builder, seen->written.items[i].start, seen->written.items[i].end);
    return status;
}

static const char *doubt_about(const struct region *region)
{
    const struct sightings *seen = &region->checkpoint->tracing.seen;
    const struct layout *layout = &region->view.layout;
    if (seen->opaque[0] || !seen->cards)
        return seen->opaque;
    /* A failed epoch may have taken sightings, or cleared cards, and scanned nothing. */
    if (region->resend_after != NO_RESEND)
        return "the epoch before was void or refused";
    for (size_t i = 0; i < layout->base_count; i++)
        if (!witness->covers(layout->bases[i], layout->span))
            return "a region lies in memory that the host or another process can write";
    return NULL;
}

bool tracing_vouches_for(const struct region *region)
{
    struct tracing *tracing = &region->checkpoint->tracing;
    const char *doubt = doubt_about(region);
    if (doubt)
        tracing->hashed_because = doubt;
    tracing->used_cards |= !doubt;
    return !doubt;
}

void tracing_end(struct checkpoint *checkpoint)
{
    const struct tracing *tracing = &checkpoint->tracing;
    if (tracing->hashed_because) {
        store_count(checkpoint->store, COUNTER_OPAQUE_EPOCHS, 1);
        store_set_opaque_reason(checkpoint->store, tracing->hashed_because);
    } else if (tracing->used_cards) {
        store_count(checkpoint->store, COUNTER_TRACED_EPOCHS, 1);
    }
}

void tracing_note_write(const struct view *view)
{
    for (size_t i = 0; witness && view->on_device && i < view->layout.base_count; i++)
        witness->wrote(view->layout.bases[i], view->layout.span);
}
