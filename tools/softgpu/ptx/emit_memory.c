/* Loads, stores, fences and conversions of addresses. */
#include "tools/softgpu/ptx/emit.h"

/* As the prelude's WINDOW_OF_ macros spell them. */
static const char *const windows[] = {
    [PTX_GENERIC] = "global", [PTX_GLOBAL] = "global",          [PTX_SHARED] = "shared",
    [PTX_LOCAL] = "local",    [PTX_KERNEL_PARAMETER] = "param", [PTX_CALL_PARAMETER] = "local",
};

enum ptx_space take_space(struct emitter *e)
{
    if (TAKE_ANY(e, "global", "const"))
        return PTX_GLOBAL;
    if (TAKE_ANY(e, "shared", "shared::cta"))
        return PTX_SHARED;
    if (take(e, "local"))
        return PTX_LOCAL;
    if (TAKE_ANY(e, "param", "param::entry", "param::func"))
        return e->function->is_kernel ? PTX_KERNEL_PARAMETER : PTX_CALL_PARAMETER;
    return PTX_GENERIC;
}

/* One processor's caches are coherent with another's, so scopes and cache hints change nothing. */
void take_hints(struct emitter *e)
{
    TAKE_ANY(e, "cta", "cluster", "gpu", "sys");
    while (TAKE_ANY(e, "weak", "nc", "ca", "cs", "lu", "wb", "wt", "L1::evict_first",
                    "L1::evict_last", "L1::no_allocate", "L2::64B", "L2::128B", "L2::256B",
                    "L2::cache_hint", "L2::evict_last", "L2::evict_normal", "L1::evict_normal",
                    "L1::evict_unchanged", "mmio"))
        continue;
}

/* The C memory order of an access that other threads may race with, or NULL for a weak one. */
static const char *take_order(struct emitter *e)
{
    take_hints(e);
    if (take(e, "acquire"))
        return "__ATOMIC_ACQUIRE";
    if (take(e, "release"))
        return "__ATOMIC_RELEASE";
    return TAKE_ANY(e, "relaxed", "volatile", "cv", "cg") ? "__ATOMIC_RELAXED" : NULL;
}

const char *address_of(struct emitter *e, const struct ptx_operand *address, enum ptx_space space)
{
    const char *value = value_of(e, address, U64);

    if (address->kind != PTX_ADDRESS)
        refuse(e, "an operand is not an address");
    /* Shared addresses are computed in 32 bits, and may wrap before the offset is added. */
    return space == PTX_SHARED ? text(e, "(u32)%s", value) : value;
}

const char *generic_address_of(struct emitter *e, const struct ptx_operand *address,
                               enum ptx_space space)
{
    const struct ptx_variable *variable = variable_of(e, address);

    return text(e, "WINDOW_OF_%s + %s", windows[variable ? variable->space : space],
                address_of(e, address, space));
}

/* Declares `p`, the host's pointer to the bytes at an address operand. */
static void locate(struct emitter *e, const struct ptx_operand *address, unsigned bytes)
{
    const struct ptx_variable *variable = variable_of(e, address);
    enum ptx_space space = take_space(e);
    int order = __builtin_ctz(bytes);

    space = variable ? variable->space : space;
    const char *at = address_of(e, address, space);
    bool is_inside =
        variable && variable->bytes >= bytes && address->value <= variable->bytes - bytes;

    if (bytes > 16)
        refuse(e, "softgpu lacks accesses wider than 16 bytes");
    if (is_inside && space == PTX_KERNEL_PARAMETER)
        emit(e, "u8 *p = (u8 *)b->parameters + %s;", at);
    else if (is_inside && space == PTX_CALL_PARAMETER)
        emit(e, "u8 *p = stack + %s;", at);
    else if (is_inside && space == PTX_GLOBAL && variable->offset + variable->bytes < UINT32_MAX)
        emit(e, "u8 *p = variable_at(b, %s - b->globals, %d);", at, order);
    else if (space == PTX_GLOBAL)
        emit(e, "u8 *p = global_at(b, d, %s, %d);", at, order);
    else if (space == PTX_SHARED || space == PTX_KERNEL_PARAMETER)
        emit(e, "u8 *p = %s_at(b, %s, %d);", windows[space], at, order);
    else
        emit(e, "u8 *p = %s_at(b, stack, %s, %d);", space == PTX_GENERIC ? "generic" : "local", at,
             order);
}

