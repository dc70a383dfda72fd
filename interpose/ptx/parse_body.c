/* Reads a function's body into sites, traits and calls. */
#include "interpose/ptx/parser.h"

static uint32_t add_site(struct parser *parser, struct site *site)
{
    struct ptx_module *module = parser->module;

    if (site->kind != SITE_STORE)
        parser->neighbours_count = 0;
    site->point = parser->points++;
    return LIST_ADD(&parser->lexer, module->sites, *site) ? module->sites.count - 1 : NONE;
}

static void refer_from_site(struct parser *parser, struct excerpt name, uint32_t site)
{
    labels_refer(&parser->labels, &parser->lexer,
                 (struct reference){.name = name, .site = site, .list = NONE});
}

static void parse_branch_targets(struct parser *parser, struct excerpt name)
{
    struct lexer *lexer = &parser->lexer;
    struct reference reference = {.site = NONE};

    reference.list = labels_define(&parser->labels, lexer, name,
                                   (struct label){LABEL_BRANCH_TARGETS, NONE, NULL});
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

static void parse_call_targets(struct parser *parser, struct excerpt name)
{
    struct lexer *lexer = &parser->lexer;
    uint32_t list = function_named(parser, SYMBOL_TARGETS + parser->symbols.list.count, name);

    labels_define(&parser->labels, lexer, name, (struct label){LABEL_CALL_TARGETS, list, NULL});
    do
        add_member(parser, list, lexer_take(lexer, TOKEN_NAME));
    while (lexer_accept(lexer, ","));
    lexer_expect(lexer, ";");
}

static void parse_label(struct parser *parser, struct excerpt name)
{
    struct lexer *lexer = &parser->lexer;

    if (lexer_accept(lexer, ".branchtargets")) {
        parse_branch_targets(parser, name);
    } else if (lexer_accept(lexer, ".calltargets")) {
        parse_call_targets(parser, name);
    } else if (lexer_accept(lexer, ".callprototype")) {
        labels_define(&parser->labels, lexer, name, (struct label){LABEL_PROTOTYPE, NONE, NULL});
        skip_through(lexer, ";");
    } else {
        labels_define(&parser->labels, lexer, name,
                      (struct label){LABEL_PLACE, parser->points++, name.start});
        parser->neighbours_count = 0;
    }
}

/* call [(results),] target [, (arguments)] [, what an indirect target may be] */
static void note_call(struct parser *parser, const struct instruction *call, struct site *site)
{
    struct excerpt names[2];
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
    const unsigned synchronous = TRAIT_WARP_SYNCHRONOUS | TRAIT_IN_STEP;
    unsigned modifiers = instruction->modifiers;

    switch (instruction->opcode) {
    case OP_ACTIVE_MASK:
        return synchronous;
    case OP_ACROSS_LANES:
        return modifiers & MOD_SYNC ? 0 : synchronous;
    case OP_LOAD:
        return modifiers & MOD_VOLATILE && modifiers & MOD_SHARED ? synchronous : 0;
    case OP_PIPELINED:
        return TRAIT_PIPELINED;
    case OP_SET_REGISTERS:
        return TRAIT_PIPELINED | TRAIT_SETS_REGISTERS;
    default:
        return 0;
    }
}

static void note_write(struct parser *parser, const struct instruction *instruction,
                       struct site *site)
{
    enum obstacle obstacle;

    if (!describe_write(instruction, site, &obstacle))
        return;
    if (obstacle != OBSTACLE_NONE)
        add_cause(current_function(parser),
                  (struct cause){obstacle, instruction->spelling, site->line});
    else if (!join_neighbours(parser, site))
        await_neighbours(parser, add_site(parser, site));
}

static void note_instruction(struct parser *parser, const struct instruction *instruction)
{
    unsigned modifiers = instruction->modifiers;
    struct site site = {.start = instruction->start,
                        .line = instruction->line,
                        .guard = instruction->guard,
                        .negated = instruction->negated,
                        .meeting = parser->meeting};

    fusion_note(&parser->fusion, &parser->lexer, instruction, parser->points);
    current_function(parser)->traits |= traits_of(instruction);
    if (modifiers & MOD_SYNC || instruction->opcode == OP_BARRIER || instruction->opcode == OP_CALL)
        parser->meeting = parser->points;

    if (instruction->opcode == OP_CALL) {
        note_call(parser, instruction, &site);
    } else if (instruction->opcode == OP_BRANCH && instruction->operand_count) {
        site.kind = SITE_BRANCH;
        refer_from_site(parser, instruction->operands[instruction->operand_count - 1],
                        add_site(parser, &site));
    } else if (instruction->opcode == OP_BARRIER) {
        site.kind = SITE_BARRIER;
        if (modifiers & (MOD_SYNC | MOD_WAITS) && !(modifiers & MOD_WARP))
            add_site(parser, &site);
    } else {
        note_write(parser, instruction, &site);
    }
    close_neighbours(parser, instruction);
}

static void parse_statement(struct parser *parser)
{
    struct instruction instruction;

    if (!parse_instruction(&parser->lexer, &parser->vocabulary, &instruction))
        parse_label(parser, instruction.spelling);
    else if (!parser->lexer.status)
        note_instruction(parser, &instruction);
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
                  (struct cause){OBSTACLE_POINTER, EXCERPT_OF("call"),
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
        const struct label *label = labels_resolve(labels, reference);
        site->head = earliest_point(label);
        if (site->head > site->point)
            continue;
        site->kind = SITE_BACK_EDGE;
        fusion_add_loop(&parser->fusion, site->head, site->point);
        if (label && label->kind == LABEL_PLACE && !has_meeting(site))
            note_loop(parser, label->start, reference->site);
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

/* A brace or a declaration, after which a name may mean another register. False: there is none. */
static bool parse_scoping(struct parser *parser)
{
    struct lexer *lexer = &parser->lexer;

    if (lexer_accept(lexer, "{"))
        labels_open_block(&parser->labels, lexer);
    else if (lexer_accept(lexer, "}"))
        labels_close_block(&parser->labels);
    else if (lexer_accept(lexer, ".extern"))
        skip_through(lexer, ";");
    else
        return lexer->kind == TOKEN_DIRECTIVE && parse_variables(parser, false);
    return true;
}

void parse_body(struct parser *parser)
{
    struct lexer *lexer = &parser->lexer;
    uint32_t first_site = parser->module->sites.count;

    parser->points = parser->meeting = 0;
    labels_clear(&parser->labels);
    fusion_begin(&parser->fusion, current_function(parser)->kernel != NONE);
    do {
        if (parse_scoping(parser))
            parser->neighbours_count = 0;
        else if (lexer->kind == TOKEN_END)
            lexer_expect(lexer, "}");
        else if (lexer->kind != TOKEN_DIRECTIVE || !parse_annotation(lexer))
            parse_statement(parser);
    } while (parser->labels.depth && !lexer->status);
    finish_body(parser, first_site);
}
