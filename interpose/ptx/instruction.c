#include "interpose/ptx/instruction.h"

#include "interpose/ptx/ptx.h"

static void parse_modifiers(struct lexer *lexer, const struct vocabulary *vocabulary,
                            struct instruction *instruction)
{
    for (; lexer->kind == TOKEN_DIRECTIVE; lexer_advance(lexer)) {
        struct excerpt word = lexer->token;
        unsigned bits = meaning_of(vocabulary, word);
        instruction->modifiers |= instruction->modifiers & MOD_SPACES ? bits & ~MOD_SPACES : bits;
        if (word.length > 2 && word.start[1] == 'm' && word.start[2] <= '9')
            instruction->shape = word;
        if (word.start == instruction->spelling.start + instruction->spelling.length)
            instruction->spelling.length += word.length;
    }
}

/* The closers that an operand still owes. */
struct brackets {
    char closers[PTX_DEPTH_MAX];
    unsigned depth;
};

/* False: the mark is not part of the operand. */
static bool take_mark(struct lexer *lexer, struct brackets *open)
{
    char mark = *lexer->token.start;

    switch (mark) {
    case '(':
    case '[':
    case '{':
        if (open->depth == PTX_DEPTH_MAX) {
            lexer_exceeded(lexer, PTX_DEPTH_MAX, "nested brackets");
            return false;
        }
        open->closers[open->depth++] = (char)(mark == '(' ? ')' : mark + 2);
        return true;
    case ')':
    case ']':
    case '}':
        if (!open->depth || open->closers[open->depth - 1] != mark)
            return false;
        open->depth--;
        return true;
    case ',':
        return open->depth > 0;
    default:
        return mark != ';' && mark != '@';
    }
}

/* Any run of tokens whose brackets match, and in which no value follows another. */
static struct excerpt parse_expression(struct lexer *lexer, struct instruction *instruction)
{
    const char *start = lexer->token.start;
    struct brackets open;
    bool after_value = false;

    for (open.depth = 0; lexer->kind != TOKEN_END; lexer_advance(lexer)) {
        if (lexer->kind == TOKEN_MARK) {
            if (!take_mark(lexer, &open))
                break;
            after_value = *lexer->token.start == ']' || *lexer->token.start == '}';
        } else if (lexer->kind != TOKEN_DIRECTIVE) {
            if (after_value || lexer->kind == TOKEN_STRING)
                break;
            after_value = true;
            if (lexer->kind == TOKEN_NUMBER)
                instruction->has_number = true;
            else if (instruction->name_count < NAMES_KEPT)
                instruction->names[instruction->name_count++] = lexer->token;
        }
    }
    if (open.depth)
        lexer_expect(lexer, (char[]){open.closers[open.depth - 1], '\0'});
    if (lexer->token.start == start)
        lexer_expected(lexer, "an operand");
    return lexer->status ? lexer->token : excerpt_between(start, lexer->previous_end);
}

bool parse_instruction(struct lexer *lexer, const struct vocabulary *vocabulary,
                       struct instruction *instruction)
{
    instruction->start = lexer->token.start;
    instruction->line = lexer->line;
    instruction->guard.length = 0;
    instruction->negated = false;
    if (lexer_accept(lexer, "@")) {
        instruction->negated = lexer_accept(lexer, "!");
        instruction->guard = lexer_take(lexer, TOKEN_NAME);
    }
    if (lexer->kind != TOKEN_NAME)
        lexer_expected(lexer, "an instruction");
    instruction->spelling = lexer_take(lexer, TOKEN_NAME);
    if (!instruction->guard.length && lexer_accept(lexer, ":"))
        return false;

    instruction->opcode = meaning_of(vocabulary, instruction->spelling);
    instruction->shape.length = 0;
    instruction->modifiers = instruction->operand_count = 0;
    instruction->name_count = instruction->first_names = 0;
    instruction->has_number = false;

    parse_modifiers(lexer, vocabulary, instruction);
    for (bool more = !lexer_at(lexer, ";"); more; more = lexer_accept(lexer, ",")) {
        struct excerpt text = parse_expression(lexer, instruction);
        if (instruction->operand_count == 0)
            instruction->first_names = instruction->name_count;
        if (instruction->operand_count < OPERANDS_KEPT)
            instruction->operands[instruction->operand_count++] = text;
    }
    lexer_expect(lexer, ";");
    return true;
}

/* Results come first, where others have an address. */
bool may_assign(const struct instruction *instruction, struct excerpt name)
{
    if (instruction->operand_count == 0 || instruction->operands[0].start[0] == '[')
        return false;
    for (unsigned i = 0; i < instruction->first_names; i++)
        if (excerpts_equal(instruction->names[i], name))
            return true;
    return instruction->first_names == NAMES_KEPT;
}
