/* The public functions for regions. A concordia_region is a struct region. */
#include "api/handle.h"
#include "recovery/restore.h"

static concordia_store *store_of(const concordia_region *region)
{
    return (concordia_store *)((const struct region *)region)->checkpoint;
}

static int enter_region(const concordia_region *region, enum access access)
{
    return region ? handle_enter(store_of(region), access) : check_given(region, "region");
}

int concordia_region_open(concordia_store *store, const char *name,
                          const struct concordia_view *view, enum concordia_tracker tracker,
                          uint32_t granule, concordia_region **opened)
{
    struct region *region = NULL;
    int status = check_name(name);
    if (!status)
        status = check_struct(view, sizeof *view, "concordia_view");
    if (!status)
        status = handle_enter(store, PREPARING);
    if (!status)
        status = handle_leave(
            store, region_open(&store->checkpoint, name, view, tracker, granule, &region));
    if (opened)
        *opened = (concordia_region *)region;
    return status;
}

int concordia_region_close(concordia_region *region)
{
    int status = region ? enter_region(region, PREPARING) : CONCORDIA_OK;
    if (status || !region)
        return status;
    concordia_store *store = store_of(region);
    return handle_leave(store, region_close((struct region *)region));
}

int concordia_restore(concordia_store *store, concordia_stream stream,
                      struct concordia_point *point)
{
    int status = handle_enter(store, PREPARING);
    if (status)
        return status;
    if (store->standby) {
        standby_fill_and_take_over(store->standby, store->group, stream);
        handle_announce(store);
        status = restore_filled_regions(&store->checkpoint, stream);
    } else {
        status = restore_regions(&store->checkpoint, stream);
    }
    if (point)
        *point = status ? (struct concordia_point){0} : store_sealed(store->checkpoint.store);
    return handle_leave(store, status);
}

int concordia_mark(concordia_region *region, uint64_t first_entry, uint64_t count)
{
    int status = enter_region(region, WRITING);
    if (status)
        return status;
    return handle_leave(store_of(region), region_mark((struct region *)region, first_entry, count));
}

int concordia_mark_device(concordia_region *region, concordia_address entries, uint64_t count,
                          uint32_t width)
{
    int status = enter_region(region, WRITING);
    if (status)
        return status;
    return handle_leave(store_of(region),
                        region_mark_device((struct region *)region, entries, count, width));
}
