/* Which instructions can write global memory, and where. */
#include "interpose/ptx/parser.h"
#include "pkernel/cards.h"

#define TENSOR_MAP_BYTES 128

/* It is [name], [name+constant], [constant] or array[index]. mov takes any of these bases. */
static bool take_address(const struct instruction *instruction, unsigned index, struct site *site)
{
    if (index >= instruction->operand_count)
        return false;
    struct excerpt text = instruction->operands[index];
    if (text.length < 3 || text.start[text.length - 1] != ']')
        return false;
    site->base = text;
    if (text.start[0] != '[')
        return true;

    struct lexer lexer;
    site->base = (struct excerpt){text.start + 1, text.length - 2};
    lexer_start(&lexer, site->base);
    if (lexer.kind == TOKEN_NAME) {
        struct excerpt name = lexer_take(&lexer, TOKEN_NAME);
        if (lexer_accept(&lexer, "+")) {
            site->base = name;
            site->offset = excerpt_between(lexer.token.start, lexer.end);
        }
    }
    return true;
}

static bool take_length(const struct instruction *instruction, struct site *site)
{
    uint32_t bytes;

    if (instruction->operand_count < 3)
        return false;
    site->kind = SITE_BULK;
    site->extent = instruction->operands[2];
    if (excerpt_integer(site->extent, &bytes) && bytes > 0 && bytes <= CARD_BYTES) {
        site->kind = SITE_SHORT;
        site->bytes = (uint16_t)bytes;
    }
    return true;
}

static bool take_matrix(const struct instruction *instruction, struct site *site)
{
    static const struct {
        const char *begins;
        uint8_t m, n;
    } shapes[] = {{".m16n16k", 16, 16}, {".m8n32k", 8, 32}, {".m32n8k", 32, 8}, {".m8n8k", 8, 8}};
    unsigned modifiers = instruction->modifiers;

    site->kind = SITE_MATRIX;
    site->element_bytes = modifiers & MOD_16_BITS ? 2 : modifiers & MOD_64_BITS ? 8 : 4;
    if (instruction->operand_count > 2)
        site->extent = instruction->operands[2];
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        if (excerpt_begins(instruction->shape, shapes[i].begins)) {
            site->rows = modifiers & MOD_COLUMNS ? shapes[i].n : shapes[i].m;
            site->bytes = (uint16_t)(shapes[i].m * shapes[i].n / site->rows * site->element_bytes);
            return true;
        }
    }
    return false;
}

/* False: it is not a form that we know. */
static bool take_operands(const struct instruction *instruction, struct site *site)
{
    site->kind = SITE_STORE;
    if (!take_address(instruction, instruction->opcode == OP_ATOMIC, site))
        return false;
    switch (instruction->opcode) {
    case OP_COPY:
        return instruction->modifiers & MOD_BULK && take_length(instruction, site);
    case OP_WMMA:
        return take_matrix(instruction, site);
    case OP_TENSOR_MAP:
        site->kind = SITE_SHORT;
        site->bytes = TENSOR_MAP_BYTES;
        return true;
    default:
        return !(instruction->modifiers & MOD_BULK);
    }
}

static bool may_write(const struct instruction *instruction)
{
    unsigned modifiers = instruction->modifiers;

    if (modifiers & MOD_SPACES & ~MOD_GLOBAL)
        return false;
    switch (instruction->opcode) {
    case OP_STORE: /* st.bulk is for shared memory, even by a generic address */
        return !(modifiers & MOD_BULK) || modifiers & MOD_GLOBAL;
    case OP_COPY:
    case OP_WMMA:
    case OP_MULTIMEM:
        return !(modifiers & MOD_READS);
    case OP_ATOMIC:
    case OP_REDUCTION:
    case OP_TENSOR_MAP:
    case OP_SURFACE:
        return true;
    default:
        return false;
    }
}

bool describe_write(const struct instruction *instruction, struct site *site,
                    enum obstacle *obstacle)
{
    if (instruction->opcode == OP_UNKNOWN)
        *obstacle = OBSTACLE_UNKNOWN;
    else if (!may_write(instruction))
        return false;
    else if (instruction->opcode == OP_SURFACE)
        *obstacle = OBSTACLE_SURFACE;
    else if (instruction->opcode == OP_MULTIMEM)
        *obstacle = OBSTACLE_MULTIMEM;
    else if (instruction->modifiers & MOD_TENSOR)
        *obstacle = OBSTACLE_TENSOR_MAP;
    else
        *obstacle = take_operands(instruction, site) ? OBSTACLE_NONE : OBSTACLE_UNKNOWN;
    return true;
}
