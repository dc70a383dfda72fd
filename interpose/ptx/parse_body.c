/* Reads a function's body into sites, traits and calls. */
#include "interpose/ptx/parser.h"

static uint32_t add_site(struct parser *parser, struct site *site)
{
    struct ptx_module *module = parser->module;

    site->point = parser->points++;
    return LIST_ADD(&parser->lexer, module->sites, *site) ? module->sites.count - 1 : NONE;
}

static void refer_from_site(struct parser *parser, struct span name, uint32_t site)
{
    labels_refer(&parser->labels, &parser->lexer,
                 (struct reference){.name = name, .site = site, .list = NONE});
}

static void parse_branch_targets(struct parser *parser, struct span name)
{
    struct lexer *lexer = &parser->lexer;
    struct reference reference = {.site = NONE};

    reference.list =
        labels_define(&parser->labels, lexer, name, (struct label){LABEL_BRANCH_TARGETS, NONE});
    do {
        reference.name = lexer_take(lexer, TOKEN_NAME);
        if (lexer_accept(lexer, "<")) { /* a family of labels, which stays unresolved */
            lexer_take(lexer, TOKEN_NUMBER);
            lexer_expect(lexer, ">");
        }
        labels_refer(&parser->labels, lexer, reference);
    } while (lexer_accept(lexer, ","));
    lexer_expect(lexer, ";");
}

static void parse_call_targets(struct parser *parser, struct span name)
{
    struct lexer *lexer = &parser->lexer;
    uint32_t list = function_named(parser, SYMBOL_TARGETS + parser->symbols.list.count, name);

    labels_define(&parser->labels, lexer, name, (struct label){LABEL_CALL_TARGETS, list});
    do
        add_member(parser, list, lexer_take(lexer, TOKEN_NAME));
    while (lexer_accept(lexer, ","));
    lexer_expect(lexer, ";");
}

static void parse_label(struct parser *parser, struct span name)
{
    struct lexer *lexer = &parser->lexer;

    if (lexer_accept(lexer, ".branchtargets")) {
        parse_branch_targets(parser, name);
    } else if (lexer_accept(lexer, ".calltargets")) {
        parse_call_targets(parser, name);
    } else if (lexer_accept(lexer, ".callprototype")) {
        labels_define(&parser->labels, lexer, name, (struct label){LABEL_PROTOTYPE, NONE});
        skip_through(lexer, ";");
    } else {
        labels_define(&parser->labels, lexer, name, (struct label){LABEL_PLACE, parser->points++});
    }
}

/* call [(results),] target [, (arguments)] [, what an indirect target may be] */
static void note_call(struct parser *parser, const struct instruction *call, struct site *site)
{
    struct span names[2];
    unsigned count = 0;

    for (unsigned i = 0; i < call->operand_count && count < 2; i++)
        if (call->operands[i].start[0] != '(')
            names[count++] = call->operands[i];
    site->kind = SITE_CALL;
    uint32_t number = add_site(parser, site);
    if (count == 0)
        add_cause(current_function(parser),
                  (struct cause){OBSTACLE_UNKNOWN, call->spelling, site->line});
    else if (count == 1)
        add_call(parser, parser->function, function_named(parser, SYMBOL_FUNCTION, names[0]),
                 number);
    else
        refer_from_site(parser, names[1], number);
}

static unsigned traits_of(const struct instruction *instruction)
{
    unsigned modifiers = instruction->modifiers;

    switch (instruction->opcode) {
    case OP_ACTIVE_MASK:
        return TRAIT_WARP_SYNCHRONOUS;
    case OP_ACROSS_LANES:
        return modifiers & MOD_SYNC ? 0 : TRAIT_WARP_SYNCHRONOUS;
    case OP_LOAD:
        return modifiers & MOD_VOLATILE && modifiers & MOD_SHARED ? TRAIT_WARP_SYNCHRONOUS : 0;
    case OP_PIPELINED:
        return TRAIT_PIPELINED;
    case OP_SET_REGISTERS:
        return TRAIT_PIPELINED | TRAIT_SETS_REGISTERS;
    default:
        return 0;
    }
}

static void note_instruction(struct parser *parser, const struct instruction *instruction,
                             struct site *site)
{
    unsigned modifiers = instruction->modifiers;
    enum obstacle obstacle;

