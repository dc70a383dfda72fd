#include "ckpt/checkpoint.h"

#include "base/files.h"
#include "base/text.h"
#include "store/inspect.h"

int checkpoint_locate(struct checkpoint *checkpoint, const struct concordia_options *options,
                      struct store_location *location)
{
    const struct settings *settings = &checkpoint->settings;
    *location = (struct store_location){0};
    int status = settings_read(&checkpoint->settings);
    if (status)
        return status;
    const char *named = options->path ? options->path : settings->store;
    *location = (struct store_location){
        .request = {.mode = options->flags & CONCORDIA_OPEN_READ_ONLY ? STORE_READ
                            : options->flags & CONCORDIA_OPEN_FRESH   ? STORE_WRITE_FRESH
                                                                      : STORE_WRITE,
                    .identity = options->identity,
                    .capacity = options->capacity ? options->capacity : settings->size,
                    .epoch = options->epoch,
                    .keep = options->keep,
                    .hold_ms = settings->hold_ms,
                    .overwrite =
                        named && settings->overwrite && strcmp(settings->overwrite, named) == 0},
        .is_programs = options->path,
        .is_default = !named};
    status =
        named ? path_anchor(named, &location->path) : store_default_path(NULL, &location->path);
    location->request.path = location->path;
    return status;
}

int checkpoint_open_store(struct checkpoint *checkpoint, const struct store_location *location)
{
    struct store_request request = location->request;
    int status = store_open(&request, &checkpoint->store);
    /* An engine may have been logged automatically before now, which must not keep it out. */
    if (status == CONCORDIA_IDENTITY && request.mode == STORE_WRITE && !location->is_programs &&
        store_is_automatic(request.path)) {
        request.mode = STORE_WRITE_FRESH;
        status = store_open(&request, &checkpoint->store);
    }
    return status;
}

int checkpoint_begin_writing(struct checkpoint *checkpoint)
{
    checkpoint->last_step = store_sealed(checkpoint->store).step;
    return cleaner_start(checkpoint->store);
}

int checkpoint_start(struct checkpoint *checkpoint, const struct store_location *location)
{
    struct store *store = checkpoint->store;
    /* It holds memory after the program has gone, under a name that nobody chose. */
    if (location->is_default && store->created)
        notice("created a store of %s, which stays until you remove it: %s",
               size_text(store->superblock.capacity).text, store->medium.path);
    int status = store->writer ? checkpoint_begin_writing(checkpoint) : CONCORDIA_OK;
    return status ? status : sealer_start(&checkpoint->sealer, store, &checkpoint->settings);
}

int checkpoint_open(struct checkpoint *checkpoint, const struct concordia_options *options)
{
    struct store_location location;
    int status = checkpoint_locate(checkpoint, options, &location);
    if (!status)
        status = checkpoint_open_store(checkpoint, &location);
    if (!status) {
        status = checkpoint_start(checkpoint, &location);
        if (status)
            store_close(checkpoint->store, true);
    }
    free(location.path);
    return status;
}

int checkpoint_close(struct checkpoint *checkpoint)
{
    sealer_drain(&checkpoint->sealer);
    if (checkpoint->device)
        device_publish_counters(checkpoint->device);
    for (struct region *region = region_next(checkpoint, NULL), *next; region; region = next) {
        next = region_next(checkpoint, region);
        region_free(region);
    }
    table_clear(&checkpoint->regions, free);
    table_clear(&checkpoint->projections, free);
    epoch_clear(&checkpoint->next, checkpoint->store);
    sealer_stop(&checkpoint->sealer);
    store_close(checkpoint->store, !checkpoint->device || device_close(checkpoint->device));
    return sealer_check(&checkpoint->sealer);
}

int checkpoint_admit_view(struct checkpoint *checkpoint, const struct view *view)
{
    if (!view->on_device)
        return CONCORDIA_OK;
    int status =
        checkpoint->device ? CONCORDIA_OK : device_open(checkpoint->store, &checkpoint->device);
    if (status)
        return status;
    return device_check_memory(checkpoint->device, view->layout.bases, view->layout.base_count,
                               view->layout.span, "the view");
}

int checkpoint_acknowledge(struct checkpoint *checkpoint)
{
    if (!checkpoint->sealer.failed)
        return CONCORDIA_OK;
    sealer_drain(&checkpoint->sealer);
    int status = sealer_acknowledge(&checkpoint->sealer);
    if (status)
        return status;
    epoch_clear(&checkpoint->next, checkpoint->store);
    changes_forget(checkpoint, UINT64_MAX);
    store_recover_room(checkpoint->store,
                       !checkpoint->device || lane_is_quiet(&checkpoint->device->lane));
    store_unpin_all(checkpoint->store);
    for (struct region *region = NULL; (region = region_next(checkpoint, region));)
        region_resend(region, checkpoint->sealer.sealed);
    checkpoint->last_step = store_sealed(checkpoint->store).step;
    return CONCORDIA_OK;
}
