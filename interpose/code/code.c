#include "interpose/code/code.h"

#include <stdlib.h>

static struct settings settings;

static void read_settings(void)
{
    /* Whoever opens a store reports the bad value. Until then, the program is left as it is. */
    if (settings_read(&settings))
        settings = (struct settings){.trace = TRACE_OFF};
}

const struct settings *code_settings(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_settings);
    return &settings;
}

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
