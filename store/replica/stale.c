#include "store/replica/stale.h"

#include "base/error.h"
#include "base/util.h"

int stale_add(struct table *stale, const char *name, uint64_t start, uint64_t end)
{
    struct stale_object *object = (struct stale_object *)table_find(stale, name);
    if (!object && !(object = table_add(stale, offsetof(struct stale_object, name), name)))
        return fail_memory();
    return ranges_add(&object->ranges, start, end);
}

static void release(void *node)
{
    free(((struct stale_object *)node)->ranges.items);
    free(node);
}

void stale_forget(struct table *stale, const char *name)
{
    struct table_node *node = table_find(stale, name);
    if (!node)
        return;
    table_remove(stale, node);
    release(node);
}

void stale_clear(struct table *stale)
{
    table_clear(stale, release);
}
