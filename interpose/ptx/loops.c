/*
 * Finds counted loops, by reading each innermost loop a second time. Such a loop ends like this,
 * and nothing else in it assigns these registers:
 *
 *     add i, i, step; setp.lt p, i, bound; @p bra head;      or      ... @!p bra out; bra head;
 *
 * Whether a loop is counted decides how soon a pause holds it, and never what it computes.
 */
#include "interpose/ptx/parser.h"

/* In a longer loop, a hold point costs too little to be worth a twin. */
#define INSTRUCTIONS_MAX 512

/* The parser's loop_body, of which the instructions from `tail` on run in every round. */
struct body {
    const struct instruction *instructions;
    uint32_t count, tail;
};

/* False: it cannot be copied as a block, since it declares what is seen outside or has storage. */
static bool read_body(struct parser *parser, struct counted_loop *loop, struct body *body)
{
    const struct ptx_module *module = parser->module;
    const char *back_edge = module->sites.items[loop->back_edge].start;
    struct instruction instruction;
    struct lexer lexer;
    int depth = 0;

    parser->loop_body.count = body->tail = 0;
    lexer_start(&lexer, excerpt_between(loop->text.start, parser->lexer.end));
    while (lexer.token.start <= back_edge) {
        if (lexer.status || depth < 0 || parser->loop_body.count == INSTRUCTIONS_MAX)
            return false;
        if (lexer_accept(&lexer, "{")) {
            depth++;
        } else if (lexer_accept(&lexer, "}")) {
            depth--;
        } else if (depth && lexer_accept(&lexer, ".reg")) {
            skip_through(&lexer, ";");
        } else if (lexer.kind == TOKEN_DIRECTIVE) {
            if (!parse_annotation(&lexer))
                return false;
        } else if (!parse_instruction(&lexer, &parser->vocabulary, &instruction)) {
            body->tail = parser->loop_body.count;
        } else {
            if (depth) /* its names may be the block's own */
                instruction.spelling.length = 0;
            if (!LIST_ADD(&parser->lexer, parser->loop_body, instruction))
                return false;
        }
    }
    loop->text = excerpt_between(loop->text.start, lexer.previous_end);
    body->instructions = parser->loop_body.items;
    body->count = parser->loop_body.count;
    return !lexer.status && depth == 0 && body->count > 0 &&
           body->instructions[body->count - 1].start == back_edge;
}

/* The one instruction that assigns the register, if it does so in every round before `user`. */
static const struct instruction *source_of(const struct body *body, struct excerpt name,
                                           const struct instruction *user)
{
    const struct instruction *source = NULL;

    for (uint32_t i = 0; i < body->count; i++) {
        if (!may_assign(&body->instructions[i], name))
            continue;
        if (source || i < body->tail)
            return NULL;
        source = &body->instructions[i];
    }
    return source && source < user && !source->guard.length && source->operand_count == 3 &&
                   excerpts_equal(source->operands[0], name)
               ? source
               : NULL;
}

/* A number, or a register that the loop leaves alone. */
static bool is_fixed(const struct body *body, struct excerpt operand)
{
    struct lexer lexer;

    for (lexer_start(&lexer, operand); lexer.kind != TOKEN_END; lexer_advance(&lexer))
        for (uint32_t i = 0; i < body->count && lexer.kind == TOKEN_NAME; i++)
            if (may_assign(&body->instructions[i], lexer.token))
                return false;
    return true;
}

static bool is_wide_integer(struct excerpt type)
{
    return type.length == 4 && strchr("sub", type.start[1]) &&
           (excerpt_is(excerpt_after(type, 2), "32") || excerpt_is(excerpt_after(type, 2), "64"));
}

static bool take_step(const struct body *body, const struct instruction *comparison,
                      struct counted_loop *loop)
{
    const struct instruction *step = source_of(body, loop->counter, comparison);

    if (!step || step->opcode != OP_ADD || !step->spelling.length ||
        !is_wide_integer(excerpt_after(step->spelling, strlen("add"))))
        return false;
    loop->subtracts = excerpt_begins(step->spelling, "sub");
    bool swapped = !loop->subtracts && excerpts_equal(step->operands[2], loop->counter);
    loop->step = step->operands[swapped ? 1 : 2];
    return excerpts_equal(step->operands[swapped ? 2 : 1], loop->counter) &&
           is_fixed(body, loop->step);
}

/* The loop goes on while the comparison is true, or if `inverted` while it is false. */
static bool take_comparison(const struct body *body, const struct instruction *comparison,
                            bool inverted, struct counted_loop *loop)
{
    struct excerpt spelling = comparison->spelling;
    bool swapped = is_fixed(body, comparison->operands[1]);
    int64_t step;

    if (!excerpt_begins(spelling, "setp.") || spelling.length < strlen("setp.lt"))
        return false;
    loop->type = excerpt_after(spelling, strlen("setp.lt"));
    loop->counter = comparison->operands[swapped ? 2 : 1];
    loop->bound = comparison->operands[swapped ? 1 : 2];
    if (!is_wide_integer(loop->type) || !is_fixed(body, loop->bound) ||
        !take_step(body, comparison, loop))
        return false;

    bool less = excerpt_begins(spelling, "setp.lt") || excerpt_begins(spelling, "setp.le");
    if (less || excerpt_begins(spelling, "setp.gt") || excerpt_begins(spelling, "setp.ge")) {
        loop->descends = less == (swapped != inverted);
        return true;
    }
    loop->must_hit = excerpt_begins(spelling, inverted ? "setp.eq" : "setp.ne");
    if (!loop->must_hit || !excerpt_signed(loop->step, &step) || step == 0)
        return false;
    loop->descends = (step < 0) != loop->subtracts;
    return true;
}

static bool is_counted(const struct body *body, struct counted_loop *loop)
{
    const struct instruction *test = &body->instructions[body->count - 1];
    bool leaves = !test->guard.length; /* it is then the branch before, which goes forward */

    if (leaves && body->count - 1 > body->tail)
        test--;
    if (test->opcode != OP_BRANCH || !test->guard.length || !excerpt_begins(test->spelling, "bra"))
        return false;
    const struct instruction *comparison = source_of(body, test->guard, test);
    return comparison && take_comparison(body, comparison, test->negated != leaves, loop);
}

void note_loop(struct parser *parser, const char *head, uint32_t back_edge)
{
    struct ptx_module *module = parser->module;
    struct counted_loop loop = {.text = {head, 0}, .first_site = back_edge, .back_edge = back_edge};
    struct body body;

    while (loop.first_site > 0 && module->sites.items[loop.first_site - 1].start > head)
        if (module->sites.items[--loop.first_site].kind == SITE_BACK_EDGE)
            return;
    if (read_body(parser, &loop, &body) && is_counted(&body, &loop))
        (void)LIST_ADD(&parser->lexer, module->loops, loop);
}
