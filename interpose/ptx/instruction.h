/* One instruction's syntax, and what its opcode and modifiers say about it. */
#ifndef INTERPOSE_PTX_INSTRUCTION_H
#define INTERPOSE_PTX_INSTRUCTION_H

#include "interpose/ptx/tables.h"

enum opcode {
    OP_UNKNOWN, /* and so, for all we know, a writer */
    OP_HARMLESS,

    /* May write global memory. */
    OP_STORE,
    OP_ATOMIC,
    OP_REDUCTION, /* or anything else that changes aligned bytes at its first operand */
    OP_COPY,
    OP_WMMA,
    OP_TENSOR_MAP,
    OP_SURFACE,
    OP_MULTIMEM,

    /* Matter to hold points and to the call graph. */
    OP_BRANCH,
    OP_CALL,
    OP_BARRIER,
    OP_ACTIVE_MASK,
    OP_ACROSS_LANES,
    OP_PIPELINED,
    OP_SET_REGISTERS,

    /* Matter to fusion. */
    OP_LOAD,
    OP_MOVE,
    OP_MULTIPLY,
    OP_ADD,
};

enum modifier {
    MOD_FLOAT = 1 << 0,
    MOD_ROUNDED = 1 << 1,
    MOD_APPROXIMATE = 1 << 2,
    MOD_VOLATILE = 1 << 3,
    MOD_SYNC = 1 << 4,
    MOD_WAITS = 1 << 5, /* .red or .wait, which a barrier has in place of .sync */
    MOD_WARP = 1 << 6,
    MOD_BULK = 1 << 7,
    MOD_TENSOR = 1 << 8,
    MOD_READS = 1 << 9, /* or groups copies: it makes a family of writers harmless */
    MOD_COLUMNS = 1 << 10,
    MOD_16_BITS = 1 << 11,
    MOD_64_BITS = 1 << 12,

    /* State spaces. Only the first is kept, which in a copy is the destination's. */
    MOD_GLOBAL = 1 << 13,
    MOD_SHARED = 1 << 14,
    MOD_LOCAL = 1 << 15,
    MOD_PARAMETER = 1 << 16,
    MOD_SPACES = MOD_GLOBAL | MOD_SHARED | MOD_LOCAL | MOD_PARAMETER,
};

#define OPERANDS_KEPT 6
#define NAMES_KEPT 16

struct instruction {
    const char *start; /* of its statement */
    uint32_t line;
    struct excerpt guard; /* the predicate, if it has one */
    bool negated;
    enum opcode opcode;
    unsigned modifiers;
    struct excerpt spelling; /* the opcode, and the modifiers that touch it */
    struct excerpt shape;    /* as in .m16n16k16 */
    struct excerpt operands[OPERANDS_KEPT];
    unsigned operand_count;           /* of those that are kept */
    struct excerpt names[NAMES_KEPT]; /* in the operands */
    unsigned name_count;
    unsigned first_names; /* how many of them are in the first operand */
    bool has_number;
};

struct vocabulary {
    struct names words;
    LIST_OF(unsigned) meanings;
};

void vocabulary_fill(struct vocabulary *vocabulary, struct lexer *lexer);
void vocabulary_free(struct vocabulary *vocabulary);

/* An opcode's enum opcode, or a modifier's bits. 0: it has no meaning for us. */
unsigned meaning_of(const struct vocabulary *vocabulary, struct excerpt word);

/* Reads a statement through its semicolon. False: it was a label, whose name is the `spelling`. */
bool parse_instruction(struct lexer *lexer, const struct vocabulary *vocabulary,
                       struct instruction *instruction);

/* Whether the instruction may give a new value to the register of that name. */
bool may_assign(const struct instruction *instruction, struct excerpt name);

#endif