unsigned take_vector(struct emitter *e)
{
    const char *vector = TAKE_ANY(e, "v2", "v4", "v8");

    return vector ? (unsigned)(vector[1] - '0') : 1;
}

const struct ptx_operand *first_element(const struct ptx_operand *data)
{
    return data->kind == PTX_LIST ? data->items : data;
}

/* A load or a store. Elements move as integers, so that no bit of a NaN changes. */
struct access {
    const struct ptx_type *type, *element;
    const char *order;
    const struct ptx_operand *first;
    unsigned count;
};

static struct access begin_access(struct emitter *e, unsigned data, unsigned address)
{
    const struct ptx_operand *list = operand(e, data);
    struct access access = {
        .type = take_type(e),
        .order = take_order(e),
        .first = first_element(list),
        .count = take_vector(e),
    };

    access.element =
        access.type->class == PTX_FLOAT ? ptx_type_of(PTX_BITS, access.type->bits) : access.type;
    if (access.type == PREDICATE || access.count != (list->kind == PTX_LIST ? list->count : 1)) {
        refuse(e, "the operands do not fit the type");
        access.count = 0;
    } else {
        locate(e, operand(e, address), access.count * access.type->bits / 8);
    }
    return access;
}

static void emit_load(struct emitter *e)
{
    struct access access = begin_access(e, 0, 1);
    const struct ptx_operand *item = access.first;

    for (unsigned i = 0; i < access.count; i++, item = item->next) {
        const char *at = text(e, "(%s *)p + %u", access.element->c_name, i);
        assign(e, item, access.element,
               !access.order              ? text(e, "*(%s)", at)
               : access.type->bits == 128 ? "load_wide(b, p)"
                                          : text(e, "__atomic_load_n(%s, %s)", at, access.order));
    }
    if (access.order)
        emit_poll(e);
}

static void emit_store(struct emitter *e)
{
    struct access access = begin_access(e, 1, 0);
    const struct ptx_operand *item = access.first;

    for (unsigned i = 0; i < access.count; i++, item = item->next) {
        const char *at = text(e, "(%s *)p + %u", access.element->c_name, i);
        const char *bits = bits_of(e, item, access.type);
        if (access.order && access.type->bits == 128)
            emit(e, "store_wide(b, p, %s);", bits);
        else if (access.order)
            emit(e, "__atomic_store_n(%s, %s, %s);", at, bits, access.order);
        else
            emit(e, "*(%s) = %s;", at, bits);
    }
}

/* What is left is undefined. Here it is the same in every run, and unlikely to be what was there.
 */
static void emit_discard(struct emitter *e)
{
    take(e, "L2");
    emit(e, "u64 at = %s; need_alignment(b, at, 128);",
         address_of(e, operand(e, 0), take_space(e)));
    emit(e, "for (u32 i = 0; i < 128; i += 16) __builtin_memset(global_at(b, d, at + i, 4), 0xdc, "
            "16);");
}

static void emit_prefetch(struct emitter *e)
{
    take_space(e);
    take_hints(e);
    TAKE_ANY(e, "L1", "L2");
}

static void emit_fence(struct emitter *e)
{
    if (take(e, "proxy") && take(e, "async")) {
        take_space(e);
        return;
    }
    TAKE_ANY(e, "sc", "acq_rel", "acquire", "release");
    /* A block's threads share one host thread. */
    bool within_block = !TAKE_ANY(e, "gl", "gpu", "sys") && take(e, "cta");
    emit(e, "__atomic_%s_fence(__ATOMIC_SEQ_CST);", within_block ? "signal" : "thread");
}

static void emit_convert_address(struct emitter *e)
{
    const struct ptx_type *type = take_type(e);
    char sign = take(e, "to") ? '-' : '+';

    assign(e, operand(e, 0), type,
           text(e, "%s %c WINDOW_OF_%s", source(e, 1, type), sign, windows[take_space(e)]));
}

static void emit_is_in_space(struct emitter *e)
{
    assign(e, operand(e, 0), PREDICATE,
           text(e, "window_of(%s) == WINDOW_OF_%s", source(e, 1, U64), windows[take_space(e)]));
}

const struct instruction memory_instructions[] = {
    {"ld", emit_load},
    {"ldu", emit_load},
    {"st", emit_store},
    {"cp", emit_copy},
    {"discard", emit_discard},
    {"prefetch", emit_prefetch},
    {"fence", emit_fence},
    {"membar", emit_fence},
    {"cvta", emit_convert_address},
    {"isspacep", emit_is_in_space},
    {0},
};
