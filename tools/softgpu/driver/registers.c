/*
 * How many registers a kernel would take on a GPU, and so how large its blocks may be. It is a
 * model: a PTX register is held from its first mention to its last, and a callee's come on top.
 */
#include "tools/softgpu/driver/limits.h"
#include "tools/softgpu/driver/program.h"

#define REGISTERS_RESERVED 8
#define THREAD_REGISTERS_MAX 255

/* Hopper hands registers to a thread in eights, and to a block for four warps at a time. */
#define REGISTER_UNIT 8
#define THREAD_UNIT (4 * WARP_LANES)

struct lifetime {
    unsigned first, last, words; /* statements count from 1 */
};

struct census {
    const struct ptx_module *module;
    bool *visited; /* by function, as is the next */
    unsigned *peaks;
};

static void mention(struct lifetime *lifetimes, const struct ptx_statement *statement,
                    unsigned position, const struct ptx_operand *operand)
{
    unsigned id;
    const struct ptx_variable *variable =
        operand->name ? ptx_find_variable(statement->scope, operand->name, &id) : NULL;

    if (variable && variable->space == PTX_REGISTER && variable->type->class != PTX_PREDICATE)
        lifetimes[id] = (struct lifetime){lifetimes[id].first ? lifetimes[id].first : position,
                                          position, (unsigned)divide_up(variable->bytes, 4)};
    for (const struct ptx_operand *item = operand->items; item; item = item->next)
        mention(lifetimes, statement, position, item);
}

static unsigned peak_of(struct census *census, const struct ptx_function *function);

static unsigned callee_peak(struct census *census, const struct ptx_statement *statement)
{
    if (strcmp(statement->opcode, "call") != 0)
        return 0;
    for (unsigned i = 0; i < statement->operand_count; i++) {
        const char *name = statement->operands[i]->name;
        const struct ptx_function *callee = name ? ptx_find_function(census->module, name) : NULL;
        if (callee)
            return peak_of(census, callee);
    }
    return 0;
}

/* For each statement, how many more words are held there than at the one before. */
static int *changes_of(const struct ptx_function *function)
{
    struct lifetime *lifetimes = allocate((function->register_count + 1) * sizeof *lifetimes);
    unsigned position = 0;

    for (const struct ptx_statement *at = function->body; at; at = at->next) {
        position++;
        for (unsigned i = 0; i < at->operand_count; i++)
            mention(lifetimes, at, position, at->operands[i]);
    }

    int *changes = allocate((position + 1) * sizeof *changes);
    for (unsigned id = 0; id < function->register_count; id++) {
        changes[lifetimes[id].first] += (int)lifetimes[id].words;
        changes[lifetimes[id].last] -= (int)lifetimes[id].words;
    }
    free(lifetimes);
    return changes;
}

static unsigned peak_of(struct census *census, const struct ptx_function *function)
{
    if (census->visited[function->id])
        return census->peaks[function->id];
    census->visited[function->id] = true;

    int *changes = changes_of(function), held = 0;
    unsigned position = 0, peak = 0;
    for (const struct ptx_statement *at = function->body; at; at = at->next) {
        held += changes[++position];
        peak = (unsigned)max_u64(peak, (unsigned)held + callee_peak(census, at));
    }
    free(changes);
    return census->peaks[function->id] = peak;
}

/* A compiler would spill the rest. The kernel's own directives overrule the load's option. */
static unsigned register_limit(const struct kernel_code *code)
{
    const struct symbol *symbol = outline_find(&code->program->outline, code->ptx->name);
    unsigned threads = code->ptx->max_threads, declared = symbol ? symbol->max_registers : 0;
    uint64_t limit = THREAD_REGISTERS_MAX;

    if (threads && threads <= BLOCK_THREADS_MAX)
        limit = min_u64(limit, BLOCK_REGISTERS / round_up(threads, THREAD_UNIT) / REGISTER_UNIT *
                                   REGISTER_UNIT);
    if (!threads && !declared)
        declared = code->program->max_registers;
    return (unsigned)(declared ? min_u64(limit, declared) : limit);
}

void code_count_registers(struct kernel_code *code)
{
    const struct ptx_module *module = code->program->ptx;
    struct census census = {module, allocate(module->function_count),
                            allocate(module->function_count * sizeof(unsigned))};

    code->registers =
        (unsigned)min_u64(REGISTERS_RESERVED + peak_of(&census, code->ptx), register_limit(code));
    free(census.visited);
    free(census.peaks);

    uint64_t threads =
        BLOCK_REGISTERS / round_up(code->registers, REGISTER_UNIT) / THREAD_UNIT * THREAD_UNIT;
    if (code->ptx->max_threads)
        threads = min_u64(threads, code->ptx->max_threads);
    code->max_threads = (unsigned)min_u64(threads, BLOCK_THREADS_MAX);
}
