/* Instructions at which a thread waits: barriers, warp operations and sleeps. */
#include "tools/softgpu/ptx/emit.h"

/* Waits for the lanes in `mask`. What they all brought is then in t->exchange. */
static void meet_warp(struct emitter *e, const char *mask, const char *value)
{
    emit(e, "t->party = %s; t->value = %s;", mask, value);
    emit_pause(e, "PAUSE_WARP");
}

static void meet_block(struct emitter *e, unsigned first, unsigned count, const char *value)
{
    emit(e, "t->barrier = %s %% BARRIERS;", source(e, first, U32));
    emit(e, "t->party = %s; t->value = %s;", count > 1 ? source(e, first + 1, U32) : "0", value);
    emit_pause(e, "PAUSE_BARRIER");
}

static void emit_barrier(struct emitter *e)
{
    unsigned count = e->statement->operand_count;

    take(e, "cta");
    take(e, "aligned");
    if (take(e, "warp") && take(e, "sync")) {
        meet_warp(e, source(e, 0, U32), "0");
    } else if (take(e, "sync")) {
        meet_block(e, 0, count, "0");
    } else if (take(e, "red")) {
        const char *result = "b->agreed[t->barrier]";
        meet_block(e, 1, count - 2, source(e, count - 1, PREDICATE));
        if (!TAKE_ANY(e, "popc", "or") && take(e, "and"))
            result = text(e, "%s == b->arrived[t->barrier]", result);
        assign(e, operand(e, 0), take_type(e), result);
    } else {
        refuse(e, "softgpu lacks this instruction");
    }
}

static void emit_shuffle(struct emitter *e)
{
    const char *mode = TAKE_ANY(e, "up", "down", "bfly", "idx");
    const struct ptx_operand *to = operand(e, 0);

    if (!mode || !take(e, "sync") || !take(e, "b32")) {
        refuse(e, "softgpu lacks this instruction");
        return;
    }
    meet_warp(e, source(e, 4, U32), source(e, 1, U32));
    emit(e, "s32 lane = shuffle_source(SHUFFLE_%s, lane_of(t), %s, %s);", mode, source(e, 2, U32),
         source(e, 3, U32));
    assign(e, to->count == 2 ? to->items : to, U32,
           "lane < 0 ? t->value : t->exchange->values[lane]");
    if (to->count == 2)
        assign(e, to->items->next, PREDICATE, "lane >= 0");
}

static void emit_vote(struct emitter *e)
{
    const char *result = TAKE_ANY(e, "ballot", "any") ? "ayes"
                         : take(e, "all")             ? "!noes"
                         : take(e, "uni")             ? "!ayes || !noes"
                                                      : NULL;

    if (!result || !take(e, "sync")) {
        refuse(e, "softgpu lacks this instruction");
        return;
    }
    meet_warp(e, source(e, 2, U32), source(e, 1, PREDICATE));
    emit(e, "u32 voters = t->exchange->present & t->party;");
    emit(e, "u32 ayes = voters & t->exchange->ballot, noes = voters & ~ayes;");
    assign(e, operand(e, 0), take_type(e), result);
}

/* Lanes run one at a time, which a GPU is also free to do between warp operations. */
static void emit_active_mask(struct emitter *e)
{
    assign(e, operand(e, 0), take_type(e), "1u << lane_of(t)");
}

static void emit_sleep(struct emitter *e)
{
    emit(e, "t->value = %s;", source(e, 0, take_type(e)));
    emit_pause(e, "PAUSE_REST");
}

const struct instruction sync_instructions[] = {
    {"bar", emit_barrier},
    {"barrier", emit_barrier},
    {"shfl", emit_shuffle},
    {"vote", emit_vote},
    {"activemask", emit_active_mask},
    {"nanosleep", emit_sleep},
    {0},
};
