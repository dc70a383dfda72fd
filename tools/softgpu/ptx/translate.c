/*
 * Each PTX function becomes a C function that can return in mid-course and be called again to go
 * on. Registers that are live across such a pause are kept in its frame, on the CUDA thread's own
 * stack. The others are C variables, which a rare pause saves there and restores.
 */
#include "tools/softgpu/ptx/translate.h"

#include "tools/softgpu/ptx/emit.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define LONG_KERNEL_STATEMENTS 2000
#define RECURSION_BYTES 4096
#define STACK_BYTES_MAX (512 << 10)
#define STATIC_SHARED_MAX (48 << 10)
#define SIGNATURE "struct thread *t, u32 base, u8 *restrict frame"

extern const char embedded_abi_h[], embedded_prelude_h[];

struct totals {
    unsigned statements;
    uint64_t stack_bytes, local_bytes;
    bool pauses;
};

static void emit_instruction(struct emitter *e)
{
    static const struct instruction *const families[] = {convert_instructions, memory_instructions,
                                                         control_instructions, sync_instructions,
                                                         update_instructions};

    for (size_t i = 0; i < COUNT_OF(families); i++) {
        for (const struct instruction *row = families[i]; row->opcode; row++) {
            if (strcmp(row->opcode, e->statement->opcode) == 0) {
                row->emit(e);
                return;
            }
        }
    }
    emit_formula(e);
}

static void emit_statement(struct emitter *e, const struct ptx_statement *statement)
{
    e->statement = statement;
    e->taken = 0;
    if (statement->label) {
        e->labels[statement->label->id] = (struct label_state){true, e->polls};
        trace_add(&e->trace, EVENT_LABEL, statement->label->id);
        emit(e, "label%u:;\n", statement->label->id);
        return;
    }
    if (statement->guard)
        emit(e, "if (%s) ", value_of(e, statement->guard, PREDICATE));
    emit(e, "{");
    emit_instruction(e);
    emit(e, "}\n");
    if (e->taken != (1u << statement->modifier_count) - 1)
        refuse(e, "softgpu lacks this form of the instruction");
}

/* Gives a register the place `k<id>` in a frame of `bytes`, and returns the frame's new size. */
static uint64_t place_register(const struct emitter *e, FILE *out, unsigned id, uint64_t bytes)
{
    const struct ptx_type *type = e->registers[id];
    unsigned size = type->bits > 32 ? type->bits / 8 : 4;

    bytes = round_up(bytes, size);
    fprintf(out, "#undef k%u\n#define k%u (*(%s *)(frame + %" PRIu64 "))\n", id, id,
            register_c_type(type), bytes);
    return bytes + size;
}

/* Returns the size of the frame, with the registers that are kept or saved in it. */
static uint64_t declare_registers(struct emitter *e, FILE *out, const struct liveness *live)
{
    bool *saved = arena_allocate(&e->arena, e->function->register_count);
    uint64_t bytes = e->function->frame_bytes;

    for (size_t i = 0; i < live->crossing_count; i++)
        saved[live->crossings[i].id] = true;
    for (unsigned id = 0; id < e->function->register_count; id++) {
        if (live->kept[id] || saved[id])
            bytes = place_register(e, out, id, bytes);
        if (live->kept[id])
            fprintf(out, "#define r%u k%u\n", id, id);
        else if (e->registers[id])
            fprintf(out, "%s r%u = 0;\n", register_c_type(e->registers[id]), id);
    }
    return round_up(bytes, PTX_FRAME_ALIGNMENT);
}

/* LIVE<pause>(DO) does something to each register that the pause must save. */
static void list_crossings(const struct emitter *e, FILE *out, const struct liveness *live)
{
    size_t next = 0;

    for (unsigned pause = 1; pause <= e->pauses; pause++) {
        fprintf(out, "#undef LIVE%u\n#define LIVE%u(DO)", pause, pause);
        for (; next < live->crossing_count && live->crossings[next].pause == pause; next++)
            fprintf(out, " DO(%u)", live->crossings[next].id);
        fputc('\n', out);
    }
}

static void write_function(struct emitter *e, FILE *out, const char *body, struct totals *totals)
{
    const struct ptx_function *function = e->function;
    struct liveness live = trace_finish(&e->trace, function->register_count, function->label_count);

    fprintf(out, "%s enum pause function%u(" SIGNATURE ")\n{\n",
            function->is_kernel ? "INLINE" : "OUTLINE", function->id);
    fputs("struct block *b = t->block; const struct device *d = b->device; u8 *stack = t->stack;\n",
          out);
    uint64_t frame_bytes = declare_registers(e, out, &live);
    list_crossings(e, out, &live);
    fprintf(out, "#define FRAME_END (base + %" PRIu64 ")\n", frame_bytes);
    if (!function->is_kernel)
        fputs("need_stack(b, FRAME_END);\n", out);
    if (e->pauses) {
        fputs("switch (RESUME) {\n", out);
        for (unsigned pause = 1; pause <= e->pauses; pause++)
            fprintf(out, "case %u: goto resume%u;\n", pause, pause);
        fputs("}\n", out);
    }
    fprintf(out, "%sfinish: return %s;\n}\n#undef FRAME_END\n", body,
            function->is_kernel ? "PAUSE_FINISHED" : "PAUSE_RETURN");
    for (unsigned id = 0; id < function->register_count; id++)
        if (live.kept[id])
            fprintf(out, "#undef r%u\n", id);
    liveness_free(&live);

    totals->pauses |= e->pauses > e->rare_pauses;
    totals->stack_bytes += frame_bytes;
    totals->local_bytes += function->frame_bytes - PTX_FRAME_HEADER;
}

