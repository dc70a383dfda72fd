/*
 * Lets one mark serve several stores. They follow each other with no label or branch between them,
 * under one predicate, at offsets from one register that are less than a card apart. So they lie on
 * the cards of the lowest and the highest.
 */
#include "interpose/ptx/parser.h"
#include "pkernel/cards.h"

static bool is_one_name(struct excerpt text)
{
    struct lexer lexer;

    lexer_start(&lexer, text);
    return lexer.kind == TOKEN_NAME && lexer.token.length == text.length;
}

static bool has_plain_address(const struct site *site, int64_t *offset)
{
    *offset = 0;
    /* An address's offset has 32 bits and a sign. */
    return site->kind == SITE_STORE && is_one_name(site->base) &&
           (!site->offset.length ||
            (excerpt_signed(site->offset, offset) && *offset >= INT32_MIN && *offset <= INT32_MAX));
}

bool join_neighbours(struct parser *parser, const struct site *site)
{
    int64_t offset;

    if (!has_plain_address(site, &offset))
        return false;
    for (unsigned i = 0; i < parser->neighbours_count; i++) {
        struct neighbours *open = &parser->neighbours[i];
        struct site *first = &parser->module->sites.items[open->site];
        if (!excerpts_equal(first->base, site->base) ||
            !excerpts_equal(first->guard, site->guard) || first->negated != site->negated ||
            offset - open->lowest >= CARD_BYTES || open->highest - offset >= CARD_BYTES)
            continue;
        if (offset < open->lowest) {
            open->lowest = offset;
            first->offset = site->offset;
        } else if (offset > open->highest) {
            open->highest = offset;
        }
        first->bytes = (uint16_t)(open->highest - open->lowest + 1);
        first->kind = first->bytes > 1 ? SITE_SHORT : SITE_STORE;
        return true;
    }
    return false;
}

void await_neighbours(struct parser *parser, uint32_t site)
{
    int64_t offset;

    if (site == NONE || !has_plain_address(&parser->module->sites.items[site], &offset))
        return;
    if (parser->neighbours_count == NEIGHBOURS_OPEN_MAX)
        parser->neighbours_count = 0;
    parser->neighbours[parser->neighbours_count++] = (struct neighbours){site, offset, offset};
}

void close_neighbours(struct parser *parser, const struct instruction *instruction)
{
    for (unsigned i = parser->neighbours_count; i-- > 0;) {
        const struct site *site = &parser->module->sites.items[parser->neighbours[i].site];
        if (may_assign(instruction, site->base) || may_assign(instruction, site->guard))
            parser->neighbours[i] = parser->neighbours[--parser->neighbours_count];
    }
}
