#include "interpose/ptx/fusion.h"

#include <stdlib.h>

/* Each round follows chains of moves down the text, so it takes a loop to need another. */
#define ROUNDS_MAX 16

#define EMPTY ((struct range){UINT64_MAX, 0})

static uint64_t place_at(uint32_t point, uint32_t instruction)
{
    return (uint64_t)point << 32 | instruction;
}

static uint32_t point_of(uint64_t place)
{
    return (uint32_t)(place >> 32);
}

void fusion_begin(struct fusion *fusion, bool in_kernel)
{
    names_clear(&fusion->names);
    fusion->values.count = fusion->moves.count = fusion->tallies.count = 0;
    fusion->in_kernel = in_kernel;
    fusion->has_called = false;
}

void fusion_free(struct fusion *fusion)
{
    names_free(&fusion->names);
    free(fusion->values.items);
    free(fusion->moves.items);
    free(fusion->tallies.items);
}

static bool widen(struct range *range, struct range by)
{
    struct range before = *range;
    if (by.first < range->first)
        range->first = by.first;
    if (by.last > range->last)
        range->last = by.last;
    return range->first != before.first || range->last != before.last;
}

static uint32_t value_named(struct fusion *fusion, struct lexer *lexer, struct excerpt name)
{
    uint32_t number = names_enter(&fusion->names, lexer, 0, name);
    if (number == fusion->values.count &&
        !LIST_ADD(lexer, fusion->values, (struct value){EMPTY, EMPTY}))
        return NONE;
    return number;
}

/* Some of an instruction's names. */
struct group {
    const struct excerpt *names;
    unsigned count;
};

static void note_use(struct fusion *fusion, struct lexer *lexer, struct group group, bool made,
                     uint64_t place)
{
    for (unsigned i = 0; i < group.count; i++) {
        uint32_t number = value_named(fusion, lexer, group.names[i]);
        if (number == NONE)
            return;
        struct value *value = &fusion->values.items[number];
        widen(made ? &value->made : &value->added, (struct range){place, place});
    }
}

static void note_move(struct fusion *fusion, struct lexer *lexer, struct group from,
                      struct group to)
{
    for (unsigned i = 0; i < from.count; i++) {
        for (unsigned j = 0; j < to.count; j++) {
            struct move move = {value_named(fusion, lexer, from.names[i]),
                                value_named(fusion, lexer, to.names[j])};
            (void)LIST_ADD(lexer, fusion->moves, move);
        }
    }
}

/* A kernel's own parameters are not products, but the results of its calls may be. */
static bool may_come_from_a_call(const struct fusion *fusion)
{
    return !fusion->in_kernel || fusion->has_called;
}

void fusion_note(struct fusion *fusion, struct lexer *lexer, const struct instruction *instruction,
                 uint32_t point)
{
    static const struct excerpt stack_name = {".local", 6};
    struct group stack = {&stack_name, 1}; /* which ptxas may keep in registers */
    struct group results = {instruction->names, instruction->first_names};
    struct group sources = {instruction->names + results.count,
                            instruction->name_count - results.count};
    unsigned modifiers = instruction->modifiers;
    bool unrounded = (modifiers & (MOD_FLOAT | MOD_ROUNDED)) == MOD_FLOAT;
    uint64_t place = place_at(point, fusion->instructions++);
    bool is_integer_arithmetic = !(modifiers & MOD_FLOAT) && (instruction->opcode == OP_MULTIPLY ||
                                                              instruction->opcode == OP_ADD);

    switch (is_integer_arithmetic ? OP_MOVE : instruction->opcode) {
    case OP_MULTIPLY:
        if (unrounded)
            note_use(fusion, lexer, results, true, place);
        if (unrounded && instruction->has_number) /* a power of two joins the product before it */
            note_use(fusion, lexer, sources, false, place);
        break;
    case OP_ADD:
        if (unrounded)
            note_use(fusion, lexer, sources, false, place);
        break;
    case OP_MOVE:
        if (!(modifiers & MOD_ROUNDED))
            note_move(fusion, lexer, sources, results);
        break;
    case OP_STORE:
        if (modifiers & MOD_LOCAL)
            note_move(fusion, lexer, sources, stack);
        else if (modifiers & MOD_PARAMETER)
            note_use(fusion, lexer, sources, false, place);
        break;
    case OP_LOAD:
        if (modifiers & MOD_LOCAL)
            note_move(fusion, lexer, stack, results);
        else if (modifiers & MOD_PARAMETER && may_come_from_a_call(fusion))
            note_use(fusion, lexer, results, true, place);
        break;
    case OP_CALL:
        fusion->has_called = true;
        break;
    default:
        if (modifiers & MOD_APPROXIMATE) /* several of these end in a multiplication */
            note_use(fusion, lexer, results, true, place);
    }
}

static void follow_moves(struct fusion *fusion, uint32_t points)
{
    struct value *values = fusion->values.items;
    bool changed = true;

    for (unsigned round = 0; changed && round < ROUNDS_MAX; round++) {
        changed = false;
        for (uint32_t i = 0; i < fusion->moves.count; i++) {
            struct move move = fusion->moves.items[i];
            changed |= widen(&values[move.to].made, values[move.from].made);
        }
    }
    for (uint32_t i = 0; changed && i < fusion->values.count; i++)
        values[i].made = (struct range){0, place_at(points, NONE)};
}

void fusion_trace(struct fusion *fusion, struct lexer *lexer, uint32_t points)
{
    for (uint32_t point = 0; point <= points; point++)
        if (!LIST_ADD(lexer, fusion->tallies, (struct tally){0}))
            return;
    follow_moves(fusion, points);

    /* First the changes at each point, then their running sums. */
    struct tally *tallies = fusion->tallies.items;
    for (uint32_t i = 0; i < fusion->values.count; i++) {
        struct range made = fusion->values.items[i].made, added = fusion->values.items[i].added;
        if (made.first > made.last || added.first > added.last)
            continue;
        if (made.first < added.last) {
            tallies[point_of(made.first)].open++;
            tallies[point_of(added.last)].open--;
        }
        if (added.first < made.last) { /* any loop that meets this stretch may carry it back */
            tallies[point_of(added.first)].carries_begun++;
            tallies[point_of(made.last)].carries_ended++;
        }
    }
    for (uint32_t point = 1; point <= points; point++) {
        tallies[point].open += tallies[point - 1].open;
        tallies[point].carries_begun += tallies[point - 1].carries_begun;
        tallies[point].carries_ended += tallies[point - 1].carries_ended;
    }
}

void fusion_add_loop(struct fusion *fusion, uint32_t head, uint32_t back_edge)
{
    struct tally *tallies = fusion->tallies.items;

    if (tallies[head].open || tallies[back_edge].carries_begun > tallies[head].carries_ended) {
        tallies[head].loops++;
        tallies[back_edge + 1].loops--;
    }
}

void fusion_end(struct fusion *fusion)
{
    for (uint32_t point = 1; point < fusion->tallies.count; point++)
        fusion->tallies.items[point].loops += fusion->tallies.items[point - 1].loops;
}

bool fusion_spans(const struct fusion *fusion, uint32_t point)
{
    return fusion->tallies.items[point].open || fusion->tallies.items[point].loops;
}
