/* A library that is opened on first use, so that we run where it is missing. */
#ifndef BASE_LIBRARY_H
#define BASE_LIBRARY_H

#include <stdatomic.h>

#define LIBRARY_ENTRY_POINTS_MAX 20

struct library {
    const char *file;
    const char *purpose; /* completes "is needed ..." */
    struct {
        const char *name;
        void *slot;                           /* a function pointer, which loading fills */
    } entry_points[LIBRARY_ENTRY_POINTS_MAX]; /* ends at one with no name */
    void (*start)(void);                      /* called once they are filled; may be NULL */
    atomic_bool is_loaded;
};

/* For a file with one library: defines `library`, and `lib`, which has a pointer for each entry. */
#define LIBRARY_DEFINE(file, purpose, ENTRY_POINTS) \
    static struct {                                 \
        ENTRY_POINTS(LIBRARY_POINTER)               \
    } lib;                                          \
    static struct library library = {file, purpose, .entry_points = {ENTRY_POINTS(LIBRARY_ENTRY)}}
#define LIBRARY_POINTER(name) __typeof__(name) *(name);
#define LIBRARY_ENTRY(name) {#name, &lib.name},

/* It may need the dynamic loader's lock, so hold none of ours. */
int library_load(struct library *library);

#endif
