/* Hot swap: compiling the executor with new handlers, and changing over between two tasks. */
#include "base/error.h"
#include "base/util.h"
#include "pkernel/executor.h"
#include "pkernel/plan.h"

#define RETIRED_MAX 32

#define DEVICE_HEADERS(X)                               \
    X("pkernel/device/memory.cuh", embedded_memory_cuh) \
    X("pkernel/device/move.cuh", embedded_move_cuh)     \
    X("pkernel/device/scan.cuh", embedded_scan_cuh)     \
    X("pkernel/device/select.cuh", embedded_select_cuh) \
    X("pkernel/device/steps.cuh", embedded_steps_cuh)   \
    X("pkernel/device/trace.cuh", embedded_trace_cuh)   \
    X("pkernel/device/view.cuh", embedded_view_cuh)     \
    X("pkernel/cards.h", embedded_cards_h)              \
    X("pkernel/control.h", embedded_control_h)          \
    X("pkernel/plan.h", embedded_plan_h)                \
    X("base/portable.h", embedded_portable_h)           \
    X("jit/shape.h", embedded_shape_h)                  \
    X("ringbuf/ring.h", embedded_ring_h)

#define X(name, text) extern const char(text)[];
DEVICE_HEADERS(X)
#undef X
extern const char embedded_resident_cu[], embedded_inline_cu[];

static const struct {
    const char *name;
    struct jit_file source;
} kernels[KERNEL_COUNT] = {
    [KERNEL_RESIDENT] = {"concordia_resident",
                         {"pkernel/device/resident.cu", embedded_resident_cu}},
    [KERNEL_INLINE] = {"concordia_inline", {"pkernel/device/inline.cu", embedded_inline_cu}},
};

static_assert(HANDLER_OPERATORS_MAX > OPERATOR_SLOTS - HANDLER_FIRST_OPERATOR,
              "a new version always finds a handler that no slot points at");

int executor_compile(enum executor_kernel kernel, const struct handler_set *handlers,
                     int capability, struct jit_image *image)
{
    struct handler_set own = *handlers;
    if (kernel == KERNEL_INLINE)
        memset(own.operators, 0, sizeof own.operators);
    char *generated;
    int status = handlers_write_source(&own, &generated);
    if (status)
        return status;
#define X(name, text) {name, text},
    const struct jit_file files[] = {
        kernels[kernel].source, {"handlers.cuh", generated}, DEVICE_HEADERS(X)};
#undef X
    status = jit_compile(files, COUNT_OF(files), capability, image);
    free(generated);
    return status;
}

/* A kernel's first launch may load it and wait for the whole GPU, so that happens here, on empty.
 */
static CUresult warm_up(const struct executor *executor, enum executor_kernel kernel,
                        CUfunction function)
{
    void *resident[] = {&(struct residency){0}};
    void *inlined[] = {&(struct plan_call){0}, &(uint32_t){0}};
    return cu.LaunchKernel(function, 1, 1, 1, EXECUTOR_THREADS, 1, 1, 0, executor->stream,
                           kernel == KERNEL_RESIDENT ? resident : inlined, NULL);
}

static int load(const struct executor *executor, enum executor_kernel kernel,
                const struct jit_image *image, struct generation *generation)
{
    CUresult result = CUDA_ERROR_NO_BINARY_FOR_GPU;
    if (image->cubin)
        result = cu.ModuleLoadData(&generation->module, image->cubin);
    if (result)
        result = cu.ModuleLoadData(&generation->module, image->ptx);
    if (result)
        return driver_check(result, "load the executor");

    result = cu.ModuleGetFunction(&generation->kernel, generation->module, kernels[kernel].name);
    if (!result)
        result = warm_up(executor, kernel, generation->kernel);
    if (result)
        cu.ModuleUnload(generation->module);
    return driver_check(result, "start the executor");
}

