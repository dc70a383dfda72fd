#include "ckpt/device.h"

#include <inttypes.h>

#include "base/error.h"

/* Drivers refuse one registration of 512 GiB. A multiple of every segment size. */
#define WINDOW_BYTES (64 * GIB)

/* Pinned memory for an epoch of unknown size, where the GPU cannot write into the log. */
#define BUFFER_GUESS_BYTES (8 * MIB)

static_assert(PAYLOAD_ALIGNMENT % WORD_BYTES == 0, "the device stores whole words into grants");

static bool close_windows(struct device *device)
{
    bool closed = true;
    while (device->window_count > 0)
        closed &= pinned_unregister(device->executor, &device->windows[--device->window_count]);
    return closed;
}

static int open_windows(struct device *device)
{
    const struct store *store = device->store;
    /* The header stays out of the GPU's reach. */
    uint64_t start = segment_offset(&store->superblock, 0);
    uint64_t bytes = segment_offset(&store->superblock, store->superblock.segment_count) - start;
    device->windows = calloc(divide_up(bytes, WINDOW_BYTES), sizeof *device->windows);
    int status = device->windows ? CONCORDIA_OK : fail_memory();
    for (uint64_t done = 0; done < bytes && !status; done += WINDOW_BYTES) {
        status = pinned_register(device->executor, store->medium.base + start + done,
                                 min_u64(WINDOW_BYTES, bytes - done),
                                 &device->windows[device->window_count]);
        device->window_count += !status;
    }
    if (status)
        close_windows(device);
    return status;
}

int device_open(struct store *store, struct device **opened)
{
    struct device *device = malloc(sizeof *device);
    if (!device)
        return fail_memory();
    *device = (struct device){.store = store};
    struct context_visit visit;
    int status = executor_acquire(&device->executor);
    if (status) {
        free(device);
        return status;
    }
    status = executor_enter(device->executor, &visit);
    if (!status) {
        status = lane_open(&device->lane, device->executor);
        if (!status && store_may_write(store) && store->medium.traits.pinnable &&
            open_windows(device))
            notice("the GPU cannot write straight into %s (%s); the CPU will copy each delta",
                   store->medium.path, error_message());
        driver_leave(&visit);
    }
    if (status)
        device_close(device);
    else
        *opened = device;
    return status;
}

bool device_close(struct device *device)
{
    struct context_visit visit;
    bool quiet = device->window_count == 0;
    if (device->lane.executor && executor_enter(device->executor, &visit) == CONCORDIA_OK) {
        lane_close(&device->lane);
        quiet = close_windows(device);
        driver_leave(&visit);
    }
    executor_release(device->executor);
    plan_free(&device->builder);
    free(device->windows);
    free(device);
    return quiet;
}

bool device_shares_window(const struct device *device, uint64_t one, uint64_t other)
{
    uint64_t start = segment_offset(&device->store->superblock, 0);
    return (one - start) / WINDOW_BYTES == (other - start) / WINDOW_BYTES;
}

/* `known` is the allocation found last, which the next address is often in too. */
static CUresult check_range(uint64_t start, uint64_t end, struct pinned *known)
{
    /* Mapped virtual memory is many allocations side by side. */
    while (start < end) {
        if (start - known->device >= known->bytes) {
            CUresult result = cu.MemGetAddressRange(&known->device, &known->bytes, start);
            if (result || start - known->device >= known->bytes)
                return result ? result : CUDA_ERROR_NOT_FOUND;
        }
        start = known->device + known->bytes;
    }
    return CUDA_SUCCESS;
}

int device_check_memory(struct device *device, const uint64_t *addresses, size_t count,
                        uint64_t bytes, const char *what)
{
    CUcontext current = NULL;
    cu.CtxGetCurrent(&current);
    if (current && current != device->executor->context)
        return fail(CONCORDIA_INVALID,
                    "the store serves another CUDA context than the current one");

    struct context_visit visit;
    int status = executor_enter(device->executor, &visit);
    if (status)
        return status;
    struct pinned known = {0};
    for (size_t i = 0; i < count && !status; i++) {
        CUresult result = check_range(addresses[i], addresses[i] + bytes, &known);
        if (result == CUDA_ERROR_NOT_FOUND || result == CUDA_ERROR_INVALID_VALUE)
            status = fail(CONCORDIA_INVALID,
                          "%s covers %" PRIu64 " bytes from %#" PRIx64
                          ", which are not all allocated on the device",
                          what, bytes, addresses[i]);
        else
            status = driver_check(result, "look up device memory");
    }
    driver_leave(&visit);
    return status;
}

