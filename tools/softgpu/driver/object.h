/* Everything that a client holds a handle to. A stale or made-up handle is found out, not used. */
#ifndef SOFTGPU_DRIVER_OBJECT_H
#define SOFTGPU_DRIVER_OBJECT_H

#include <stddef.h>

/* One for each kind of object. `finish` releases the object and whatever it holds. */
struct kind {
    void (*finish)(void *object);
};

/* Heads each object. It is destroyed with its owner, if it has one. */
struct object {
    const struct kind *kind;
    struct object *owner, *first_child;
    struct object *next, **link; /* among its owner's children */
};

/* Zeroed but for its head. */
void *object_create(const struct kind *kind, size_t size, void *owner)
    __attribute__((returns_nonnull));
void object_destroy(void *handle);
void object_destroy_children(void *handle);

/* The handle if it is a living object of this kind, or else NULL. */
void *object_find(const struct kind *kind, const void *handle);

/* The owner's next child of this kind; the first if `after` is NULL. */
void *object_next(const void *owner, const struct kind *kind, const void *after);

#endif
