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
            emit_pause(e, "PAUSE_REST");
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

/*
 * Copies between a call's parameters and the callee's frame, from `offset` in that frame, and
 * returns the offset after them. With no `format` it only measures.
 */
static uint64_t copy_parameters(struct emitter *e, const struct ptx_operand *list, uint64_t offset,
                                const char *format)
{
    for (const struct ptx_operand *item = list ? list->items : NULL; item; item = item->next) {
        const struct ptx_variable *variable = variable_of(e, item);
        if (!variable || variable->space != PTX_CALL_PARAMETER) {
            refuse(e, "softgpu passes only .param variables");
            break;
        }
        if (format)
            emit(e, format, offset, variable->offset, variable->bytes);
        offset += round_up(variable->bytes, PTX_FRAME_ALIGNMENT);
    }
    return offset;
}

#define CALLEE_PARAMETER "stack + FRAME_END + %1$" PRIu64
#define OWN_PARAMETER "stack + base + %2$" PRIu64
#define COPY(to, from) "__builtin_memcpy(" to ", " from ", %3$" PRIu64 ");"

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
    uint64_t first_argument = copy_parameters(e, results, PTX_FRAME_HEADER, NULL);
    emit(e, "need_stack(b, FRAME_END + %" PRIu64 "); *(u32 *)(stack + FRAME_END) = 0;",
         copy_parameters(e, arguments, first_argument, NULL));
    copy_parameters(e, arguments, first_argument, COPY(CALLEE_PARAMETER, OWN_PARAMETER));

    unsigned pause = new_pause(e);
    emit(e, "resume%u:; enum pause why = %st, FRAME_END, stack + FRAME_END);", pause,
         callee_of(e, target));
    emit(e, "if (why != PAUSE_RETURN) { RESUME = %u; return why; }", pause);
    copy_parameters(e, results, PTX_FRAME_HEADER, COPY(OWN_PARAMETER, CALLEE_PARAMETER));
    e->polls++;
}

static void emit_return(struct emitter *e)
{
    take(e, "uni");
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
