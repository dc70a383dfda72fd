#include "interpose/code/registry.h"

#include <stdio.h>

#include "base/driver.h"
#include "base/error.h"
#include "base/util.h"
#include "interpose/memory/baseline.h"
#include "interpose/program/bindings.h"
#include "interpose/program/mode.h"
#include "interpose/ptx/device_hooks.h"
#include "pkernel/parking.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct code *codes;
static uint64_t loads;

void registry_lock(void)
{
    pthread_mutex_lock(&lock);
}

void registry_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void registry_add(struct code *code)
{
    registry_lock();
    code->number = ++loads;
    code->next = codes;
    codes = code;
    registry_unlock();
    registry_define(code->loaded.handle, (struct meaning){.code = code, .home = code->home});
}

struct meaning registry_meaning(const void *handle)
{
    const struct handle *known = handles_find(handle, NULL);
    return known ? known->is : (struct meaning){0};
}

void registry_define(const void *handle, struct meaning is)
{
    registry_lock();
    struct meaning was = registry_meaning(handle);
    if (was.code != is.code || was.kernel != is.kernel || (was.home && was.home->destroyed)) {
        handles_remove(handle);
        handles_add(handle, NULL, is);
    }
    registry_unlock();
}

/* A green context has a handle of its own, and the modules of its primary context. */
static bool claim_hooks(struct code *code, struct instance *instance, CUdeviceptr hooks)
{
    registry_lock();
    const struct instance *other = code->instances;
    while (other && other->hooks != hooks)
        other = other->next;
    if (!other)
        instance->hooks = hooks;
    registry_unlock();
    return !other;
}

static int bind_hooks(struct code *code, struct instance *instance)
{
    CUdeviceptr hooks;
    size_t bytes;
    int status = driver_check(loaded_global(code->loaded, DEVICE_HOOKS_SYMBOL, &hooks, &bytes),
                              "find its hooks");
    if (status)
        return status;
    if (!claim_hooks(code, instance, hooks))
        return fail(CONCORDIA_UNSUPPORTED, "its module is shared with another context");
    status = bindings_add(instance->context, hooks);
    if (status)
        instance->hooks = 0;
    return status;
}

/* Compilers keep strings and tables in global memory, under names of their own. */
static bool is_compilers_constant(const char *name)
{
    static const char *const prefixes[] = {"$str", "_$_str", "__unnamed_", "__cudart_"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

static void add_variables(struct code *code, struct context *context)
{
    for (const struct table_node *node = NULL; (node = table_next(&code->variables, node));) {
        struct variable_place place = code_place(code, node->name);
        if (loaded_global(code->loaded, node->name, &place.address, &place.bytes) != CUDA_SUCCESS) {
            if (!is_compilers_constant(node->name))
                code->doubt = "a kernel's module has a variable that cannot be looked up or logged";
            continue;
        }
        /* No kernel has run yet, and an initial value may be an address that the next run lacks. */
        if (allocations_add_variable(context, &place) && automatic_is_on)
            baseline_read(context, place.address, place.bytes);
    }
}

static int make_ready(struct code *code, struct instance *instance)
{
    struct context_visit visit;
    int status = driver_enter(instance->context->handle, &visit);
    if (status)
        return status;
    parking_begin();
    add_variables(code, instance->context);
    status = code->is_rewritten ? bind_hooks(code, instance) : CONCORDIA_OK;
    parking_end();
    driver_leave(&visit);
    return status;
}

const char *registry_enter(struct code *code, struct context *context)
{
    if (!code->is_rewritten && code->variables.count == 0)
        return code->opaque;
    registry_lock();
    struct instance *instance = code_instance(code, context);
    registry_unlock();
    if (!instance)
        return "memory ran out";

    pthread_mutex_lock(&instance->lock);
    if (!instance->is_ready && make_ready(code, instance))
        snprintf(instance->opaque, sizeof instance->opaque, "%s", error_message());
    instance->is_ready = true;
    pthread_mutex_unlock(&instance->lock);
    if (!code->is_rewritten)
        return code->opaque;
    return instance->hooks ? NULL : instance->opaque;
}

void registry_unload(const void *handle, bool is_library)
{
    /* The driver refuses to unload a library's module, which is not in this list. */
    registry_lock();
    struct code **link = &codes;
    while (*link && ((*link)->loaded.handle != handle || (*link)->loaded.is_library != is_library))
        link = &(*link)->next;
    struct code *code = *link;
    if (code) {
        *link = code->next;
        handles_remove_code(code);
    }
    registry_unlock();
    if (!code)
        return;

    allocations_remove_variables(code->number);
    for (const struct instance *instance = code->instances; instance; instance = instance->next)
        if (instance->hooks)
            bindings_remove(instance->context, instance->hooks);
    code_free(code);
}

void registry_forget_context(const struct context *context)
{
    registry_lock();
    handles_remove_context(context);
    for (struct code **link = &codes, *code; (code = *link);) {
        if (code->home == context) {
            *link = code->next;
            handles_remove_code(code);
            code_free(code);
        } else {
            code_forget_context(code, context);
            link = &code->next;
        }
    }
    registry_unlock();
}
