/*
 * The code of hold points. The lanes that reach one together vote on each decision, so they leave
 * it together, as aligned instructions need. It makes no call and uses no carry flag.
 */
#include "interpose/ptx/output.h"

/* A thread looks for a pause whenever it has spent this much. */
#define ALLOWANCE 1024u
#define BACK_EDGE_COST 1u
#define BARRIER_COST 16u

#define SLEEP_NS 1000000u

void put_hold_registers(struct output *out)
{
    put(out,
        ".reg .b64 ~hold; .reg .b32 ~left, ~lanes, ~pause, ~released; .reg .pred ~stay; "
        "mov.u32 ~left, #; ",
        ALLOWANCE);
}

static bool has_masks(const struct ptx_module *module)
{
    return module->version >= PTX_VERSION(6, 2) && module->architecture >= 30;
}

static void put_lanes(struct output *out)
{
    if (has_masks(out->module))
        put(out, "activemask.b32 ~lanes; ");
}

/* Leaves the hold point unless some lane has a reason to stay. */
static void put_vote(struct output *out, unsigned label)
{
    if (has_masks(out->module))
        put(out, "vote.sync.any.pred ~stay, ~stay, ~lanes; ");
    else if (out->module->architecture >= 12)
        put(out, "vote.any.pred ~stay, ~stay; ");
    put(out, "@!~stay bra ~go#; ", label);
}

static void put_look(struct output *out, unsigned label, struct span load)
{
    const struct ptx_module *module = out->module;

    put(out, "ld.const.u64 ~hold, [" DEVICE_HOOKS_SYMBOL "+#]; setp.ne.u64 ~stay, ~hold, 0; ",
        (unsigned)offsetof(struct device_hooks, hold));
    put(out, "@!~stay bra ~go#; $.global.u32 ~pause, [~hold+#]; setp.ne.u32 ~stay, ~pause, 0; ",
        label, load, (unsigned)offsetof(struct hold, number));
    put_vote(out, label);
    put(out,
        "ld.global.u64 ~hold, [~hold+#]; ~wait#: ld.volatile.global.u32 ~released, [~hold+#]; "
        "setp.gt.u32 ~stay, ~pause, ~released; @~stay st.volatile.global.u32 [~hold+#], ~pause; ",
        (unsigned)offsetof(struct hold, words), label,
        (unsigned)offsetof(struct hold_words, released),
        (unsigned)offsetof(struct hold_words, held));
    put_vote(out, label);
    if (module->version >= PTX_VERSION(6, 3) && module->architecture >= 70)
        put(out, "nanosleep.u32 #; ", SLEEP_NS);
    put(out, "bra ~wait#; ~go#: ", label, label);
}

/* Every warp of every launch comes here, so the load is a cached one. A launch empties the cache.
 */
void put_entry_hold(struct output *out)
{
    put_lanes(out);
    put_look(out, out->labels++, SPAN_OF("ld"));
}

void put_counted_hold(struct output *out, const struct site *site)
{
    unsigned label = out->labels++;

    put(out, "sub.s32 ~left, ~left, #; setp.le.s32 ~stay, ~left, 0; ",
        site->kind == SITE_BARRIER ? BARRIER_COST : BACK_EDGE_COST);
    put_lanes(out);
    put_vote(out, label);
    put(out, "mov.u32 ~left, #; ", ALLOWANCE);
    put_look(out, label, SPAN_OF("ld.volatile"));
}
