/* Hot swap: compiling the executor with new handlers, and changing over between two tasks. */
#include "base/error.h"
#include "base/util.h"
#include "pkernel/executor.h"
#include "pkernel/plan.h"

#define DEVICE_SOURCES(X)                                   \
    X("pkernel/device/executor.cu", embedded_executor_cu)   \
    X("pkernel/device/inline.cuh", embedded_inline_cuh)     \
    X("pkernel/device/memory.cuh", embedded_memory_cuh)     \
    X("pkernel/device/move.cuh", embedded_move_cuh)         \
    X("pkernel/device/resident.cuh", embedded_resident_cuh) \
    X("pkernel/device/scan.cuh", embedded_scan_cuh)         \
    X("pkernel/device/select.cuh", embedded_select_cuh)     \
    X("pkernel/device/steps.cuh", embedded_steps_cuh)       \
    X("pkernel/device/trace.cuh", embedded_trace_cuh)       \
    X("pkernel/device/view.cuh", embedded_view_cuh)         \
    X("pkernel/cards.h", embedded_cards_h)                  \
    X("pkernel/control.h", embedded_control_h)              \
    X("pkernel/plan.h", embedded_plan_h)                    \
    X("base/portable.h", embedded_portable_h)               \
    X("jit/shape.h", embedded_shape_h)                      \
    X("ringbuf/ring.h", embedded_ring_h)

#define X(name, text) extern const char(text)[];
DEVICE_SOURCES(X)
#undef X

static_assert(HANDLER_OPERATORS_MAX > OPERATOR_SLOTS - HANDLER_FIRST_OPERATOR,
              "a new version always finds a handler that no slot points at");

int executor_compile(const struct handler_set *handlers, int capability, struct jit_image *image)
{
    char *generated;
    int status = handlers_write_source(handlers, &generated);
    if (status)
        return status;
    const struct jit_file files[] = {
#define X(name, text) {name, text},
        DEVICE_SOURCES(X)
#undef X
            {"handlers.cuh", generated}};
    status = jit_compile(files, COUNT_OF(files), capability, image);
    free(generated);
    return status;
}

/* A kernel's first launch may load it and wait for the whole GPU, so that happens here, on empty.
 */
static CUresult warm_up(const struct executor *executor, const struct generation *generation)
{
    CUresult result =
        cu.LaunchKernel(generation->resident_kernel, 1, 1, 1, EXECUTOR_THREADS, 1, 1, 0,
                        executor->stream, (void *[]){&(struct residency){0}}, NULL);
    if (!result)
        result = cu.LaunchKernel(generation->inline_kernel, 1, 1, 1, EXECUTOR_THREADS, 1, 1, 0,
                                 executor->stream,
                                 (void *[]){&(struct plan_call){0}, &(uint32_t){0}}, NULL);
    return result;
}

static int load(const struct executor *executor, const struct jit_image *image,
                struct generation *generation)
{
    CUresult result = CUDA_ERROR_NO_BINARY_FOR_GPU;
    if (image->cubin)
        result = cu.ModuleLoadData(&generation->module, image->cubin);
    if (result)
        result = cu.ModuleLoadData(&generation->module, image->ptx);
    if (result)
        return driver_check(result, "load the executor");

    result = cu.ModuleGetFunction(&generation->resident_kernel, generation->module,
                                  "concordia_resident");
    if (!result)
        result = cu.ModuleGetFunction(&generation->inline_kernel, generation->module,
                                      "concordia_inline");
    if (!result)
        result = warm_up(executor, generation);
    if (result)
        cu.ModuleUnload(generation->module);
    return driver_check(result, "start the executor");
}

void executor_unload(struct executor *executor, bool keep_current)
{
    struct generation **link = keep_current ? &executor->generation->older : &executor->generation;
    parking_begin();
    if (*link)
        cu.StreamSynchronize(executor->stream); /* the kernel says it is gone just before it is */
    while (*link) {
        struct generation *generation = *link;
        *link = generation->older;
        cu.ModuleUnload(generation->module);
        free(generation);
    }
    parking_end();
}

static int change_over(struct executor *executor, const struct jit_image *image)
{
    struct generation *generation = calloc(1, sizeof *generation);
    if (!generation)
        return fail_memory();
    pthread_mutex_lock(&executor->lock);
    int status = executor_dismiss(executor, EXIT_SWAPPED);
    if (!status)
        status = load(executor, image, generation);
    if (status) {
        free(generation);
    } else {
        generation->older = executor->generation;
        executor->generation = generation;
        if (executor->control->inline_flights == 0)
            executor_unload(executor, true);
    }
    pthread_mutex_unlock(&executor->lock);
    return status;
}

