/* The code that sets cards. It goes before the write, which may overwrite its own address. */
#include "interpose/ptx/output.h"
#include "pkernel/cards.h"

/* The sink has a slot in each of many cache sectors, so that no one of them is fought over. */
#define SINK_SLOTS 128u
#define SINK_SLOT_BYTES 32u

void put_mark_registers(struct output *out)
{
    put(out, ".reg .b64 ~table, ~at, ~end, ~card, ~summary, ~slot; .reg .pred ~on, ~clear; "
             ".reg .b32 ~index, ~a, ~b; ");
}

void put_sink(struct output *out)
{
    put(out, " .global .align # .b8 ~sink[#];", SINK_SLOT_BYTES, SINK_SLOTS * SINK_SLOT_BYTES);
}

/* Threads that find both bytes set, as nearly all do, only read their own multiprocessor's cache.
 */
static void put_predicated_update(struct output *out)
{
    put(out,
        "mov.u32 ~a, 1; mov.u32 ~b, 1; "
        "@~on ld.global.u8 ~a, [~card]; @~on ld.global.u8 ~b, [~summary+#]; "
        "min.u32 ~a, ~a, ~b; setp.eq.u32 ~clear, ~a, 0; "
        "@~clear st.global.u8 [~card], 1; @~clear st.global.u8 [~summary+#], 1; ",
        CARD_COUNT, CARD_COUNT);
}

/* The same within one basic block: the accesses that are not wanted go to the sink. */
static void put_straight_update(struct output *out)
{
    put(out,
        "add.s64 ~summary, ~summary, #; "
        "and.b32 ~a, ~index, #; mov.u64 ~slot, ~sink; mad.wide.u32 ~slot, ~a, #, ~slot; "
        "selp.b64 ~card, ~card, ~slot, ~on; selp.b64 ~summary, ~summary, ~slot, ~on; "
        "ld.global.u8 ~a, [~card]; ld.global.u8 ~b, [~summary]; "
        "min.u32 ~a, ~a, ~b; setp.eq.u32 ~clear, ~a, 0; "
        "selp.b64 ~card, ~card, ~slot, ~clear; selp.b64 ~summary, ~summary, ~slot, ~clear; "
        "st.global.u8 [~card], 1; st.global.u8 [~summary], 1; ",
        CARD_COUNT, SINK_SLOTS - 1, SINK_SLOT_BYTES);
}

/* Marks the address in `at`, if `on`. */
static void put_mark(struct output *out, bool unsplittable)
{
    put(out,
        "shr.u64 ~card, ~at, #; cvt.u32.u64 ~index, ~card; and.b32 ~index, ~index, #; "
        "cvt.u64.u32 ~card, ~index; add.s64 ~card, ~card, ~table; "
        "shr.u32 ~a, ~index, #; cvt.u64.u32 ~summary, ~a; add.s64 ~summary, ~summary, ~table; ",
        CARD_SHIFT, CARD_COUNT - 1, SUMMARY_SHIFT - CARD_SHIFT);
    if (unsplittable)
        put_straight_update(out);
    else
        put_predicated_update(out);
}

static void put_both_ends(struct output *out, unsigned bytes, bool unsplittable)
{
    put_mark(out, unsplittable);
    put(out, "add.s64 ~at, ~at, #; ", bytes - 1);
    put_mark(out, unsplittable);
}

static void put_loop(struct output *out, struct span bytes)
{
    unsigned label = out->labels++;

    put(out,
        "@!~on bra ~marked#; mov.b32 ~a, $; cvt.u64.u32 ~end, ~a; add.s64 ~end, ~end, ~at; "
        "and.b64 ~at, ~at, -#; ~mark#: .pragma \"nounroll\"; ",
        label, bytes, CARD_BYTES, label);
    put_mark(out, false);
    put(out, "add.s64 ~at, ~at, #; setp.lt.u64 ~clear, ~at, ~end; @~clear bra ~mark#; ~marked#: ",
        CARD_BYTES, label, label);
}

/* The whole warp stores a matrix, which has no more rows than the warp has lanes. */
static void put_own_row(struct output *out, const struct site *site)
{
    if (site->extent.length)
        put(out, "mov.b32 ~b, $; ", site->extent);
    else
        put(out, "mov.b32 ~b, #; ", (unsigned)site->bytes / site->element_bytes);
    put(out,
        "mov.u32 ~a, %laneid; and.b32 ~a, ~a, #; mul.lo.u32 ~a, ~a, #; "
        "mad.wide.u32 ~at, ~a, ~b, ~at; ",
        site->rows - 1u, (unsigned)site->element_bytes);
}

void put_marks(struct output *out, const struct site *site, bool unsplittable)
{
    put(out, "ld.const.u64 ~table, [" DEVICE_HOOKS_SYMBOL "+#]; ",
        (unsigned)offsetof(struct device_hooks, cards));
    if (!site->guard.length)
        put(out, "setp.ne.u64 ~on, ~table, 0; ");
    else if (site->negated)
        put(out, "setp.ne.and.u64 ~on, ~table, 0, !$; ", site->guard);
    else
        put(out, "setp.ne.and.u64 ~on, ~table, 0, $; ", site->guard);
    put(out, "mov.u64 ~at, $; ", site->base);
    if (site->offset.length)
        put(out, "add.s64 ~at, ~at, $; ", site->offset);

    if (site->kind == SITE_MATRIX)
        put_own_row(out, site);
    if (site->kind == SITE_STORE)
        put_mark(out, unsplittable);
    else if (site->kind == SITE_BULK)
        put_loop(out, site->extent);
    else
        put_both_ends(out, site->bytes, unsplittable);
}
