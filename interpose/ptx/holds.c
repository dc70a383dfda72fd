/*
 * The code of hold points. The lanes that fall asleep together vote on when to wake, so they leave
 * together. It makes no call and uses no carry flag.
 */
#include "interpose/ptx/output.h"

/* A thread looks for a pause whenever it has spent this much. */
#define ALLOWANCE 1024u
#define BACK_EDGE_COST 1u
#define BARRIER_COST 16u
#define SHORT_LOOP_COST 16u

/* A short loop has at most 1,024 rounds, and one more. */
#define SHORT_LOOP_SHIFT 10u

#define SLEEP_NS 1000000u

void put_hold_registers(struct output *out)
{
    output_code(out,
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
        output_code(out, "activemask.b32 ~lanes; ");
}

/* Every lane stays if one has a reason to. */
static void put_vote(struct output *out)
{
    if (has_masks(out->module))
        output_code(out, "vote.sync.any.pred ~stay, ~stay, ~lanes; ");
    else if (out->module->architecture >= 12)
        output_code(out, "vote.any.pred ~stay, ~stay; ");
}

/* Leaves in `stay` whether a pause is under way. */
static void put_look(struct output *out, unsigned label, struct excerpt load)
{
    output_code(out,
                "ld.const.u64 ~hold, [" DEVICE_HOOKS_SYMBOL "+#]; setp.ne.u64 ~stay, ~hold, 0; "
                "@!~stay bra ~go#; $.global.u32 ~pause, [~hold+#]; setp.ne.u32 ~stay, ~pause, 0; ",
                (unsigned)offsetof(struct device_hooks, hold), label, load,
                (unsigned)offsetof(struct hold, number));
}

/* If `stay`, sleeps until the pause is over. */
static void put_sleep(struct output *out, unsigned label)
{
    const struct ptx_module *module = out->module;

    output_code(out, "@!~stay bra ~go#; ", label);
    put_lanes(out);
    output_code(out,
                "ld.global.u64 ~hold, [~hold+#]; "
                "~wait#: ld.volatile.global.u32 ~released, [~hold+#]; "
                "setp.gt.u32 ~stay, ~pause, ~released; "
                "@~stay st.volatile.global.u32 [~hold+#], ~pause; ",
                (unsigned)offsetof(struct hold, words), label,
                (unsigned)offsetof(struct hold_words, released),
                (unsigned)offsetof(struct hold_words, held));
    put_vote(out);
    output_code(out, "@!~stay bra ~go#; ", label);
    if (module->version >= PTX_VERSION(6, 3) && module->architecture >= 70)
        output_code(out, "nanosleep.u32 #; ", SLEEP_NS);
    output_code(out, "bra ~wait#; ~go#: ", label, label);
}

/*
 * Every warp of every launch comes here, so the load is a cached one; a launch empties the cache.
 * A warp starts in step and reads one address, so its lanes agree without a vote.
 */
void put_entry_hold(struct output *out)
{
    unsigned label = out->labels++;

    put_look(out, label, EXCERPT_OF("ld"));
    put_sleep(out, label);
}

/* Where lanes are about to meet, or must not part, they vote on each decision. */
void put_counted_hold(struct output *out, const struct function *function, const struct site *site)
{
    bool at_barrier = site->kind == SITE_BARRIER;
    bool together = at_barrier || has_meeting(site) || function->traits & TRAIT_IN_STEP;
    unsigned label = out->labels++;

    output_code(out, "sub.s32 ~left, ~left, #; setp.le.s32 ~stay, ~left, 0; ",
                at_barrier ? BARRIER_COST : BACK_EDGE_COST);
    if (together) {
        put_lanes(out);
        put_vote(out);
    }
    output_code(out, "@!~stay bra ~go#; mov.u32 ~left, #; ", label, ALLOWANCE);
    put_look(out, label, EXCERPT_OF("ld.volatile"));
    if (together)
        put_vote(out);
    put_sleep(out, label);
}

/* The gap is how far the counter has to go, and the stride how far it goes in a round. */
void put_length_test(struct output *out, const struct counted_loop *loop, unsigned label)
{
    struct excerpt bits = excerpt_after(loop->type, strlen(".s"));
    struct excerpt add = EXCERPT_OF("add"), sub = EXCERPT_OF("sub");

    output_code(out, "{ .reg .b$ ~gap, ~stride, ~x; .reg .pred ~short; ", bits);
    output_code(out, "sub.s$ ~gap, $, $; ", bits, loop->descends ? loop->counter : loop->bound,
                loop->descends ? loop->bound : loop->counter);
    output_code(out, "$.s$ ~stride, 0, $; ", loop->descends == loop->subtracts ? add : sub, bits,
                loop->step);
    if (loop->must_hit) { /* a gap of 0 is a full circle, and the counter must not skip the bound */
        output_code(out, "sub.s$ ~gap, ~gap, ~stride; ", bits);
        output_code(out, "rem.u$ ~x, ~gap, ~stride; setp.eq.u$ ~short, ~x, 0; ", bits, bits);
    } else { /* the counter must not wrap round as it passes the bound */
        output_code(out, "$.s$ ~x, $, ~stride; ", loop->descends ? sub : add, bits, loop->bound);
        output_code(out, "setp.$$ ~short, ~x, $; ",
                    loop->descends ? EXCERPT_OF("lt") : EXCERPT_OF("gt"), loop->type, loop->bound);
    }
    output_code(out, "shr.u$ ~x, ~gap, #; setp.lt.and.s$ ~short, ~x, ~stride, ~short; ", bits,
                SHORT_LOOP_SHIFT, bits);
    output_code(out, "@!~short bra ~long#; } ", label);
}

/* A loop that no other surrounds has an allowance of its own, so its twin keeps none alive. */
void put_long_entry(struct output *out, const struct site *back_edge, unsigned label)
{
    if (back_edge->nested)
        output_code(out, "sub.s32 ~left, ~left, #; ", SHORT_LOOP_COST);
    output_code(out, "bra ~ended#; ~long#: ", label, label);
    if (!back_edge->nested)
        output_code(out, "mov.u32 ~left, #; ", ALLOWANCE);
}
