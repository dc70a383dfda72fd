/*
 * libconcordia-preload.so leads a program's driver calls to the runtime's hooks. It is a guest in
 * every process of a job, shells and compilers included, and keeps these rules:
 *
 * 1. It needs libc and nothing else, and has no constructor, thread or file of its own.
 * 2. It loads the runtime at the first hooked call, never during a lookup. It never loads a driver.
 * 3. It takes no lock, so it can be re-entered, forked, and called under the loader's lock.
 * 4. A lookup finds something exactly if it would have without us, and dlerror says the same.
 * 5. It hooks only a function whose ABI it knows, and forwards to the very pointer it replaced.
 * 6. If the runtime cannot be had it says so once and passes every call through. Only
 *    CONCORDIA_STRICT makes it end the process.
 *
 * What the program holds in place of a driver function is a door, bound for good to one target.
 * Each entry point has one that is exported and a few that lookups hand out. A stranger's door (see
 * interpose/loader/strangers.h) only notes that it was used. NCCL's functions have doors too, but
 * none is exported (see interpose/nccl/rebinding.h).
 */
#ifndef INTERPOSE_PRELOAD_H
#define INTERPOSE_PRELOAD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "interpose/table/contract.h"

/* The default model would call into the loader, which may allocate. */
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/* ---- names.c: the tables. A name is a symbol without its suffixes. ---- */

/* It holds no pointer, so that the loader has nothing to relocate in a process without CUDA. */
struct entry_point {
    char symbol[59];
    bool per_thread;
    int version;
};

extern const struct entry_point entry_points[ENTRY_COUNT];

/* Whether it starts with "cu" and a capital. Calls nothing. */
bool looks_like_the_drivers(const char *symbol);

/* The row of a symbol; and the last row of a name that precedes `entry`. ENTRY_COUNT if none. */
enum entry entry_of(const char *symbol);
enum entry entry_before(enum entry entry, const char *name, size_t length);

/* The row of one of NCCL's symbols, or NCCL_ENTRY_COUNT. Calls nothing for another's symbol. */
enum nccl_entry nccl_entry_of(const char *symbol);

bool is_harmless(const char *name, size_t length);
bool is_stranger(const char *symbol);

/* ---- door_stubs.c: each row's spare doors and its exported one, the strangers', and NCCL's ----
 */

/* For the driver's export, for its resolver's answer, and for another interposer's. */
#define SPARE_DOORS 3
#define STRANGER_DOORS 512
#define DOOR_BYTES 16

extern char doors[][DOOR_BYTES] __attribute__((visibility("hidden")));

/* ---- doors.c ---- */

/*
 * These return a door that leads to `target`; or `target`, if it is NULL or that door itself. When
 * all doors are taken they return it too, and it counts as a stranger that was called. `version` is
 * what the resolver was asked for, or 0.
 */
void *door_to(enum entry entry, void *target);
void *door_to_stranger(const char *name, int version, void *target);

/* The same, but running out of doors only sets `nccl_lacks_doors`. */
void *door_to_nccl(enum nccl_entry entry, void *target);

/* Some calls cannot be seen from now on, which counts as a stranger that was called. */
void note_unwatched(const char *why, const char *name);

/* For the stubs: where to jump, with the program's arguments, from an address within a door. */
void *door_enter(uintptr_t address);

/* ---- resolver.c ---- */

/* As interpose_router, for the two forms of cuGetProcAddress. */
void *resolver_route(enum entry entry, void *target);

/* ---- runtime.c ---- */

extern struct interpose_preload shared;

/* As interpose_router, attaching the runtime first if that has not been tried. */
void *runtime_route(enum entry entry, void *target);
void *runtime_route_nccl(enum nccl_entry entry, void *target);

/* Lets the runtime, if it is attached, look at what has been loaded. */
void runtime_show_loads(void);

/* ---- loader.c: questions to the dynamic loader ---- */

typedef void *dlsym_function(void *handle, const char *name);

/* libc's dlsym; and the one that would be called without us, which may be another interposer's. */
dlsym_function *libc_dlsym(void);
dlsym_function *next_dlsym(void);

int next_dlclose(void *library);

/* The loaded object that holds `address`, or NULL; and this library. */
struct link_map *object_at(const void *address);
struct link_map *own_object(void);

/* Looks in the loaded object `path` and its dependencies. Loads nothing. */
void *find_in_loaded(const char *path, const char *symbol);

bool driver_has_function(const char *symbol);

/* ---- dlsym.c and plugins.c, for loader_stubs.c ---- */

/* Returned in two registers. The stub jumps to `pass_to`, or returns `answer` if that is NULL. */
struct verdict {
    void *pass_to;
    void *answer;
};

struct verdict dlsym_judge(void *handle, const char *name, const void *caller);
struct verdict dlopen_judge(const char *path, int flags, const void *caller);

#endif
