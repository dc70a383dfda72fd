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
    /* A lane that votes alone waits for nobody. A mask in a register often comes from activemask.
     */
    emit(e, "t->party = %s; t->value = %s; u32 ayes, noes;", source(e, 2, U32),
         source(e, 1, PREDICATE));
    emit(e, "if (t->party == 1u << lane_of(t)) { ayes = t->value << lane_of(t);");
    emit(e, "noes = t->party ^ ayes; } else {");
    (operand(e, 2)->name ? emit_rare_pause : emit_pause)(e, "PAUSE_WARP");
    emit(e, "u32 voters = t->exchange->present & t->party;");
    emit(e, "ayes = voters & t->exchange->ballot; noes = voters & ~ayes; }");
    assign(e, operand(e, 0), take_type(e), result);
}

static void emit_warp_reduction(struct emitter *e)
{
    const struct ptx_type *type = take_type(e);
    const char *update = take_update(e, type);

    take(e, "sync");
    meet_warp(e, source(e, 2, U32), source(e, 1, U32));
    emit(e, "%s old = t->value; FOR_EACH_PARTNER(t, lane) if (lane != lane_of(t)) {", type->c_name);
    emit(e, "%s x = t->exchange->values[lane]; old = %s; }", type->c_name, update);
    assign(e, operand(e, 0), type, "old");
}

static void emit_match(struct emitter *e)
{
    const struct ptx_operand *to = operand(e, 0);
    bool all = !take(e, "any") && take(e, "all");

    take(e, "sync");
    meet_warp(e, source(e, 2, U32), source(e, 1, take_type(e)));
    emit(e, "u32 equal = 0, others = 0; FOR_EACH_PARTNER(t, lane)");
    emit(e, "*(t->exchange->values[lane] == t->value ? &equal : &others) |= 1u << lane;");
    assign(e, first_element(to), U32, all ? "others ? 0 : equal" : "equal");
    if (to->count == 2)
        assign(e, to->items->next, PREDICATE, "!others");
}

/* The lanes meet again afterwards, so that none replaces its fragments while another reads them. */
static void emit_matrix_product(struct emitter *e)
{
    static const char *const form[] = {"sync", "aligned", "m16n8k16", "row", "col",
                                       "f32",  "f16",     "f16",      "f32"};
    const struct ptx_type *single = ptx_type_named("f32");
    const struct ptx_operand *item;
    bool fits = operand(e, 0)->count == 4 && operand(e, 1)->count == 4 &&
                operand(e, 2)->count == 2 && operand(e, 3)->count == 4;
    unsigned index = 0;

    for (size_t i = 0; i < COUNT_OF(form); i++)
        fits &= take(e, form[i]);
    if (!fits) {
        refuse(e, "softgpu lacks this form of the instruction");
        return;
    }
    for (unsigned factor = 1; factor <= 2; factor++)
        for (item = operand(e, factor)->items; item; item = item->next)
            emit(e, "t->fragments[%u] = %s;", index++, value_of(e, item, U32));
    meet_warp(e, "~0u", "0");
    emit(e, "if (~t->exchange->present) b->fault(b, FAULT_SYNC, 0);");
    for (index = 0, item = operand(e, 3)->items; item; item = item->next, index++)
        emit(e, "f32 sum%u = multiply_fragments(t, %u, %s);", index, index,
             value_of(e, item, single));
    for (index = 0, item = operand(e, 0)->items; item; item = item->next, index++)
        assign(e, item, single, text(e, "sum%u", index));
    meet_warp(e, "~0u", "0");
}

/* Lanes run one at a time, which a GPU is also free to do between warp operations. */
static void emit_active_mask(struct emitter *e)
{
    assign(e, operand(e, 0), take_type(e), "1u << lane_of(t)");
}

static void emit_sleep(struct emitter *e)
{
    emit(e, "t->value = %s;", source(e, 0, take_type(e)));
    emit_rare_pause(e, "PAUSE_REST");
}

const struct instruction sync_instructions[] = {
    {"bar", emit_barrier},          {"barrier", emit_barrier},
    {"shfl", emit_shuffle},         {"vote", emit_vote},
    {"redux", emit_warp_reduction}, {"match", emit_match},
    {"mma", emit_matrix_product},   {"activemask", emit_active_mask},
    {"nanosleep", emit_sleep},      {0},
};