static void translate_function(struct emitter *e, FILE *out, const struct ptx_function *function,
                               struct totals *totals)
{
    char *body;
    size_t length;

    e->function = function;
    e->out = must_have(open_memstream(&body, &length));
    e->registers = arena_allocate(&e->arena, function->register_count * sizeof(void *));
    e->labels = arena_allocate(&e->arena, function->label_count * sizeof(*e->labels));
    e->pauses = e->rare_pauses = e->polls = 0;
    emit_register_parameters(e, false);
    for (const struct ptx_statement *at = function->body; at && !e->failed; at = at->next) {
        emit_statement(e, at);
        totals->statements++;
    }
    emit_register_parameters(e, true);
    fclose(e->out);
    write_function(e, out, must_have(body), totals);
    free(body);
}

static bool may_be_called(const struct emitter *e, const struct ptx_function *function)
{
    return e->calls_indirectly && function->address_taken && function->defined &&
           !function->is_kernel;
}

/* Translates the needed functions, until those have no callees left to add. */
static void translate_functions(struct emitter *e, FILE *out, struct totals *totals)
{
    bool *done = arena_allocate(&e->arena, e->module->function_count);

    for (const struct ptx_function *at = e->module->functions; at && !e->failed;) {
        e->needed[at->id] |= may_be_called(e, at);
        if (e->needed[at->id] && !done[at->id]) {
            done[at->id] = true;
            translate_function(e, out, at, totals);
            at = e->module->functions;
        } else {
            at = at->next;
        }
    }
}

static void write_declarations(const struct emitter *e, FILE *out)
{
    const struct ptx_function *at;

    for (at = e->module->functions; at; at = at->next)
        if (e->needed[at->id] && !at->is_kernel)
            fprintf(out, "OUTLINE enum pause function%u(" SIGNATURE ");\n", at->id);
    fputs("OUTLINE enum pause call_address(u64 address, " SIGNATURE ")\n{\n", out);
    for (at = e->module->functions; at; at = at->next)
        if (may_be_called(e, at))
            fprintf(out, "if (address == %" PRIu64 ") return function%u(t, base, frame);\n",
                    ptx_function_address(at), at->id);
    fputs("t->block->fault(t->block, FAULT_JUMP, address);\n}\n", out);
}

static char *assemble(const struct emitter *e, const struct ptx_function *kernel,
                      const char *functions, const struct totals *totals)
{
    char *source;
    size_t length;
    FILE *out = must_have(open_memstream(&source, &length));

    if (totals->statements > LONG_KERNEL_STATEMENTS)
        fputs("#define LONG_KERNEL\n", out);
    fprintf(out, "%s%s#define STATIC_SHARED %" PRIu64 "\n", embedded_abi_h, embedded_prelude_h,
            e->shared_bytes);
    write_declarations(e, out);
    fprintf(out, "%s%s(function%u)\n", functions,
            totals->pauses ? "ENTRY_FOR_A_THREAD" : "ENTRY_FOR_THREADS_IN_TURN", kernel->id);
    fclose(out);
    return must_have(source);
}

int ptx_translate(const struct ptx_module *module, const struct ptx_function *kernel,
                  struct translation *translation)
{
    struct emitter e = {.module = module};
    struct totals totals = {0};
    char *functions;
    size_t length;
    FILE *out = must_have(open_memstream(&functions, &length));
    int status = CONCORDIA_OK;

    e.needed = arena_allocate(&e.arena, module->function_count);
    e.shared_ends = arena_allocate(&e.arena, module->shared_count * sizeof(*e.shared_ends));
    e.needed[kernel->id] = true;
    translate_functions(&e, out, &totals);
    fclose(out);

    e.shared_bytes = round_up(e.shared_bytes, 16);
    if (e.failed)
        status = CONCORDIA_INVALID;
    else if (e.shared_bytes > STATIC_SHARED_MAX || totals.stack_bytes > STACK_BYTES_MAX)
        status = fail(CONCORDIA_INVALID, "it declares too much shared or local memory");
    else
        *translation = (struct translation){
            .source = assemble(&e, kernel, must_have(functions), &totals),
            .pauses = totals.pauses,
            .shared_bytes = (uint32_t)e.shared_bytes,
            .stack_bytes = (uint32_t)totals.stack_bytes + (e.calls ? RECURSION_BYTES : 0),
            .local_bytes = (uint32_t)totals.local_bytes,
        };
    free(functions);
    arena_free(&e.arena);
    return status;
}
