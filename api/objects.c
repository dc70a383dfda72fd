/* The public functions that change and read objects by name. */
#include "api/handle.h"
#include "recovery/restore.h"

static int enter_object(concordia_store *store, const char *name, enum access access)
{
    int status = check_name(name);
    return status ? status : handle_enter(store, access);
}

#define BUFFER_VIEW(bytes, length) \
    CONCORDIA_ROWS(CONCORDIA_MEMORY_HOST, &(concordia_address){(uintptr_t)(bytes)}, 1, 1, length)

int concordia_write_view(concordia_store *store, const char *name, uint64_t offset,
                         const struct concordia_view *view)
{
    int status = check_struct(view, sizeof *view, "concordia_view");
    if (!status)
        status = enter_object(store, name, WRITING);
    return status ? status
                  : handle_leave(store, changes_write(&store->checkpoint, name, offset, view));
}

int concordia_write(concordia_store *store, const char *name, uint64_t offset, const void *bytes,
                    size_t length)
{
    int status = length ? check_given(bytes, "buffer") : CONCORDIA_OK;
    return status ? status : concordia_write_view(store, name, offset, BUFFER_VIEW(bytes, length));
}

int concordia_truncate(concordia_store *store, const char *name, uint64_t size)
{
    int status = enter_object(store, name, WRITING);
    return status ? status : handle_leave(store, changes_truncate(&store->checkpoint, name, size));
}

int concordia_drop(concordia_store *store, const char *name)
{
    int status = enter_object(store, name, WRITING);
    return status ? status : handle_leave(store, changes_drop(&store->checkpoint, name));
}

int concordia_set_cache(concordia_store *store, const char *name, int evictable)
{
    int status = enter_object(store, name, WRITING);
    return status ? status
                  : handle_leave(store, changes_set_cache(&store->checkpoint, name, evictable));
}

int concordia_read_view(concordia_store *store, const char *name, uint64_t offset,
                        const struct concordia_view *view, concordia_stream stream)
{
    int status = check_struct(view, sizeof *view, "concordia_view");
    if (!status)
        status = enter_object(store, name, READING);
    if (status)
        return status;
    return handle_leave(store, restore_view(&store->checkpoint, name, offset, view, stream));
}

int concordia_read(concordia_store *store, const char *name, uint64_t offset, void *bytes,
                   size_t length)
{
    int status = length ? check_given(bytes, "buffer") : CONCORDIA_OK;
    return status ? status
                  : concordia_read_view(store, name, offset, BUFFER_VIEW(bytes, length), NULL);
}

int concordia_size(concordia_store *store, const char *name, uint64_t *size)
{
    int status = check_given(size, "place for the size");
    if (!status)
        status = enter_object(store, name, READING);
    if (status)
        return status;
    sealer_drain(&store->checkpoint.sealer);
    struct object_facts facts;
    status = store_stat(store->checkpoint.store, name, &facts);
    *size = facts.size;
    return handle_leave(store, status);
}

int concordia_list(concordia_store *store,
                   int (*visit)(void *context, const char *name, uint64_t size), void *context)
{
    int status =
        visit ? handle_enter(store, READING) : fail(CONCORDIA_INVALID, "the visitor is NULL");
    if (status)
        return status;
    struct store_listing *listing;
    size_t count;
    sealer_drain(&store->checkpoint.sealer);
    status = handle_leave(store, store_list(store->checkpoint.store, &listing, &count));

    /* Unlocked, so that the visitor can read or drop what it is shown. */
    for (size_t i = 0;
         !status && i < count && !visit(context, listing[i].name, listing[i].facts.size); i++)
        continue;
    store_listing_free(listing, count);
    return status;
}
