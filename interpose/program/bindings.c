#include "interpose/program/bindings.h"

#include <pthread.h>

#include "base/driver.h"
#include "base/error.h"
#include "base/util.h"
#include "interpose/ptx/device_hooks.h"
#include "pkernel/cards.h"
#include "pkernel/memory.h"
#include "pkernel/parking.h"

/* What the rewritten modules of one context share. It lasts as long as the context. */
struct bindings {
    pthread_mutex_t lock; /* held across driver calls, so never taken for a release */
    struct device_hooks values;
    CUdeviceptr *modules; /* the addresses of their hooks */
    size_t module_count, module_capacity;

    CUstream stream;
    CUdeviceptr device_words;
    _Atomic bool holdable; /* the stream and values.hold are ready */

    pthread_mutex_t visiting; /* held by a pause while it is in the context */
    bool is_ending;

    /* Ours and never freed, so that a release cannot race with the end of the context. */
    struct shared_hold_words {
        _Atomic uint32_t released, held;
    } * words;
};

static_assert(sizeof(struct shared_hold_words) == sizeof(struct hold_words), "the device's view");

static struct bindings *bindings_of(struct context *context)
{
    struct bindings *known = context->bindings;
    if (known)
        return known;
    struct bindings *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return NULL;
    pthread_mutex_init(&fresh->lock, NULL);
    pthread_mutex_init(&fresh->visiting, NULL);
    if (atomic_compare_exchange_strong(&context->bindings, &known, fresh))
        return fresh;
    free(fresh);
    return known;
}

/* The copy may outlive this call unless it is followed by `finish`. */
static CUresult upload(const struct bindings *bindings, CUdeviceptr to, const void *from,
                       size_t bytes)
{
    return cu.MemcpyHtoDAsync(to, from, bytes, bindings->stream);
}

static int finish(const struct bindings *bindings, CUresult result, const char *action)
{
    CUresult waited = cu.StreamSynchronize(bindings->stream);
    return driver_check(result ? result : waited, action);
}

static int make_words(struct bindings *bindings)
{
    struct pinned page;
    int status = pinned_allocate(NULL, sizeof *bindings->words, &page);
    if (!status) {
        bindings->words = page.host;
        bindings->device_words = page.device;
    }
    return status;
}

static int make_hold(struct bindings *bindings)
{
    int status = CONCORDIA_OK;
    if (!bindings->stream)
        status = driver_check(cu.StreamCreate(&bindings->stream, CU_STREAM_NON_BLOCKING),
                              "create a stream");
    if (!status && !bindings->words)
        status = make_words(bindings);
    if (!status && !bindings->values.hold)
        status = device_allocate(NULL, sizeof(struct hold), (CUdeviceptr *)&bindings->values.hold);
    if (status)
        return status;
    struct hold hold = {.words = bindings->device_words};
    status = finish(bindings, upload(bindings, bindings->values.hold, &hold, sizeof hold),
                    "set up pausing");
    bindings->holdable = status == CONCORDIA_OK;
    return status;
}

/* Runs `act` in the context, with its bindings locked and ready, and the executors parked. */
static int with_bindings(struct context *context, int (*act)(struct bindings *, CUdeviceptr *),
                         CUdeviceptr *address)
{
    struct bindings *bindings = bindings_of(context);
    struct context_visit visit;
    int status = bindings ? driver_enter(context->handle, &visit) : fail_memory();
    if (status)
        return status;
    parking_begin();
    pthread_mutex_lock(&bindings->lock);
    if (!bindings->holdable)
        status = make_hold(bindings);
    if (!status)
        status = act(bindings, address);
    pthread_mutex_unlock(&bindings->lock);
    parking_end();
    driver_leave(&visit);
    return status;
}

