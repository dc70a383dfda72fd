/* A PTX module as parsed: declarations and instructions, with no meaning given to the latter. */
#ifndef SOFTGPU_PTX_MODULE_H
#define SOFTGPU_PTX_MODULE_H

#include "tools/softgpu/support.h"

#include <stdbool.h>
#include <stdint.h>

#define PTX_MODIFIERS_MAX 12
#define PTX_OPERANDS_MAX 6

/* A call's stack frame: where to resume, its results and arguments, then its other variables. */
#define PTX_FRAME_HEADER 16
#define PTX_FRAME_ALIGNMENT 16

enum ptx_class {
    PTX_BITS = 1,
    PTX_UNSIGNED = 2,
    PTX_SIGNED = 4,
    PTX_FLOAT = 8,
    PTX_PREDICATE = 16,
    PTX_PAIR = 32, /* of halves */
};

struct ptx_type {
    const char *name;
    enum ptx_class class;
    unsigned bits;
    const char *c_name; /* what the translation computes it in */
};

enum ptx_space {
    PTX_GENERIC,
    PTX_REGISTER,
    PTX_GLOBAL, /* also .const */
    PTX_SHARED,
    PTX_LOCAL,
    PTX_KERNEL_PARAMETER,
    PTX_CALL_PARAMETER,
};

/* A register, a range of registers such as %r<9>, or a variable in memory. */
struct ptx_variable {
    struct ptx_variable *next; /* in its scope */
    const char *name;
    const struct ptx_type *type;
    enum ptx_space space;
    bool external;
    unsigned range; /* how many registers, or 0 if the name has no number */
    unsigned id;    /* registers count from 0 in their function, shared variables in their module */
    uint64_t bytes, alignment;
    uint64_t offset; /* among the module's globals, in the kernel's parameters, or in the frame */
    bool is_result;  /* of its function */
};

/* One element of a global's initial value: a number, plus the address of `symbol` if any. */
struct ptx_datum {
    struct ptx_datum *next;
    uint64_t offset, value;
    unsigned bytes;
    const struct ptx_variable *symbol;
};

enum ptx_operand_kind {
    PTX_NAME,
    PTX_INTEGER,
    PTX_SINGLE,
    PTX_DOUBLE,
    PTX_ADDRESS, /* [name + value], where either may be absent */
    PTX_LIST,    /* {a, b}, (a, b) or a|b */
};

struct ptx_operand {
    struct ptx_operand *next; /* in its list */
    enum ptx_operand_kind kind;
    const char *name;
    uint64_t value;
    bool negated;
    struct ptx_operand *items;
    unsigned count;
};

struct ptx_label {
    struct ptx_label *next; /* in its scope */
    const char *name;
    unsigned id;
    const struct ptx_operand *targets; /* if it names a .branchtargets list */
};

struct ptx_scope {
    struct ptx_scope *outer;
    struct ptx_variable *variables;
    struct ptx_label *labels;
};

/* An instruction, or a label if `label` is set. */
struct ptx_statement {
    struct ptx_statement *next;
    const struct ptx_scope *scope;
    const struct ptx_label *label;
    unsigned line;
    const struct ptx_operand *guard;
    const char *opcode;
    const char *modifiers[PTX_MODIFIERS_MAX];
    const struct ptx_operand *operands[PTX_OPERANDS_MAX];
    unsigned modifier_count, operand_count;
};

struct ptx_function {
    struct ptx_function *next;
    const char *name;
    unsigned id;
    bool is_kernel, defined, address_taken;
    const struct ptx_variable *parameters; /* last first */
    unsigned parameter_count;
    uint64_t parameter_bytes, frame_bytes;
    unsigned max_threads; /* from .maxntid or .reqntid, else 0 */
    unsigned register_count, label_count;
    struct ptx_statement *body;
};

struct ptx_module {
    struct arena arena;
    unsigned target; /* 90 for sm_90 */
    struct ptx_scope scope;
    struct ptx_function *functions;
    unsigned function_count, shared_count;
    uint64_t global_bytes;
    struct ptx_datum *data;
};

int ptx_parse(const char *text, struct ptx_module **module);
void ptx_module_free(struct ptx_module *module);

/* Each returns NULL if there is no such thing. */
const struct ptx_type *ptx_type_named(const char *name);
const struct ptx_type *ptx_type_of(enum ptx_class class, unsigned bits);
const struct ptx_type *ptx_half_of(const struct ptx_type *pair);
struct ptx_function *ptx_find_function(const struct ptx_module *module, const char *name);
const struct ptx_label *ptx_find_label(const struct ptx_scope *scope, const char *name);

/* For a register, `id` receives its number in the function. */
const struct ptx_variable *ptx_find_variable(const struct ptx_scope *scope, const char *name,
                                             unsigned *id);

/* As on a GPU, a function's address is a small number that means nothing in another module. */
uint64_t ptx_function_address(const struct ptx_function *function);

/* The bits of a literal when it is used as a `type`. */
uint64_t ptx_literal_bits(const struct ptx_operand *literal, const struct ptx_type *type);

#endif
