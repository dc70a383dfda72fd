#include "tools/softgpu/driver/outline.h"

#include "tools/softgpu/ptx/lexer.h"

/* Moves past one token, or past a pair of brackets and all that they hold. */
static void skip_item(struct lexer *lexer)
{
    int depth = 0;

    do {
        if (lexer->kind == TOKEN_MARK)
            depth += !!strchr("({[", *lexer->start) - !!strchr(")}]", *lexer->start);
        lexer_advance(lexer);
    } while (depth > 0 && lexer->kind != TOKEN_END);
}

static void note_directive(const struct lexer *lexer, struct symbol *common)
{
    if (lexer_at(lexer, ".extern"))
        common->linkage = LINKAGE_EXTERNAL;
    if (lexer_at(lexer, ".weak") || lexer_at(lexer, ".common"))
        common->linkage = LINKAGE_WEAK;
    if (lexer_at(lexer, ".visible"))
        common->linkage = LINKAGE_VISIBLE;
    common->is_function |= lexer_at(lexer, ".entry") || lexer_at(lexer, ".func");
    common->is_constant |= lexer_at(lexer, ".const");
    common->is_shared |= lexer_at(lexer, ".shared");
}

static void read_function(struct lexer *lexer, struct symbol *function)
{
    while (lexer->kind != TOKEN_END && !lexer_at(lexer, ";") && !lexer_at(lexer, "{")) {
        if (lexer_accept(lexer, ".maxnreg"))
            function->max_registers = (unsigned)strtoul(lexer->start, NULL, 0);
        else if (lexer_accept(lexer, ".pragma"))
            while (lexer_before(lexer, ";"))
                lexer_advance(lexer);
        else
            skip_item(lexer);
    }
    function->defined = lexer_at(lexer, "{");
    skip_item(lexer);
}

/* Returns the new end of the list. */
static struct symbol **read_statement(struct lexer *lexer, struct symbol **end)
{
    struct symbol common = {0};
    bool expects_name = true;

    while (lexer->kind != TOKEN_END && !lexer_accept(lexer, ";")) {
        if (lexer->kind == TOKEN_NAME && expects_name) {
            struct symbol *symbol = *end = arena_allocate(lexer->arena, sizeof *symbol);
            *symbol = common;
            symbol->name = lexer_peek(lexer);
            symbol->at = lexer->start;
            symbol->defined = common.linkage != LINKAGE_EXTERNAL;
            end = &symbol->next;
            expects_name = false;
            if (common.is_function) {
                read_function(lexer, symbol);
                break;
            }
        }
        expects_name |= lexer_at(lexer, ",");
        note_directive(lexer, &common);
        skip_item(lexer);
    }
    return end;
}

void outline_read(const char *text, struct outline *outline)
{
    struct lexer lexer;

    *outline = (struct outline){0};
    lexer_start(&lexer, &outline->arena, text);
    while (lexer_before(&lexer, ".address_size"))
        lexer_advance(&lexer);
    outline->body = lexer.end;
    lexer_advance(&lexer);

    for (struct symbol **end = &outline->symbols; lexer.kind != TOKEN_END;) {
        if (lexer_at(&lexer, ".file") || lexer_at(&lexer, ".loc")) {
            lexer_skip_line(&lexer);
        } else if (lexer_at(&lexer, ".section")) {
            while (lexer_before(&lexer, "}"))
                lexer_advance(&lexer);
        } else {
            end = read_statement(&lexer, end);
        }
    }
}

const struct symbol *outline_find(const struct outline *outline, const char *name)
{
    const struct symbol *symbol = outline->symbols;

    while (symbol && (!symbol->defined || strcmp(symbol->name, name) != 0))
        symbol = symbol->next;
    return symbol;
}