static void unload_from(const struct executor *executor, struct generation **link)
{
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

void executor_unload(struct executor *executor)
{
    for (int kernel = 0; kernel < KERNEL_COUNT; kernel++)
        unload_from(executor, &executor->generations[kernel]);
}

/* With `lock`, and the kernel gone. */
static int succeed(struct executor *executor, enum executor_kernel kernel,
                   const struct jit_image *image)
{
    struct generation *generation = calloc(1, sizeof *generation);
    int status = generation ? load(executor, kernel, image, generation) : fail_memory();
    if (status) {
        free(generation);
        return status;
    }
    generation->older = executor->generations[kernel];
    executor->generations[kernel] = generation;
    executor->retired += generation->older != NULL;
    return CONCORDIA_OK;
}

static void unload_retired(struct executor *executor)
{
    for (int kernel = 0; kernel < KERNEL_COUNT; kernel++)
        if (executor->generations[kernel])
            unload_from(executor, &executor->generations[kernel]->older);
    executor->retired = 0;
}

/*
 * The executor stands still for no more than the driver takes to load the images. If only the first
 * is loaded, no harm is done: it has every handler that is in use, under the same number.
 */
static int change_over(struct executor *executor, const struct jit_image images[KERNEL_COUNT])
{
    pthread_mutex_lock(&executor->lock);
    int status = executor_dismiss(executor, EXIT_SWAPPED);
    for (int kernel = 0; kernel < KERNEL_COUNT && !status; kernel++)
        if (images[kernel].ptx)
            status = succeed(executor, kernel, &images[kernel]);
    if (!status && executor->retired >= RETIRED_MAX &&
        executor->control->inline_flights + executor->aside_flights == 0)
        unload_retired(executor);
    pthread_mutex_unlock(&executor->lock);
    if (!status)
        executor_tend(executor);
    return status;
}

/* With generation_lock. Tasks keep flowing while NVRTC works. A failure leaves the old code. */
static int install(struct executor *executor, const struct handler_set *handlers,
                   const bool renews[KERNEL_COUNT])
{
    struct jit_image images[KERNEL_COUNT] = {0};
    struct context_visit visit;
    int status = CONCORDIA_OK;
    for (int kernel = 0; kernel < KERNEL_COUNT && !status; kernel++)
        if (renews[kernel])
            status = executor_compile(kernel, handlers, executor->capability, &images[kernel]);
    if (!status)
        status = executor_check_drain(NULL);
    if (!status)
        status = executor_enter(executor, &visit);
    if (!status) {
        status = change_over(executor, images);
        driver_leave(&visit);
    }
    for (int kernel = 0; kernel < KERNEL_COUNT; kernel++)
        jit_image_free(&images[kernel]);
    if (!status) {
        executor->handlers = *handlers;
        executor->has_any_scan = handlers->scans_any_shape;
    }
    return status;
}

void executor_expect_any_scan(struct executor *executor)
{
    executor->wants_any_scan = true;
}

int executor_specialise(struct executor *executor, const struct shape *shapes, size_t count,
                        uint32_t *handlers)
{
    pthread_mutex_lock(&executor->generation_lock);
    struct handler_set wanted = executor->handlers;
    wanted.scans_any_shape |= executor->wants_any_scan;
    for (size_t i = 0; i < count; i++) {
        if (!handlers_find_shape(&wanted, &shapes[i]) && wanted.shape_count < HANDLER_SHAPES_MAX)
            wanted.shapes[wanted.shape_count++] = shapes[i];
        handlers[i] = handlers_find_shape(&wanted, &shapes[i]);
        wanted.scans_any_shape |= !handlers[i] && shapes[i].scanner != SCANNER_NONE;
    }
    bool differs = wanted.shape_count != executor->handlers.shape_count ||
                   wanted.scans_any_shape != executor->handlers.scans_any_shape;
    const bool renews[KERNEL_COUNT] = {
        [KERNEL_RESIDENT] =
            executor->generations[KERNEL_RESIDENT] ? differs : executor_may_stay(executor),
        [KERNEL_INLINE] = differs || !executor->generations[KERNEL_INLINE]};
    int status = renews[KERNEL_RESIDENT] || renews[KERNEL_INLINE]
                     ? install(executor, &wanted, renews)
                     : CONCORDIA_OK;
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
    static const bool renews[KERNEL_COUNT] = {[KERNEL_RESIDENT] = true};
    int status = added.name && added.text ? install(executor, &wanted, renews) : fail_memory();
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