static void add_landings(struct device *device, const struct grant *grant)
{
    const unsigned char *first = device->windows[0].host;
    uint64_t bytes = device->builder.head.payload_bytes;
    for (uint64_t done = 0, piece; done < bytes; done += piece) {
        unsigned char *host = store_payload(device->store, grant, done, &piece);
        piece = min_u64(piece, bytes - done);
        plan_add_landing(&device->builder, host, piece, (uint64_t)(host - first) % WINDOW_BYTES);
    }
}

static int aim_at_log(struct device *device, const struct grant *grant)
{
    const struct superblock *superblock = &device->store->superblock;
    uint64_t *addresses;
    int status = plan_add_segments(&device->builder, grant->segment_count, &addresses);
    for (uint32_t i = 0; i < grant->segment_count && !status; i++) {
        uint64_t offset = (uint64_t)grant->segments[i] << superblock->segment_shift;
        addresses[i] = device->windows[offset / WINDOW_BYTES].device + offset % WINDOW_BYTES;
    }
    add_landings(device, grant);
    device->builder.head.segment_shift = superblock->segment_shift;
    device->builder.head.skew = grant->skew;
    return status;
}

static int aim_at_buffer(struct device *device, const struct flight *flight)
{
    uint64_t *address;
    int status = plan_add_segments(&device->builder, 1, &address);
    if (!status)
        *address = flight->buffer.device;
    plan_add_landing(&device->builder, flight->buffer.host, device->builder.head.payload_bytes,
                     false);
    device->builder.head.segment_shift = ONE_SEGMENT;
    return status;
}

/*
 * What to grant a scan, whose size is not known: the most it could need, if that is little of the
 * room. Otherwise each flight takes a smaller part of what is left, so that a full lane leaves
 * some. A delta that was too large keeps growing while it is pending, hence twice its size.
 */
static uint64_t guess_bytes(struct device *device)
{
    uint64_t room = store_room(device->store), share = device->builder.possible_bytes;
    if (share > room / 8)
        share = max_u64(room / (4 * (lane_flights_taken(&device->lane) + UINT64_C(1))),
                        segment_bytes(&device->store->superblock) / 2);
    if (device->window_count == 0)
        share = min_u64(share, BUFFER_GUESS_BYTES);
    return max_u64(device->builder.certain_bytes + device->builder.likely_bytes + share,
                   2 * device->needed_bytes);
}

int device_grant(struct device *device, struct grant *grant, struct flight **flight)
{
    struct plan_builder *builder = &device->builder;
    bool direct = device->window_count > 0;
    uint64_t least =
        max_u64(builder->certain_bytes, min_u64(device->needed_bytes, builder->possible_bytes));
    uint64_t most = builder->scans ? min_u64(builder->possible_bytes, guess_bytes(device)) : least;
    int status = store_grant(device->store, least, most, grant);
    if (!status)
        status = lane_acquire(&device->lane, direct ? 0 : grant->bytes, flight);
    if (status)
        return status;
    builder->head.capacity = grant->bytes;
    return direct ? aim_at_log(device, grant) : aim_at_buffer(device, *flight);
}

void device_land(struct device *device, const struct flight *flight, const struct grant *grant)
{
    if (device->window_count > 0)
        return;
    uint64_t bytes = flight->plan->total_bytes;
    for (uint64_t done = 0, piece; done < bytes; done += piece) {
        unsigned char *target = store_payload(device->store, grant, done, &piece);
        piece = min_u64(piece, bytes - done);
        memcpy(target, (const char *)flight->buffer.host + done, piece);
    }
    store_count(device->store, COUNTER_BOUNCED_BYTES, flight->plan->payload_bytes);
}

void device_publish_counters(struct device *device)
{
    static const enum counter exits[EXIT_CAUSES] = {
        [EXIT_WATCHDOG] = COUNTER_EXITS_WATCHDOG, [EXIT_SWAPPED] = COUNTER_EXITS_SWAPPED,
        [EXIT_PARKED] = COUNTER_EXITS_PARKED,     [EXIT_FOR_INLINE] = COUNTER_EXITS_FOR_INLINE,
        [EXIT_LIFETIME] = COUNTER_EXITS_LIFETIME, [EXIT_IDLE] = COUNTER_EXITS_IDLE};
    struct executor *executor = device->executor;
    for (int cause = 0; cause < EXIT_CAUSES; cause++)
        store_set(device->store, exits[cause], executor->control->exits[cause]);
    store_set(device->store, COUNTER_EXECUTOR_LAUNCHES, executor->spot.launch);
    store_set(device->store, COUNTER_WATCHDOG_TRIPS, executor->gates.trips);
    store_set(device->store, COUNTER_MODULE_LOADS, parking_module_loads());
    store_set(device->store, COUNTER_MODULES_REWRITTEN, parking_modules_rewritten());
}
