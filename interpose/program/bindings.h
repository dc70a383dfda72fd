/* Pointing rewritten modules at their context's card table and hold words. */
#ifndef INTERPOSE_PROGRAM_BINDINGS_H
#define INTERPOSE_PROGRAM_BINDINGS_H

#include "interpose/program/contexts.h"

/*
 * `hooks` is the address in `context` of a module's DEVICE_HOOKS_SYMBOL. Call it before any of the
 * module's kernels is queued there; it may wait for the device, and is safe during a capture. After
 * a failure they must count as opaque.
 */
int bindings_add(struct context *context, CUdeviceptr hooks);

/* Before the module is unloaded. */
void bindings_remove(struct context *context, CUdeviceptr hooks);

/* The context's card table, which its modules mark from now on. It may wait for the device. */
int bindings_cards(struct context *context, CUdeviceptr *cards);

/* While a context is being destroyed, no other thread may use it: not even for a pause. */
void bindings_keep_out(const struct context *context, bool is_ending);

void bindings_forget_context(const struct context *context);

/* Has kernels in every context wait at their next hold point, for pause `number`; 0 undoes it. */
void bindings_hold(uint32_t number);

/* These two make no driver call, and take no lock. */
bool bindings_are_holding(uint32_t number);
void bindings_release(uint32_t number);

#endif
