#include "tools/softgpu/ptx/liveness.h"

#include "tools/softgpu/support.h"

#include <stdlib.h>

/* Positions count from 1, so that 0 ends a chain. */
struct event {
    enum event_kind kind;
    unsigned id;
    unsigned earlier; /* the read of the same register, or jump to the same label, before it */
    unsigned visitor; /* 1 + the last register whose search came here */
};

struct search {
    struct event *events;
    const unsigned *last_jump;
    unsigned *pending, pending_count;
    unsigned id;
    struct liveness found;
};

void trace_add(struct trace *trace, enum event_kind kind, unsigned id)
{
    if (trace->count + 1 >= trace->capacity) {
        trace->capacity = 2 * trace->capacity + 256;
        trace->events = must_have(realloc(trace->events, trace->capacity * sizeof(struct event)));
    }
    trace->events[++trace->count] = (struct event){.kind = kind, .id = id};
}

static void visit(struct search *search, unsigned position)
{
    if (position && search->events[position].visitor != search->id + 1) {
        search->events[position].visitor = search->id + 1;
        search->pending[search->pending_count++] = position;
    }
}

static void add_crossing(struct liveness *found, struct crossing crossing)
{
    if (found->crossing_count == found->crossing_capacity) {
        found->crossing_capacity = 2 * found->crossing_capacity + 256;
        found->crossings =
            must_have(realloc(found->crossings, found->crossing_capacity * sizeof crossing));
    }
    found->crossings[found->crossing_count++] = crossing;
}

/* Walks back from every read, as far as the writes that it may see. */
static bool meets_pause(struct search *search, unsigned last_read)
{
    size_t crossings = search->found.crossing_count;

    search->pending_count = 0;
    for (unsigned read = last_read; read; read = search->events[read].earlier)
        visit(search, read);
    while (search->pending_count) {
        unsigned position = search->pending[--search->pending_count];
        const struct event *event = &search->events[position];

        if (event->kind == EVENT_PAUSE) {
            search->found.crossing_count = crossings;
            return true;
        }
        if (event->kind == EVENT_RARE_PAUSE)
            add_crossing(&search->found, (struct crossing){event->id, search->id});
        if (event->kind == EVENT_GAP || (event->kind == EVENT_WRITE && event->id == search->id))
            continue;
        visit(search, position - 1);
        if (event->kind == EVENT_LABEL)
            for (unsigned at = search->last_jump[event->id]; at; at = search->events[at].earlier)
                visit(search, at);
    }
    return false;
}

static int compare_crossings(const void *left, const void *right)
{
    const struct crossing *one = left, *other = right;

    return one->pause != other->pause ? (int)one->pause - (int)other->pause
                                      : (int)one->id - (int)other->id;
}

struct liveness trace_finish(struct trace *trace, unsigned registers, unsigned labels)
{
    unsigned *last_read = allocate(sizeof(unsigned) * (registers + labels + trace->count + 1));
    unsigned *last_jump = last_read + registers;
    struct search search = {trace->events, last_jump, .pending = last_jump + labels};

    for (unsigned position = 1; position <= trace->count; position++) {
        struct event *event = &trace->events[position];
        if (event->kind == EVENT_READ || event->kind == EVENT_JUMP) {
            unsigned *last = (event->kind == EVENT_READ ? last_read : last_jump) + event->id;
            event->earlier = *last;
            *last = position;
        }
    }
    search.found.kept = allocate(registers + 1);
    for (search.id = 0; search.id < registers; search.id++)
        search.found.kept[search.id] = meets_pause(&search, last_read[search.id]);
    if (search.found.crossings)
        qsort(search.found.crossings, search.found.crossing_count, sizeof(struct crossing),
              compare_crossings);
    free(last_read);
    free(trace->events);
    *trace = (struct trace){0};
    return search.found;
}

void liveness_free(struct liveness *liveness)
{
    free(liveness->kept);
    free(liveness->crossings);
}
