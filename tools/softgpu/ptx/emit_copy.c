/* Asynchronous copies between shared and global memory. */
#include "tools/softgpu/ptx/emit.h"

/* From global to shared memory. What the source is too short for is zeroed. */
static void emit_small_copy(struct emitter *e)
{
    uint64_t bytes = operand(e, 2)->value;
    bool is_short = e->statement->operand_count > 3u + take(e, "L2::cache_hint");
    const struct ptx_variable *size =
        is_short && operand(e, 3)->name
            ? ptx_find_variable(e->statement->scope, operand(e, 3)->name, NULL)
            : NULL;

    take(e, "cg");
    take_hints(e);
    if (!take(e, "global") || take_space(e) != PTX_SHARED ||
        (bytes != 4 && bytes != 8 && bytes != 16) || (size && size->type == PREDICATE)) {
        refuse(e, "softgpu lacks this form of the instruction");
        return;
    }
    emit(e, "u8 *p = shared_at(b, %s, %d); u64 from = %s; need_alignment(b, from, %u);",
         address_of(e, operand(e, 0), PTX_SHARED), __builtin_ctzll(bytes),
         address_of(e, operand(e, 1), PTX_GLOBAL), (unsigned)bytes);
    emit(e, "for (u32 i = 0; i < %u; i++) p[i] = i < %s ? *global_at(b, d, from + i, 0) : 0;",
         (unsigned)bytes, source(e, is_short ? 3 : 2, U32));
}

/* From shared to global memory. */
static void emit_bulk_copy(struct emitter *e)
{
    bool reduces = take(e, "reduce");
    const struct ptx_type *type = reduces ? take_type(e) : ptx_type_named("b128");
    unsigned bytes = type->bits / 8;

    take_hints(e);
    if (!take(e, "global") || take_space(e) != PTX_SHARED || !take(e, "bulk_group") || !bytes) {
        refuse(e, "softgpu lacks this form of the instruction");
        return;
    }
    emit(e, "u64 to = %s; u32 from = %s, bytes = %s;", address_of(e, operand(e, 0), PTX_GLOBAL),
         address_of(e, operand(e, 1), PTX_SHARED), source(e, 2, U32));
    emit(e,
         "need_alignment(b, to, 16); need_alignment(b, from, 16); need_alignment(b, bytes, 16);");
    emit(e, "for (u32 i = 0; i < bytes; i += %u) { u%u bits = *(u%u *)shared_at(b, from + i, %d);",
         bytes, type->bits, type->bits, __builtin_ctz(bytes));
    if (reduces) {
        emit(e, "u8 *p = atomic_at(b, stack, to + i, %d);", __builtin_ctz(bytes));
        emit_update(e, take_update(e, type), type, "p", "bits", "0");
    } else {
        emit(e, "*(u128 *)global_at(b, d, to + i, 4) = bits;");
    }
    emit(e, "}");
}

/* A copy is complete at once, so its groups have nothing to wait for. */
void emit_copy(struct emitter *e)
{
    bool is_bulk = take(e, "bulk");

    if (!take(e, "async"))
        refuse(e, "softgpu lacks this instruction");
    else if (TAKE_ANY(e, "commit_group", "wait_group", "wait_all"))
        take(e, "read");
    else if (is_bulk)
        emit_bulk_copy(e);
    else
        emit_small_copy(e);
}