static int add_module(struct bindings *bindings, CUdeviceptr *hooks)
{
    for (size_t i = 0; i < bindings->module_count; i++)
        if (bindings->modules[i] == *hooks)
            bindings->modules[i--] = bindings->modules[--bindings->module_count];
    if (!array_reserve(&bindings->modules, &bindings->module_capacity, bindings->module_count + 1,
                       sizeof *hooks))
        return fail_memory();
    int status =
        finish(bindings, upload(bindings, *hooks, &bindings->values, sizeof bindings->values),
               "bind a module's hooks");
    if (!status)
        bindings->modules[bindings->module_count++] = *hooks;
    return status;
}

int bindings_add(struct context *context, CUdeviceptr hooks)
{
    return with_bindings(context, add_module, &hooks);
}

void bindings_remove(struct context *context, CUdeviceptr hooks)
{
    struct bindings *bindings = context->bindings;
    if (!bindings)
        return;
    pthread_mutex_lock(&bindings->lock);
    for (size_t i = 0; i < bindings->module_count; i++)
        if (bindings->modules[i] == hooks)
            bindings->modules[i] = bindings->modules[--bindings->module_count];
    pthread_mutex_unlock(&bindings->lock);
}

static int provide_cards(struct bindings *bindings, CUdeviceptr *cards)
{
    *cards = bindings->values.cards;
    int status = *cards ? CONCORDIA_OK : device_allocate(NULL, CARD_TABLE_BYTES, cards);
    if (status)
        return status;
    bindings->values.cards = *cards;
    CUresult result = cu.MemsetD8Async(*cards, 0, CARD_TABLE_BYTES, bindings->stream);
    for (size_t i = 0; i < bindings->module_count && !result; i++)
        result = upload(bindings, bindings->modules[i], &bindings->values, sizeof bindings->values);
    return finish(bindings, result, "set up the card table");
}

int bindings_cards(struct context *context, CUdeviceptr *cards)
{
    return with_bindings(context, provide_cards, cards);
}

void bindings_forget_context(const struct context *context)
{
    struct bindings *bindings = context->bindings;
    if (!bindings)
        return;
    pthread_mutex_lock(&bindings->lock);
    bindings->holdable = false;
    bindings->module_count = 0;
    pthread_mutex_unlock(&bindings->lock);
}

void bindings_keep_out(const struct context *context, bool is_ending)
{
    struct bindings *bindings = context->bindings;
    if (!bindings)
        return;
    pthread_mutex_lock(&bindings->visiting);
    bindings->is_ending = is_ending;
    pthread_mutex_unlock(&bindings->visiting);
}

static void tell_kernels(const struct context *context, const struct bindings *bindings,
                         uint32_t number)
{
    struct context_visit visit;
    if (!bindings->holdable || bindings->is_ending || driver_enter(context->handle, &visit))
        return;
    cu.StreamWriteValue32(bindings->stream, bindings->values.hold + offsetof(struct hold, number),
                          number, CU_STREAM_WRITE_VALUE_DEFAULT);
    cu.StreamQuery(bindings->stream); /* what makes the driver promise to send it */
    driver_leave(&visit);
}

void bindings_hold(uint32_t number)
{
    for (const struct context *context = NULL; (context = context_next(context));) {
        struct bindings *bindings = context->bindings;
        if (!bindings)
            continue;
        pthread_mutex_lock(&bindings->visiting);
        tell_kernels(context, bindings, number);
        pthread_mutex_unlock(&bindings->visiting);
    }
}

bool bindings_are_holding(uint32_t number)
{
    for (const struct context *context = NULL; (context = context_next(context));) {
        const struct bindings *bindings = context->bindings;
        if (bindings && bindings->holdable && bindings->words->held == number)
            return true;
    }
    return false;
}

void bindings_release(uint32_t number)
{
    for (const struct context *context = NULL; (context = context_next(context));) {
        const struct bindings *bindings = context->bindings;
        if (bindings && bindings->holdable)
            bindings->words->released = number;
    }
}