    fusion_note(&parser->fusion, &parser->lexer, instruction, parser->points);
    current_function(parser)->traits |= traits_of(instruction);
    if (instruction->opcode == OP_CALL) {
        note_call(parser, instruction, site);
    } else if (instruction->opcode == OP_BRANCH && instruction->operand_count) {
        site->kind = SITE_BRANCH;
        refer_from_site(parser, instruction->operands[instruction->operand_count - 1],
                        add_site(parser, site));
    } else if (instruction->opcode == OP_BARRIER) {
        site->kind = SITE_BARRIER;
        if (modifiers & (MOD_SYNC | MOD_WAITS) && !(modifiers & MOD_WARP))
            add_site(parser, site);
    } else if (describe_write(instruction, site, &obstacle)) {
        if (obstacle == OBSTACLE_NONE)
            add_site(parser, site);
        else
            add_cause(current_function(parser),
                      (struct cause){obstacle, instruction->spelling, site->line});
    }
}

static void parse_statement(struct parser *parser)
{
    struct lexer *lexer = &parser->lexer;
    struct site site = {.start = lexer->token.start, .line = lexer->line};
    struct instruction instruction;

    if (lexer_accept(lexer, "@")) {
        site.negated = lexer_accept(lexer, "!");
        site.guard = lexer_take(lexer, TOKEN_NAME);
    }
    if (lexer->kind != TOKEN_NAME)
        lexer_expected(lexer, "an instruction");
    struct span name = lexer_take(lexer, TOKEN_NAME);
    if (!site.guard.length && lexer_accept(lexer, ":")) {
        parse_label(parser, name);
        return;
    }
    parse_instruction(lexer, &parser->vocabulary, name, &instruction);
    if (!lexer->status)
        note_instruction(parser, &instruction, &site);
}

/* The first point that a branch to the label may reach. The function's start, if in doubt. */
static uint32_t earliest_point(const struct label *label)
{
    bool known = label && (label->kind == LABEL_PLACE || label->kind == LABEL_BRANCH_TARGETS);
    return known ? label->value : 0;
}

static void resolve_indirect_call(struct parser *parser, const struct reference *reference)
{
    const struct label *label = labels_resolve(&parser->labels, reference);
    uint32_t list = label ? NONE : names_find(&parser->symbols, SYMBOL_TABLE, reference->name);

    if (label && label->kind == LABEL_CALL_TARGETS)
        list = label->value;
    if (list != NONE)
        add_call(parser, parser->function, list, reference->site);
    else
        add_cause(current_function(parser),
                  (struct cause){OBSTACLE_POINTER, SPAN_OF("call"),
                                 parser->module->sites.items[reference->site].line});
}

static void resolve_references(struct parser *parser)
{
    struct labels *labels = &parser->labels;

    for (uint32_t i = 0; i < labels->references.count; i++) {
        const struct reference *reference = &labels->references.items[i];
        if (reference->list == NONE)
            continue;
        uint32_t point = earliest_point(labels_resolve(labels, reference));
        if (point < labels->list.items[reference->list].value)
            labels->list.items[reference->list].value = point;
    }
    for (uint32_t i = 0; i < labels->references.count; i++) {
        const struct reference *reference = &labels->references.items[i];
        if (reference->site == NONE)
            continue;
        struct site *site = &parser->module->sites.items[reference->site];
        if (site->kind == SITE_CALL) {
            resolve_indirect_call(parser, reference);
            continue;
        }
        uint32_t head = earliest_point(labels_resolve(labels, reference));
        if (head <= site->point) {
            site->kind = SITE_BACK_EDGE;
            fusion_add_loop(&parser->fusion, head, site->point);
        }
    }
}

static void finish_body(struct parser *parser, uint32_t first_site)
{
    struct ptx_module *module = parser->module;

    fusion_trace(&parser->fusion, &parser->lexer, parser->points);
    if (parser->lexer.status)
        return;
    resolve_references(parser);
    fusion_end(&parser->fusion);
    for (uint32_t i = first_site; i < module->sites.count; i++)
        module->sites.items[i].unsplittable =
            fusion_spans(&parser->fusion, module->sites.items[i].point);
    current_function(parser)->first_site = first_site;
    current_function(parser)->site_count = module->sites.count - first_site;
}

void parse_body(struct parser *parser)
{
    struct lexer *lexer = &parser->lexer;
    uint32_t first_site = parser->module->sites.count;

    parser->points = 0;
    labels_clear(&parser->labels);
    fusion_begin(&parser->fusion, current_function(parser)->kernel != NONE);
    do {
        if (lexer_accept(lexer, "{"))
            labels_open_block(&parser->labels, lexer);
        else if (lexer_accept(lexer, "}"))
            labels_close_block(&parser->labels);
        else if (lexer->kind == TOKEN_END)
            lexer_expect(lexer, "}");
        else if (lexer_accept(lexer, ".extern"))
            skip_through(lexer, ";");
        else if (lexer->kind != TOKEN_DIRECTIVE ||
                 !(parse_annotation(lexer) || parse_variables(parser, false)))
            parse_statement(parser);
    } while (parser->labels.depth && !lexer->status);
    finish_body(parser, first_site);
}
