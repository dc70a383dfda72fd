/* All the code that is loaded, and the handles that lead to it. Any thread may call, from a hook.
 */
#ifndef INTERPOSE_CODE_REGISTRY_H
#define INTERPOSE_CODE_REGISTRY_H

#include "interpose/code/code.h"
#include "interpose/code/handles.h"

/*
 * Guards the handles, and the kernels and instances of registered code. Never held across a driver
 * call: one GPU may be waiting for a launch on another.
 */
void registry_lock(void);
void registry_unlock(void);

/* Takes the code, and numbers it. */
void registry_add(struct code *code);

/* What a handle is. All is NULL if it was never seen created. */
struct meaning registry_meaning(const void *handle);

/* Replaces whatever the handle meant before. */
void registry_define(const void *handle, struct meaning is);

/*
 * The first time for a context, binds the code's hooks and registers its variables, which may wait
 * for the device. Returns NULL if the hooks are bound, and otherwise a clause that says why not.
 */
const char *registry_enter(struct code *code, struct context *context);

/* Before the driver is asked to: after that, another thread may be given the same handles. */
void registry_unload(const void *handle, bool is_library);

/* Without a driver call: the context is gone, and its modules with it. */
void registry_forget_context(const struct context *context);

#endif
