#include "interpose/code/code.h"

#include <stdlib.h>

static void *find_or_add(struct table *table, size_t name_offset, const char *name)
{
    void *found = table_find(table, name);
    return found ? found : table_add(table, name_offset, name);
}

struct kernel *code_kernel(struct code *code, const char *name)
{
    return find_or_add(&code->kernels, offsetof(struct kernel, name), name);
}

struct variable *code_variable(struct code *code, const char *name)
{
    return find_or_add(&code->variables, offsetof(struct variable, name), name);
}

static struct instance **link_to(struct code *code, const struct context *context)
{
    struct instance **link = &code->instances;
    while (*link && (*link)->context != context)
        link = &(*link)->next;
    return link;
}

struct instance *code_instance(struct code *code, struct context *context)
{
    struct instance **link = link_to(code, context);
    if (!*link && (*link = calloc(1, sizeof **link))) {
        (*link)->context = context;
        pthread_mutex_init(&(*link)->lock, NULL);
    }
    return *link;
}

void code_forget_context(struct code *code, const struct context *context)
{
    struct instance **link = link_to(code, context), *instance = *link;
    if (!instance)
        return;
    *link = instance->next;
    pthread_mutex_destroy(&instance->lock);
    free(instance);
}

static void free_kernel(void *node)
{
    struct kernel *kernel = node;
    free(kernel->opaque);
    free(kernel->phrase);
    free(kernel->signature);
    ptx_parameters_free(kernel->parameters, kernel->parameter_count);
    free(kernel);
}

void code_free(struct code *code)
{
    while (code->instances)
        code_forget_context(code, code->instances->context);
    table_clear(&code->kernels, free_kernel);
    table_clear(&code->variables, free);
    free(code);
}