/* With generation_lock. Tasks keep flowing while NVRTC works. A failure leaves the old code. */
static int install(struct executor *executor, const struct handler_set *handlers)
{
    struct jit_image image;
    struct context_visit visit;
    int status = executor_compile(handlers, executor->capability, &image);
    if (status)
        return status;
    status = executor_check_drain(NULL);
    if (!status)
        status = executor_enter(executor, &visit);
    if (!status) {
        status = change_over(executor, &image);
        driver_leave(&visit);
    }
    jit_image_free(&image);
    if (!status)
        executor->handlers = *handlers;
    return status;
}

int executor_specialise(struct executor *executor, const struct shape *shapes, size_t count,
                        uint32_t *handlers)
{
    pthread_mutex_lock(&executor->generation_lock);
    struct handler_set wanted = executor->handlers;
    for (size_t i = 0; i < count; i++) {
        if (!handlers_find_shape(&wanted, &shapes[i]) && wanted.shape_count < HANDLER_SHAPES_MAX)
            wanted.shapes[wanted.shape_count++] = shapes[i];
        handlers[i] = handlers_find_shape(&wanted, &shapes[i]);
    }
    bool loaded = executor->generation && wanted.shape_count == executor->handlers.shape_count;
    int status = loaded ? CONCORDIA_OK : install(executor, &wanted);
    pthread_mutex_unlock(&executor->generation_lock);
    return status;
}

static bool is_in_a_slot(const struct executor *executor, uint32_t index)
{
    for (uint32_t slot = 0; slot < executor->slot_count; slot++)
        if (executor->control->operators[slot] == HANDLER_FIRST_OPERATOR + index)
            return true;
    return false;
}

/* Old versions stay in the image, so that going back to one is free, until their room is needed. */
static uint32_t spare_operator(const struct executor *executor)
{
    uint32_t spare = 0;
    for (uint32_t index = 0; index < HANDLER_OPERATORS_MAX; index++) {
        if (!executor->handlers.operators[index].name)
            return index;
        if (!is_in_a_slot(executor, index))
            spare = index;
    }
    return spare;
}

static int find_or_install_operator(struct executor *executor, const char *name, const char *source,
                                    uint32_t *index)
{
    for (*index = 0; *index < HANDLER_OPERATORS_MAX; ++*index) {
        const struct operator_source *known = &executor->handlers.operators[*index];
        if (known->name && strcmp(known->name, name) == 0 && strcmp(known->text, source) == 0)
            return CONCORDIA_OK;
    }
    *index = spare_operator(executor);
    struct handler_set wanted = executor->handlers;
    struct operator_source before = wanted.operators[*index],
                           added = {strdup(name), strdup(source)};
    wanted.operators[*index] = added;
    int status = added.name && added.text ? install(executor, &wanted) : fail_memory();
    free(status ? added.name : before.name);
    free(status ? added.text : before.text);
    return status;
}

static int define(struct executor *executor, const char *name, const char *source,
                  uint32_t *defined)
{
    uint32_t slot = HANDLER_FIRST_OPERATOR, index;
    while (slot < executor->slot_count && strcmp(executor->slot_names[slot], name) != 0)
        slot++;
    if (slot == OPERATOR_SLOTS)
        return fail(CONCORDIA_INVALID, "cannot define %s: all %d operator slots are taken", name,
                    OPERATOR_SLOTS - HANDLER_FIRST_OPERATOR);
    int status = executor_start_keeper(executor);
    if (!status)
        status = find_or_install_operator(executor, name, source, &index);
    if (status)
        return status;
    if (slot == executor->slot_count && !(executor->slot_names[slot] = strdup(name)))
        return fail_memory();

    executor->control->operators[slot] = HANDLER_FIRST_OPERATOR + index;
    if (slot == executor->slot_count)
        executor->slot_count++;
    *defined = slot;
    return CONCORDIA_OK;
}

int executor_define(struct executor *executor, const char *name, const char *source, uint32_t *slot)
{
    pthread_mutex_lock(&executor->generation_lock);
    int status = define(executor, name, source, slot);
    pthread_mutex_unlock(&executor->generation_lock);
    return status;
}
