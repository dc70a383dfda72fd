#include "tools/softgpu/driver/object.h"

#include <search.h>
#include <stdint.h>

#include "tools/softgpu/support.h"

static void *living; /* a tree of addresses */

static int compare(const void *left, const void *right)
{
    return ((uintptr_t)left > (uintptr_t)right) - ((uintptr_t)left < (uintptr_t)right);
}

void *object_create(const struct kind *kind, size_t size, void *owner)
{
    struct object *object = allocate(size);

    object->kind = kind;
    object->owner = owner;
    if (owner) {
        object->link = &object->owner->first_child;
        object->next = *object->link;
        if (object->next)
            object->next->link = &object->next;
        *object->link = object;
    }
    must_have(tsearch(object, &living, compare));
    return object;
}

void object_destroy_children(void *handle)
{
    const struct object *object = handle;

    while (object->first_child)
        object_destroy(object->first_child);
}

void object_destroy(void *handle)
{
    struct object *object = handle;

    object_destroy_children(object);
    if (object->link)
        *object->link = object->next;
    if (object->next)
        object->next->link = object->link;
    tdelete(object, &living, compare);
    object->kind->finish(object);
}

void *object_find(const struct kind *kind, const void *handle)
{
    struct object **found = tfind(handle, &living, compare);

    return found && (*found)->kind == kind ? *found : NULL;
}

void *object_next(const void *owner, const struct kind *kind, const void *after)
{
    struct object *child =
        after ? ((const struct object *)after)->next : ((const struct object *)owner)->first_child;

    while (child && child->kind != kind)
        child = child->next;
    return child;
}
