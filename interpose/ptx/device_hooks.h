/* What instrumented code and the host agree on, besides the card table of pkernel/cards.h. */
#ifndef INTERPOSE_PTX_DEVICE_HOOKS_H
#define INTERPOSE_PTX_DEVICE_HOOKS_H

#include <stdint.h>

/* The .const variable that every rewritten module has. It is a struct device_hooks. */
#define DEVICE_HOOKS_SYMBOL "__concordia_hooks"

/* Device addresses. Each is 0, which turns its hooks off, until the host sets it at any moment. */
struct device_hooks {
    uint64_t cards;
    uint64_t hold; /* of a struct hold */
};

/* In device memory, where looking is cheap. */
struct hold {
    uint32_t number; /* of the pause that is under way, from 1; or 0 */
    uint32_t unused;
    uint64_t words; /* the device's address of a struct hold_words; never changes */
};

/*
 * In mapped host memory, so that a release needs no driver call. A thread that finds hold.number
 * above `released` stores it in `held`, and sleeps until `released` has caught up.
 */
struct hold_words {
    uint32_t released;
    uint32_t held;
};

#endif
