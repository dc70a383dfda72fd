/*
 * The device's address space: a window that the host cannot touch, and the table through which
 * kernels and copies reach the memory behind it. Callers serialise changes.
 */
#ifndef SOFTGPU_MACHINE_PAGES_H
#define SOFTGPU_MACHINE_PAGES_H

#include <stdbool.h>

#include "tools/softgpu/device/abi.h"

#define HOST_PAGE 4096

extern struct device *device;

int pages_init(void);

/* An unused address for `bytes`, aligned to `alignment` and to no more than chance gives; or 0. */
u64 pages_choose(u64 bytes, u64 alignment);

/* Whether a client that asks for these whole pages gets them. */
bool pages_can_be_taken(u64 address, u64 bytes);

void pages_map(u64 address, void *memory, u64 bytes, bool on_host, void *owner);
void pages_unmap(u64 address, u64 bytes);

/* Keeps whole pages from being chosen or accessed. pages_holder finds `owner`, if there is one. */
void pages_reserve(u64 address, u64 bytes, void *owner);
void *pages_holder(u64 address);

/* Whether the address is in the window, mapped or not. */
bool pages_contain(u64 address);

/* The bytes from `address` to the end of its mapping, or 0. */
u64 pages_reach(u64 address);
bool pages_are_mapped(u64 address, u64 bytes);

/* The host's pointer to a range that lies within one mapping, or NULL. */
void *pages_resolve(u64 address, u64 bytes);
void *pages_owner(u64 address);

/* Fills fresh memory, in multiples of 8 bytes, with values that differ from run to run. */
void fill_with_garbage(void *memory, u64 bytes);

#endif
