#include "ckpt/tracker.h"

#include "base/hash.h"
#include "ckpt/checkpoint.h"

static uint64_t granule_count(const struct region *region)
{
    return divide_up(region->view.layout.bytes, region->view.layout.shape.unit_bytes);
}

static uint64_t contents_bytes(const struct region *region)
{
    return region->tracker == CONCORDIA_TRACK_SHADOW
               ? whole_words(region->view.layout.bytes)
               : granule_count(region) * sizeof(struct hash128);
}

static uint64_t bitmap_bytes(const struct region *region)
{
    return whole_words(divide_up(granule_count(region), 8));
}

static uint64_t batches_bytes(const struct region *region)
{
    return whole_words(divide_up(granule_count(region), BATCH_UNITS) * sizeof(uint32_t));
}

static int open_on_device(struct region *region)
{
    struct executor *executor = region->checkpoint->device->executor;
    uint64_t found = contents_bytes(region);
    uint64_t bitmap = found + whole_words(granule_count(region) * sizeof(uint64_t));
    uint64_t batches = bitmap + bitmap_bytes(region), list = batches + batches_bytes(region);
    uint64_t end = list + whole_words(granule_count(region) * sizeof(uint32_t));

    struct context_visit visit;
    int status = executor_enter(executor, &visit);
    if (status)
        return status;
    CUdeviceptr base;
    status = device_allocate(executor, end, &base);
    if (!status)
        region->scan =
            (struct scan_state){base, base + found, base + bitmap, base + batches, base + list};
    if (!status && region_is_traced(region))
        tracing_add_region(region->checkpoint);
    driver_leave(&visit);
    return status;
}

int tracker_open(struct region *region)
{
    if (!region_is_scanned(region))
        return CONCORDIA_OK;
    if (region->view.on_device)
        return open_on_device(region);
    /* One granule more, in which a scan gathers those that are not contiguous. */
    region->contents = calloc(1, contents_bytes(region) + region->view.layout.shape.unit_bytes);
    return region->contents ? random_fill(&region->hash_seed, sizeof region->hash_seed)
                            : fail_memory();
}

void tracker_close(struct region *region)
{
    struct context_visit visit;
    free(region->contents);
    if (region->scan.contents && region_is_traced(region))
        tracing_remove_region(region->checkpoint);
    if (region->scan.contents &&
        executor_enter(region->checkpoint->device->executor, &visit) == CONCORDIA_OK) {
        device_release(region->checkpoint->device->executor, region->scan.contents);
        driver_leave(&visit);
    }
}

/* Stores `now` in `kept`, and says whether it differed. */
static bool remember(void *kept, const void *now, size_t length)
{
    bool differs = memcmp(kept, now, length) != 0;
    if (differs)
        memcpy(kept, now, length);
    return differs;
}

void tracker_scan_host(struct region *region,
                       void (*changed)(struct region *region, uint64_t start, uint64_t end))
{
    const struct layout *layout = &region->view.layout;
    char *contents = region->contents, *spare = contents + contents_bytes(region);
    for (uint64_t granule = 0, start = 0; start < layout->bytes; granule++) {
        uint64_t length = min_u64(layout->shape.unit_bytes, layout->bytes - start);
        const void *bytes = view_bytes(&region->view, start, spare, length);
        bool differs;
        if (region->tracker == CONCORDIA_TRACK_SHADOW) {
            differs = remember(contents + start, bytes, length);
        } else {
            struct hash128 hash = hash128(bytes, length, region->hash_seed);
            differs = remember(contents + granule * sizeof hash, &hash, sizeof hash);
        }
        if (differs && changed)
            changed(region, start, start + length);
        start += length;
    }
}

static int clear_selection(const struct region *region, CUstream stream)
{
    return driver_check(
        cu.MemsetD8Async(region->scan.bitmap, 0, region->scan.list - region->scan.bitmap, stream),
        "clear a bitmap");
}

static int prime_on_device(struct region *region, CUstream stream)
{
    struct device *device = region->checkpoint->device;
    struct flight *flight;
    plan_reset(&device->builder);
    int status = clear_selection(region, stream);
    if (!status)
        status = plan_add_scan(&device->builder, &region->view.layout, region->handler, JOB_PRIME,
                               &region->scan, NO_RESEND);
    if (!status)
        status = lane_acquire(&device->lane, 0, &flight);
    if (status)
        return status;
    status = lane_launch(&device->lane, flight, FLIGHT_PRIME, &device->builder, &stream, 1);
    if (!status)
        status = lane_await(&device->lane, flight);
    lane_release(&device->lane, flight);
    return status;
}

int tracker_prime(struct region *region, CUstream stream)
{
    if (!region || !region_is_scanned(region))
        return CONCORDIA_OK;
    if (region->view.on_device)
        return prime_on_device(region, stream);
    tracker_scan_host(region, NULL);
    return CONCORDIA_OK;
}

int tracker_forget(struct region *region, CUstream stream)
{
    if (!region)
        return CONCORDIA_OK;
    const struct scan_state *scan = &region->scan;
    return driver_check(cu.MemsetD8Async(scan->contents, 0, scan->list - scan->contents, stream),
                        "clear a region's hashes");
}

int tracker_expect(struct region *region, uint64_t first_granule, const struct hash128 *hashes,
                   size_t count, CUstream stream)
{
    if (!region)
        return CONCORDIA_OK;
    return driver_check(cu.MemcpyHtoDAsync(region->scan.contents + first_granule * sizeof *hashes,
                                           hashes, count * sizeof *hashes, stream),
                        "upload a region's hashes");
}
