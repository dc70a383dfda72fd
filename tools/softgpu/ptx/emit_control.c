/* Branches, calls and the ways a thread can end. */
#include "tools/softgpu/ptx/emit.h"

#include <inttypes.h>
#include <string.h>

static void end_flow(struct emitter *e)
{
    if (!e->statement->guard)
        trace_add(&e->trace, EVENT_GAP, 0);
}

static const struct ptx_label *label_of(struct emitter *e, const struct ptx_operand *named)
{
    const struct ptx_label *label =
        named->name ? ptx_find_label(e->statement->scope, named->name) : NULL;

    if (!label)
        refuse(e, "its label is not defined");
    return label;
}

/*
 * Every loop has a backward jump that spans any given one of its instructions. So these jumps are
 * where a stopped device is noticed, and where a loop that polls lets other threads run.
 */
static void jump(struct emitter *e, const struct ptx_operand *target)
{
    const struct ptx_label *label = label_of(e, target);

    if (!label)
        return;
    if (e->labels[label->id].placed) {
        emit(e, "check_running(b, d);");
        if (e->polls > e->labels[label->id].polls_before) {
            emit(e, "if (UNLIKELY(t->polls > PATIENCE)) { t->value = 0;");
            emit_rare_pause(e, "PAUSE_REST");
            emit(e, "}");
        }
    }
    emit(e, "goto label%u;", label->id);
    trace_add(&e->trace, EVENT_JUMP, label->id);
}

static void emit_branch(struct emitter *e)
{
    take(e, "uni");
    jump(e, operand(e, 0));
    end_flow(e);
}

static void emit_indexed_branch(struct emitter *e)
{
    const struct ptx_label *table = label_of(e, operand(e, 1));
    unsigned index = 0;

    take(e, "uni");
    if (!take(e, "idx") || !table || !table->targets) {
        refuse(e, "it names no list of targets");
        return;
    }
    emit(e, "switch (%s) {", source(e, 0, U32));
    for (const struct ptx_operand *target = table->targets->items; target; target = target->next) {
        emit(e, "case %u:", index++);
        jump(e, target);
    }
    emit(e, "} b->fault(b, FAULT_JUMP, 0);");
    end_flow(e);
}

enum transfer {
    MEASURE,
    TO_CALLEE,
    FROM_CALLEE,
};

static void copy_parameter(struct emitter *e, const struct ptx_operand *item, uint64_t offset,
                           enum transfer transfer)
{
    const struct ptx_variable *variable =
        item->name ? ptx_find_variable(e->statement->scope, item->name, NULL) : NULL;
    const char *theirs = text(e, "(stack + FRAME_END + %" PRIu64 ")", offset);

    if (variable && variable->space == PTX_CALL_PARAMETER) {
        const char *ours = text(e, "stack + base + %" PRIu64, variable->offset);
        emit(e, "__builtin_memcpy(%s, %s, %" PRIu64 ");", transfer == TO_CALLEE ? theirs : ours,
             transfer == TO_CALLEE ? ours : theirs, variable->bytes);
    } else if (transfer == TO_CALLEE) {
        emit(e, "*(u128 *)%s = %s;", theirs, bits_of(e, item, U64));
    } else {
        const struct ptx_type *type = variable ? variable->type : U64;
        assign(e, item, type,
               from_bits(e, type, text(e, "*(u%u *)%s", type->bits < 8 ? 8 : type->bits, theirs)));
    }
}

/* The parameters begin at `offset` in the callee's frame. Returns the offset after them. */
static uint64_t copy_parameters(struct emitter *e, const struct ptx_operand *list, uint64_t offset,
                                enum transfer transfer)
{
    for (const struct ptx_operand *item = list ? list->items : NULL; item; item = item->next) {
        const struct ptx_variable *variable = variable_of(e, item);
        bool in_frame = variable && variable->space == PTX_CALL_PARAMETER;

        if (transfer != MEASURE)
            copy_parameter(e, item, offset, transfer);
        offset += round_up(in_frame ? variable->bytes : 1, PTX_FRAME_ALIGNMENT);
    }
    return offset;
}

void emit_register_parameters(struct emitter *e, bool results)
{
    const struct ptx_variable *at = e->function->parameters;

    for (unsigned left = e->function->parameter_count; left--; at = at->next) {
        if (at->space != PTX_REGISTER || at->is_result != results)
            continue;
        e->registers[at->id] = at->type;
        trace_add(&e->trace, results ? EVENT_READ : EVENT_WRITE, at->id);
        emit(e,
             results ? "*(%2$s *)(frame + %3$" PRIu64 ") = r%1$u;"
                     : "r%1$u = *(%2$s *)(frame + %3$" PRIu64 ");",
             at->id, register_c_type(at->type), at->offset);
    }
}

/* The start of a call to the target, up to the arguments that all functions take. */
static const char *callee_of(struct emitter *e, const struct ptx_operand *target)
{
    const struct ptx_function *callee =
        target->name ? ptx_find_function(e->module, target->name) : NULL;

    e->calls = true;
    if (!callee) {
        e->calls_indirectly = true;
        return text(e, "call_address(%s, ", value_of(e, target, U64));
    }
    if (!callee->defined || callee->is_kernel)
        refuse(e, text(e, "softgpu lacks the function %s", callee->name));
    e->needed[callee->id] = true;
    return text(e, "function%u(", callee->id);
}

/* A paused callee is resumed by calling it again, so every call is a place to resume at. */
static void emit_call(struct emitter *e)
{
    unsigned at = operand(e, 0)->kind == PTX_LIST;
    const struct ptx_operand *results = at ? operand(e, 0) : NULL, *target = operand(e, at);
    const struct ptx_operand *arguments =
        at + 1 < e->statement->operand_count ? operand(e, at + 1) : NULL;

    take(e, "uni");
    if (target->name && strcmp(target->name, "__assertfail") == 0) {
        emit(e, "b->fault(b, FAULT_ASSERT, 0);");
        return;
    }
    uint64_t first_argument = copy_parameters(e, results, PTX_FRAME_HEADER, MEASURE);
    emit(e, "need_stack(b, FRAME_END + %" PRIu64 "); *(u32 *)(stack + FRAME_END) = 0;",
         copy_parameters(e, arguments, first_argument, MEASURE));
    copy_parameters(e, arguments, first_argument, TO_CALLEE);

    unsigned pause = new_pause(e);
    emit(e, "resume%u:; enum pause why = %st, FRAME_END, stack + FRAME_END);", pause,
         callee_of(e, target));
    emit(e, "if (why != PAUSE_RETURN) { RESUME = %u; return why; }", pause);
    copy_parameters(e, results, PTX_FRAME_HEADER, FROM_CALLEE);
    e->polls++;
}

static void emit_return(struct emitter *e)
{
    take(e, "uni");
    emit_register_parameters(e, true);
    emit(e, "goto finish;");
    end_flow(e);
}

static void emit_exit(struct emitter *e)
{
    emit(e, "return PAUSE_FINISHED;");
    end_flow(e);
}

static void emit_trap(struct emitter *e)
{
    emit(e, "b->fault(b, FAULT_TRAP, 0);");
    end_flow(e);
}

const struct instruction control_instructions[] = {
    {"bra", emit_branch},
    {"brx", emit_indexed_branch},
    {"call", emit_call},
    {"ret", emit_return},
    {"exit", emit_exit},
    {"trap", emit_trap},
    {0},
};
