/*
 * What the emitters of all instruction families share.
 *
 * An emitter writes one instruction as C statements. In those, `t` is the thread, `b` its block,
 * `d` the device, `stack` the thread's local memory and `base` the function's place in it.
 * An emitter must take every modifier that it honours: one left over refuses the instruction, so
 * nothing is ever ignored by accident. It reads its sources before it assigns its results.
 */
#ifndef SOFTGPU_PTX_EMIT_H
#define SOFTGPU_PTX_EMIT_H

#include "tools/softgpu/ptx/liveness.h"
#include "tools/softgpu/ptx/module.h"

#include <stdio.h>

struct label_state {
    bool placed;
    unsigned polls_before;
};

struct emitter {
    struct arena arena;
    const struct ptx_module *module;
    bool failed;

    /* The kernel */
    bool *needed;          /* by function id */
    uint64_t *shared_ends; /* by variable id; 0 until it is placed */
    uint64_t shared_bytes;
    bool calls, calls_indirectly;

    /* The function */
    const struct ptx_function *function;
    FILE *out;
    struct trace trace;
    const struct ptx_type **registers; /* by id; NULL unless it is used */
    struct label_state *labels;
    unsigned pauses, rare_pauses, polls;

    /* The instruction */
    const struct ptx_statement *statement;
    unsigned taken; /* a bit for each modifier */
};

struct instruction {
    const char *opcode;
    void (*emit)(struct emitter *e);
};

/* Each family's table, which an empty row ends. */
extern const struct instruction control_instructions[], convert_instructions[],
    memory_instructions[], sync_instructions[], update_instructions[];

/* Emits any instruction that is a formula of its operands. */
void emit_formula(struct emitter *e);

/* emit.c */
#define text(e, ...) arena_print(&(e)->arena, __VA_ARGS__)
void emit(struct emitter *e, const char *format, ...) PRINTF_LIKE(2, 3);
void refuse(struct emitter *e, const char *reason);
bool take(struct emitter *e, const char *modifier);
/* Takes the first of these, which NULL ends, that the instruction has, and returns it. */
const char *take_any(struct emitter *e, const char *const modifiers[]);
#define TAKE_ANY(e, ...) take_any(e, (const char *const[]){__VA_ARGS__, NULL})
const struct ptx_type *take_type(struct emitter *e);
const struct ptx_operand *operand(struct emitter *e, unsigned index);
/* Gives up the processor here, for a reason that is a C expression. */
void emit_pause(struct emitter *e, const char *reason);
/* The same where threads seldom come, so that registers are better saved here than kept. */
void emit_rare_pause(struct emitter *e, const char *reason);
/* Reserves the number of a place to resume at, for an emitter that pauses by itself. */
unsigned new_pause(struct emitter *e);
/* Marks an operation that a thread might spin on. */
void emit_poll(struct emitter *e);

/* operands.c */
#define U32 ptx_type_of(PTX_UNSIGNED, 32)
#define U64 ptx_type_of(PTX_UNSIGNED, 64)
#define PREDICATE ptx_type_of(PTX_PREDICATE, 1)
const char *value_of(struct emitter *e, const struct ptx_operand *from, const struct ptx_type *as);
const char *source(struct emitter *e, unsigned index, const struct ptx_type *as);
const char *bits_of(struct emitter *e, const struct ptx_operand *from, const struct ptx_type *as);
void assign(struct emitter *e, const struct ptx_operand *to, const struct ptx_type *as,
            const char *value);
/* Between a type's value and its bits, both as C expressions. */
const char *to_bits(struct emitter *e, const struct ptx_type *type, const char *value);
const char *from_bits(struct emitter *e, const struct ptx_type *type, const char *bits);
const struct ptx_variable *variable_of(struct emitter *e, const struct ptx_operand *named);
const char *register_c_type(const struct ptx_type *type);

/* emit_control.c: moves the function's arguments into their registers, or its results out. */
void emit_register_parameters(struct emitter *e, bool results);

/* emit_memory.c */
enum ptx_space take_space(struct emitter *e);
void take_hints(struct emitter *e);
unsigned take_vector(struct emitter *e);
const struct ptx_operand *first_element(const struct ptx_operand *data);
const char *address_of(struct emitter *e, const struct ptx_operand *address, enum ptx_space space);
const char *generic_address_of(struct emitter *e, const struct ptx_operand *address,
                               enum ptx_space space);

/* emit_copy.c */
void emit_copy(struct emitter *e);

/* emit_update.c: the formula of a new value, from the `old` one and the sources x and y. */
const char *take_update(struct emitter *e, const struct ptx_type *type);
/* Applies it atomically at a host's pointer, from the sources' bits. The old bits are in `seen`. */
void emit_update(struct emitter *e, const char *update, const struct ptx_type *type, const char *at,
                 const char *x, const char *y);

/* emit_formula.c: the modifiers of floating-point results. */
struct float_mode {
    const char *rounding; /* NULL for nearest */
    bool flush, saturate;
};

struct float_mode take_float_mode(struct emitter *e);
/* Declares the variable x<index>, an input of the result that assign_result will compute. */
void declare_input(struct emitter *e, struct float_mode mode, unsigned index,
                   const struct ptx_type *type);
void assign_result(struct emitter *e, struct float_mode mode, const struct ptx_type *type,
                   const char *value);
/* Computes a formula of the halves of some pairs, by their `names`, which NULL ends. */
const char *for_each_half(struct emitter *e, const struct ptx_type *half, const char *formula,
                          const char *const names[], const char *const pairs[]);

#endif
