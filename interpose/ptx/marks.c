/* The code that sets cards. It goes before the write, which may overwrite its own address. */
#include "interpose/ptx/output.h"
#include "pkernel/cards.h"

/* The sink has a slot in each of many cache sectors, so that no one of them is fought over. */
#define SINK_SLOTS 128u
#define SINK_SLOT_BYTES 32u

/* How much a mark may do to the flow of control. */
enum style {
    STYLE_BRANCHING,
    STYLE_PREDICATED, /* lanes must not part */
    STYLE_STRAIGHT,   /* the basic block must not be split */
};

void put_mark_registers(struct output *out)
{
    output_code(out, ".reg .b64 ~table, ~at, ~card, ~summary, ~slot; .reg .pred ~on, ~clear; "
                     ".reg .b32 ~index, ~more, ~a, ~b; ");
}

void put_sink(struct output *out)
{
    output_code(out, " .global .align # .b8 ~sink[#];", SINK_SLOT_BYTES,
                SINK_SLOTS * SINK_SLOT_BYTES);
}

/* Numbers the card under `at`, before folding. */
static void put_index(struct output *out)
{
    output_code(out, "shr.u64 ~card, ~at, #; cvt.u32.u64 ~index, ~card; ", CARD_SHIFT);
}

/* The accesses that are not wanted go to the sink. */
static void put_straight_update(struct output *out)
{
    output_code(out,
                "and.b32 ~a, ~index, #; mov.u64 ~slot, ~sink; mad.wide.u32 ~slot, ~a, #, ~slot; "
                "selp.b64 ~card, ~card, ~slot, ~on; selp.b64 ~summary, ~summary, ~slot, ~on; "
                "ld.global.u8 ~a, [~card]; ld.global.u8 ~b, [~summary]; "
                "and.b32 ~a, ~a, ~b; setp.eq.u32 ~clear, ~a, 0; "
                "selp.b64 ~card, ~card, ~slot, ~clear; selp.b64 ~summary, ~summary, ~slot, ~clear; "
                "st.global.u8 [~card], 1; st.global.u8 [~summary], 1; ",
                SINK_SLOTS - 1, SINK_SLOT_BYTES);
}

/*
 * Sets card `index`, if `on`. Threads that find it set, as nearly all do, only read their own
 * multiprocessor's cache. They read the summary too: a commit that clears both while some other
 * kernel marks may leave either one set without the other.
 */
static void put_update(struct output *out, enum style style)
{
    output_code(out,
                "and.b32 ~a, ~index, #; cvt.u64.u32 ~card, ~a; add.s64 ~card, ~card, ~table; "
                "shr.u32 ~a, ~a, #; add.u32 ~a, ~a, #; "
                "cvt.u64.u32 ~summary, ~a; add.s64 ~summary, ~summary, ~table; ",
                CARD_COUNT - 1, SUMMARY_SHIFT - CARD_SHIFT, CARD_COUNT);
    if (style == STYLE_STRAIGHT) {
        put_straight_update(out);
        return;
    }
    if (style == STYLE_PREDICATED)
        output_code(out, "mov.u32 ~a, 1; mov.u32 ~b, 1; "
                         "@~on ld.global.u8 ~a, [~card]; @~on ld.global.u8 ~b, [~summary]; ");
    else
        output_code(out, "ld.global.u8 ~a, [~card]; ld.global.u8 ~b, [~summary]; ");
    output_code(out, "and.b32 ~a, ~a, ~b; setp.eq.u32 ~clear, ~a, 0; "
                     "@~clear st.global.u8 [~card], 1; @~clear st.global.u8 [~summary], 1; ");
}

/* Sets every card from `at` to the end of the site's bytes. Nearly always that is one. */
static void put_loop(struct output *out, const struct site *site, unsigned label)
{
    output_code(out, "cvt.u32.u64 ~more, ~at; and.b32 ~more, ~more, #; ", CARD_BYTES - 1);
    if (site->kind == SITE_BULK)
        output_code(out, "add.s32 ~more, ~more, $; ", site->extent);
    else
        output_code(out, "add.s32 ~more, ~more, #; ", (unsigned)site->bytes);
    output_code(out, "~mark#: .pragma \"nounroll\"; ", label);
    put_update(out, STYLE_BRANCHING);
    output_code(out,
                "setp.gt.s32 ~clear, ~more, #; sub.s32 ~more, ~more, #; add.u32 ~index, ~index, 1; "
                "@~clear bra ~mark#; ",
                CARD_BYTES, CARD_BYTES, label);
}

/* The whole warp stores a matrix, which has no more rows than the warp has lanes. */
static void put_own_row(struct output *out, const struct site *site)
{
    if (site->extent.length)
        output_code(out, "mov.b32 ~b, $; ", site->extent);
    else
        output_code(out, "mov.b32 ~b, #; ", (unsigned)site->bytes / site->element_bytes);
    output_code(out,
                "mov.u32 ~a, %laneid; and.b32 ~a, ~a, #; mul.lo.u32 ~a, ~a, #; "
                "mad.wide.u32 ~at, ~a, ~b, ~at; ",
                site->rows - 1u, (unsigned)site->element_bytes);
}

static enum style style_of(const struct function *function, const struct site *site)
{
    if (is_unsplittable(function, site))
        return STYLE_STRAIGHT;
    if (site->kind == SITE_MATRIX ||
        (function->traits & (TRAIT_IN_STEP | TRAIT_PIPELINED) && site->kind != SITE_BULK))
        return STYLE_PREDICATED;
    return STYLE_BRANCHING;
}

/* Marks are `on` if there is a table and the write will take place. */
static void put_switch(struct output *out, const struct site *site)
{
    output_code(out, "ld.const.u64 ~table, [" DEVICE_HOOKS_SYMBOL "+#]; ",
                (unsigned)offsetof(struct device_hooks, cards));
    if (!site->guard.length)
        output_code(out, "setp.ne.u64 ~on, ~table, 0; ");
    else if (site->negated)
        output_code(out, "setp.ne.and.u64 ~on, ~table, 0, !$; ", site->guard);
    else
        output_code(out, "setp.ne.and.u64 ~on, ~table, 0, $; ", site->guard);
}

void put_marks(struct output *out, const struct function *function, const struct site *site)
{
    enum style style = style_of(function, site);
    unsigned label = out->labels++;

    put_switch(out, site);
    if (style == STYLE_BRANCHING)
        output_code(out, "@!~on bra ~marked#; ", label);
    output_code(out, "mov.u64 ~at, $; ", site->base);
    if (site->offset.length)
        output_code(out, "add.s64 ~at, ~at, $; ", site->offset);
    if (site->kind == SITE_MATRIX)
        put_own_row(out, site);
    put_index(out);

    if (site->kind == SITE_STORE) {
        put_update(out, style);
    } else if (style == STYLE_BRANCHING) {
        put_loop(out, site, label);
    } else {
        put_update(out, style);
        output_code(out, "add.s64 ~at, ~at, #; ", site->bytes - 1u);
        put_index(out);
        put_update(out, style);
    }
    if (style == STYLE_BRANCHING)
        output_code(out, "~marked#: ", label);
}
