/* The instruction being emitted: its modifiers, its operands and the text written for it. */
#include "tools/softgpu/ptx/emit.h"

#include <string.h>

void emit(struct emitter *e, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vfprintf(e->out, format, arguments);
    va_end(arguments);
}

void refuse(struct emitter *e, const char *reason)
{
    const struct ptx_statement *statement = e->statement;
    const char *name = statement->opcode;

    if (e->failed)
        return;
    for (unsigned i = 0; i < statement->modifier_count; i++)
        name = text(e, "%s.%s", name, statement->modifiers[i]);
    error_set("line %u: %s: %s", statement->line, name, reason);
    e->failed = true;
}

bool take(struct emitter *e, const char *modifier)
{
    for (unsigned i = 0; i < e->statement->modifier_count; i++) {
        if (!(e->taken >> i & 1) && strcmp(e->statement->modifiers[i], modifier) == 0) {
            e->taken |= 1u << i;
            return true;
        }
    }
    return false;
}

const char *take_any(struct emitter *e, const char *const modifiers[])
{
    while (*modifiers && !take(e, *modifiers))
        modifiers++;
    return *modifiers;
}

const struct ptx_type *take_type(struct emitter *e)
{
    for (unsigned i = 0; i < e->statement->modifier_count; i++) {
        const struct ptx_type *type = ptx_type_named(e->statement->modifiers[i]);
        if (type && take(e, type->name))
            return type;
    }
    refuse(e, "softgpu lacks this instruction");
    return U32;
}

const struct ptx_operand *operand(struct emitter *e, unsigned index)
{
    static const struct ptx_operand zero = {.kind = PTX_INTEGER};

    if (index < e->statement->operand_count)
        return e->statement->operands[index];
    refuse(e, "too few operands");
    return &zero;
}

unsigned new_pause(struct emitter *e)
{
    trace_add(&e->trace, EVENT_PAUSE, 0);
    return ++e->pauses;
}

void emit_pause(struct emitter *e, const char *reason)
{
    unsigned pause = new_pause(e);

    emit(e, "RESUME = %u; return %s; resume%u:;", pause, reason, pause);
}

void emit_rare_pause(struct emitter *e, const char *reason)
{
    unsigned pause = ++e->pauses;

    e->rare_pauses++;
    trace_add(&e->trace, EVENT_RARE_PAUSE, pause);
    emit(e, "LIVE%u(SAVE) RESUME = %u; return %s; resume%u: LIVE%u(RESTORE);", pause, pause, reason,
         pause, pause);
}

void emit_poll(struct emitter *e)
{
    e->polls++;
    emit(e, "t->polls++;");
}
