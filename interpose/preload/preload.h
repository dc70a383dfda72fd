/*
 * libconcordia-preload.so leads a program's driver calls to the runtime's hooks. It is a guest in
 * every process of a job, shells and compilers included, and keeps these rules:
 *
 * 1. It needs libc and nothing else, and has no constructor, thread or file of its own.
 * 2. It loads the runtime at the first hooked call, never during a lookup. It never loads a driver.
 * 3. It takes no lock, so it can be re-entered, forked, and called under the loader's lock.
 * 4. A lookup finds something exactly if it would have without us, and dlerror says the same.
 * 5. It replaces only a function whose ABI it knows, and forwards to the very pointer it replaced.
 * 6. If the runtime cannot be had it says so once and passes every call through. Only
 *    CONCORDIA_STRICT makes it end the process.
 *
 * What the program holds in place of a driver function is a door. Each entry point has one that is
 * exported and a few that lookups hand out, each bound for good to one target.
 */
#ifndef INTERPOSE_PRELOAD_H
#define INTERPOSE_PRELOAD_H

#include <stdbool.h>

#include "interpose/contract.h"

/* Doors for the driver's export, for its resolver's answer, and for another interposer's. */
#define SPARE_DOORS 3

struct entry_point {
    const char *name;   /* for cuGetProcAddress */
    const char *symbol; /* for dlsym */
    int version;
    bool per_thread;
    void *doors[SPARE_DOORS];
};

/* ---- doors.c ---- */

extern const struct entry_point entry_points[ENTRY_COUNT];

/* A door that leads to `target`; or `target`, if it is NULL, a door itself, or one too many. */
void *door_to(enum entry entry, void *target);

/* ---- resolver.c: the two forms of cuGetProcAddress, which ask `driver` first ---- */

CUresult resolve(void *driver, const char *name, void **function, int version, cuuint64_t flags);
CUresult resolve_v2(void *driver, const char *name, void **function, int version, cuuint64_t flags,
                    CUdriverProcAddressQueryResult *status);

/* ---- runtime.c ---- */

/* As interpose_router, attaching the runtime first if that has not been tried. */
void *runtime_route(enum entry entry, void *target);

/* ---- loader.c: questions to the dynamic loader ---- */

typedef void *dlsym_function(void *handle, const char *name);

/* libc's dlsym; and the one that would be called without us, which may be another interposer's. */
dlsym_function *libc_dlsym(void);
dlsym_function *next_dlsym(void);

/* The loaded object that holds `address`, or NULL; and this library. */
struct link_map *object_at(const void *address);
struct link_map *own_object(void);

/* Looks in the loaded object `path` and its dependencies. Loads nothing. */
void *find_in_loaded(const char *path, const char *symbol);

/* ---- dlsym.c, for the stub in dlsym_stub.c ---- */

/* Returned in two registers. The stub jumps to `pass_to`, or returns `answer` if that is NULL. */
struct verdict {
    dlsym_function *pass_to;
    void *answer;
};

struct verdict dlsym_judge(void *handle, const char *name, const void *caller);

#endif
