#include "interpose/graphs/effects.h"

#include "base/util.h"
#include "interpose/memory/memory.h"
#include "interpose/program/trace.h"

#define NO_MEMORY "a graph that there was no memory to follow"

void effects_make_opaque(struct effects *effects, const char *reason)
{
    if (!effects->is_opaque && reason)
        effects->reason = strdup(reason);
    effects->is_opaque = true;
}

void effects_add(struct effects *effects, struct effect effect)
{
    /* Marks stay at the front, so that looking for one does not pass all the writes. */
    size_t place = effect.kind == EFFECT_MARKS ? 0 : effects->count;
    for (; place < effects->count && effects->items[place].kind == EFFECT_MARKS; place++)
        if (effects->items[place].context == effect.context)
            return;
    if (!array_reserve(&effects->items, &effects->capacity, effects->count + 1, sizeof effect)) {
        effects_make_opaque(effects, NO_MEMORY);
        return;
    }
    memmove(&effects->items[place + 1], &effects->items[place],
            (effects->count++ - place) * sizeof effect);
    effects->items[place] = effect;
}

void effects_add_write(struct effects *effects, struct target target)
{
    effects_add(effects, (struct effect){.kind = EFFECT_WRITES, .target = target});
}

void effects_add_all(struct effects *effects, const struct effects *more)
{
    if (more->is_opaque)
        effects_make_opaque(effects, more->reason);
    for (size_t i = 0; i < more->count; i++)
        effects_add(effects, more->items[i]);
}

static int by_kind_and_address(const void *left, const void *right)
{
    const struct effect *a = left, *b = right;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    return a->target.address < b->target.address ? -1 : a->target.address > b->target.address;
}

void effects_drop_scratch(struct effects *effects)
{
    struct effect *items = effects->items;
    size_t count = effects->count, kept = 0, next_free = count;
    bool frees = false;
    for (size_t i = 0; i < count; i++)
        frees |= items[i].kind == EFFECT_FREES;
    if (!frees)
        return;
    qsort(items, count, sizeof *items, by_kind_and_address);
    while (next_free > 0 && items[next_free - 1].kind == EFFECT_FREES)
        next_free--;

    /* An address can be used again within a graph, so each free cancels just one allocation. */
    for (size_t i = 0; i < count; i++) {
        if (items[i].kind == EFFECT_ALLOCATES) {
            CUdeviceptr address = items[i].target.address;
            while (next_free < count && items[next_free].target.address < address)
                next_free++;
            if (next_free < count && items[next_free].target.address == address) {
                items[next_free++].target.address = 0;
                continue;
            }
        }
        if (items[i].kind != EFFECT_FREES || items[i].target.address)
            items[kept++] = items[i];
    }
    effects->count = kept;
}

bool effects_equal(const struct effects *a, const struct effects *b)
{
    bool equal = a->is_opaque == b->is_opaque && a->count == b->count;
    if (equal && a->reason && b->reason)
        equal = strcmp(a->reason, b->reason) == 0;
    for (size_t i = 0; equal && i < a->count; i++)
        equal = a->items[i].kind == b->items[i].kind &&
                a->items[i].context == b->items[i].context &&
                memcmp(&a->items[i].target, &b->items[i].target, sizeof(struct target)) == 0;
    return equal;
}

void effects_report(const struct effects *effects)
{
    if (effects->is_opaque)
        trace_opaque(effects->reason ? effects->reason : NO_MEMORY);
    for (size_t i = 0; i < effects->count; i++) {
        const struct effect *effect = &effects->items[i];
        switch (effect->kind) {
        case EFFECT_MARKS:
            trace_marked(effect->context);
            break;
        case EFFECT_WRITES:
            target_written(effect->target);
            break;
        case EFFECT_ALLOCATES:
            memory_allocated_by_graph(effect->target.address, effect->target.width);
            break;
        case EFFECT_FREES:
            memory_released_by_graph(effect->target.address);
            break;
        }
    }
}

void effects_free(struct effects *effects)
{
    free(effects->items);
    free(effects->reason);
    *effects = (struct effects){0};
}
