/*
 * How an entry point is defined. One ENTRY exports its symbol, offers it to cuGetProcAddress,
 * checks its signature against NVIDIA's typedef, and says what must hold before its body runs.
 * Bodies run under the context lock, which all contexts share.
 */
#ifndef SOFTGPU_DRIVER_ENTRY_H
#define SOFTGPU_DRIVER_ENTRY_H

#include <cuda.h>
#include <cudaTypedefs.h>
#include <stdbool.h>

#include "tools/softgpu/machine/queues.h"
#include "tools/softgpu/support.h"

#define DRIVER_VERSION 13000

enum needs {
    NOTHING = 0, /* not even the lock */
    INITIALIZED = 1,
    HEALTHY = INITIALIZED | 2, /* no sticky error */
    CONTEXT = HEALTHY | 4,
    NO_CAPTURE = 8,  /* it is one of the calls that a capture forbids as unsafe */
    IDLE = 16,       /* it first waits for all the device's work */
    PER_THREAD = 32, /* stream 0 is the thread's own */
};

struct entry_point {
    const char *name;
    int version;
    bool per_thread;
    void *function;
};

CUresult entry_begin(enum needs needs);
CUresult entry_end(CUresult result);
bool entry_is_per_thread(void);

/* Waits for all the device's work, holding the lock. Returns the sticky error, if any. */
CUresult wait_for_device(void);

/* Waits for one operation, letting other threads make calls meanwhile. */
CUresult wait_unlocked(struct operation *operation);

/* Says on standard error what is missing, and returns CUDA_ERROR_NOT_SUPPORTED. */
CUresult lacks(const char *what);

/* Stores a result through a pointer that the client gave, and is the call's status. */
#define GIVE(to, value) ((to) ? (*(to) = (value), CUDA_SUCCESS) : CUDA_ERROR_INVALID_VALUE)

#define EXPORT_AS(needs, body, name, symbol, type, version, parameters, arguments)            \
    CUresult exported_##symbol parameters __asm__(#symbol);                                   \
    CUresult exported_##symbol parameters                                                     \
    {                                                                                         \
        CUresult result_ = entry_begin(needs);                                                \
        return entry_end(result_ ? result_ : body arguments);                                 \
    }                                                                                         \
    _Static_assert(__builtin_types_compatible_p(type, __typeof__(&exported_##symbol)), name); \
    static const struct entry_point entry_##symbol = {name, version, (needs)&PER_THREAD,      \
                                                      (void *)exported_##symbol};             \
    static const struct entry_point *const listed_##symbol                                    \
        __attribute__((used, retain, section("entry_points"))) = &entry_##symbol;

/* Heads the body of `name` at an ABI version. Its symbol is `name` followed by `suffix`. */
#define ENTRY(needs, name, suffix, version, parameters, arguments)                             \
    static CUresult do_##name##suffix parameters;                                              \
    EXPORT_AS(needs, do_##name##suffix, #name, name##suffix, PFN_##name##_v##version, version, \
              parameters, arguments)                                                           \
    static CUresult do_##name##suffix parameters

/* The same with its per-thread twin, whose symbol ends in `twin` and came no earlier than 7000. */
#define STREAM_ENTRY(needs, name, suffix, version, twin, parameters, arguments)                    \
    static CUresult do_##name##suffix parameters;                                                  \
    EXPORT_AS(needs, do_##name##suffix, #name, name##suffix, PFN_##name##_v##version, version,     \
              parameters, arguments)                                                               \
    EXPORT_AS((needs) | PER_THREAD, do_##name##suffix, #name, name##suffix##twin,                  \
              PFN_##name##_v##version, (version) < 7000 ? 7000 : (version), parameters, arguments) \
    static CUresult do_##name##suffix parameters

#endif
