#include "recovery/loader.h"

#include <signal.h>
#include <unistd.h>

/*
 * The device copies one batch while the next is verified, but stops copying to scatter each, and
 * waits for the first. So a long read has long batches, and at least this many.
 */
#define BATCHES_WANTED 16
#define BATCH_BYTES_MIN (4 * MIB)

#define PIECES_AT_ONCE 4096
#define FEW_COPIES 4 /* cost less than pinning a buffer, however short they are */

void loader_init(struct loader *loader, struct checkpoint *checkpoint, const struct view *view,
                 uint32_t handler, CUstream stream, struct load load)
{
    /* Only a writer knows that the room it reads is not reused between the check and the use. */
    *loader = (struct loader){checkpoint, load,
                              .bulk = {checkpoint->store, .in_place = checkpoint->store->writer},
                              .batches = {view, checkpoint->device, handler, .stream = stream}};
}

static int take_verified(void *context, uint64_t offset, const void *bytes, uint64_t length)
{
    const struct loader *loader = context;
    const struct load *load = &loader->load;
    offset -= load->start;
    int status = load->inspect ? load->inspect(load->context, offset, bytes, length) : CONCORDIA_OK;
    if (!status && !loader->batches.view->on_device)
        view_scatter(loader->batches.view, offset, bytes, length);
    return status;
}

/* Also where a drill's kill-restore strikes. */
static int verify_pieces(struct loader *loader)
{
    struct checkpoint *checkpoint = loader->checkpoint;
    uint64_t pieces = loader->bulk.count, bytes = loader->bulk.bytes;
    int status = bulk_run(&loader->bulk, loader->load.name, take_verified, loader);
    if (status || pieces == 0)
        return status;
    store_count(checkpoint->store, COUNTER_RESTORED_BYTES, bytes);
    const struct fault *fault = &checkpoint->settings.fault;
    if (fault->kind == FAULT_KILL_RESTORE && (checkpoint->restored_pieces += pieces) >= fault->at)
        kill(getpid(), SIGKILL);
    return CONCORDIA_OK;
}

static int send_batch(struct loader *loader)
{
    int status = verify_pieces(loader);
    return status || !loader->batches.filling ? status : batch_send(&loader->batches);
}

static int add_piece(struct loader *loader, const struct extent *piece, void *copy)
{
    const struct load *load = &loader->load;
    int status = load->announce ? load->announce(load->context, extent_start(piece) - load->start,
                                                 extent_bytes(piece))
                                : CONCORDIA_OK;
    return status ? status : bulk_add(&loader->bulk, piece, copy);
}

/* One read, and how far it has got. */
struct progress {
    struct store_cursor cursor;
    uint64_t batch_bytes;
};

static int pack(struct loader *loader, const struct progress *progress, uint64_t start,
                uint64_t length, unsigned char **place)
{
    int status = CONCORDIA_OK;
    if (!batch_has_room(&loader->batches, length)) {
        status = send_batch(loader);
        if (!status)
            status = batch_begin(&loader->batches, progress->batch_bytes, true);
    }
    return status ? status
                  : batch_pack(&loader->batches, start - loader->load.start, length, place);
}

static int pass_hole(struct loader *loader, const struct progress *progress, uint64_t start,
                     uint64_t end)
{
    if (!loader->load.zeroes_holes)
        return CONCORDIA_OK;
    if (!loader->batches.view->on_device) {
        view_scatter(loader->batches.view, start - loader->load.start, NULL, end - start);
        return CONCORDIA_OK;
    }
    for (uint64_t length; start < end; start += length) {
        unsigned char *place;
        length = min_u64(end - start, EXTENT_BYTES_MAX);
        int status = pack(loader, progress, start, length, &place);
        if (status)
            return status;
        memset(place, 0, length);
    }
    return CONCORDIA_OK;
}

/* Takes the next piece and the hole before it through the CPU. */
static int copy_piece(struct loader *loader, struct progress *progress)
{
    struct extent piece;
    uint64_t reached = progress->cursor.offset;
    if (!store_read_next(&progress->cursor, &piece))
        return pass_hole(loader, progress, reached, progress->cursor.end);
    unsigned char *place = NULL;
    int status = pass_hole(loader, progress, reached, extent_start(&piece));
    if (!status && loader->batches.view->on_device)
        status = pack(loader, progress, extent_start(&piece), extent_bytes(&piece), &place);
    if (!status)
        status = add_piece(loader, &piece, place);
    if (!status && loader->bulk.count == PIECES_AT_ONCE)
        status = verify_pieces(loader);
    return status;
}

static uint64_t live_start(const struct extent *piece)
{
    return piece->arena_offset + piece->dead_head;
}

/* How many pieces from here make a batch in so few runs that packing them would not pay, or 0. */
static size_t count_in_long_runs(const struct loader *loader, const struct progress *progress)
{
    const struct device *device = loader->batches.device;
    struct store_cursor ahead = progress->cursor;
    struct extent piece, last = {0};
    uint64_t count = 0, runs = 0, bytes = 0, reached = ahead.offset;
    bool has_more;
    for (; (has_more = store_read_next(&ahead, &piece)); count++) {
        bool follows = extent_start(&piece) == reached;
        bool is_new = !follows || live_start(&piece) != live_start(&last) + extent_bytes(&last);
        if (whole_words(bytes) + extent_bytes(&piece) > progress->batch_bytes ||
            runs + is_new > COPIES_MAX || (!follows && loader->load.zeroes_holes) ||
            (count > 0 && !device_shares_window(device, piece.arena_offset, last.arena_offset)))
            break;
        bytes = (is_new ? whole_words(bytes) : bytes) + extent_bytes(&piece);
        runs += is_new;
        reached = extent_end(&piece);
        last = piece;
    }
    return runs <= bytes / COPY_BYTES_MIN + (has_more ? 0 : FEW_COPIES) ? count : 0;
}

static int send_from_log(struct loader *loader, struct progress *progress, size_t count)
{
    const unsigned char *log = loader->checkpoint->store->medium.base;
    int status = send_batch(loader);
    if (!status)
        status = batch_begin(&loader->batches, progress->batch_bytes, false);
    struct extent piece;
    while (!status && count-- > 0 && store_read_next(&progress->cursor, &piece)) {
        status = batch_add(&loader->batches, extent_start(&piece) - loader->load.start,
                           log + live_start(&piece), extent_bytes(&piece));
        if (!status)
            status = add_piece(loader, &piece, NULL);
    }
    return status ? status : send_batch(loader);
}

static bool is_full(const struct loader *loader)
{
    return loader->batches.filling && !batch_has_room(&loader->batches, EXTENT_BYTES_MAX);
}

/* A batch that is not full stays, for the next read. */
static int copy_batch(struct loader *loader, struct progress *progress)
{
    int status = CONCORDIA_OK;
    while (!status && progress->cursor.offset < progress->cursor.end && !is_full(loader))
        status = copy_piece(loader, progress);
    if (status)
        return status;
    return is_full(loader) ? send_batch(loader) : verify_pieces(loader);
}

int loader_read(struct loader *loader, uint64_t offset, uint64_t length)
{
    struct store *store = loader->checkpoint->store;
    struct progress progress = {
        .batch_bytes =
            min_u64(max_u64(length / BATCHES_WANTED / MIB * MIB, BATCH_BYTES_MIN), INBOX_BYTES)};
    int status = store_read_begin(store, loader->load.name, loader->load.start + offset, length,
                                  &progress.cursor);
    if (status)
        return status;
    bool may_use_log = loader->load.is_one_read && store->writer &&
                       loader->batches.view->on_device && loader->batches.device->window_count > 0;
    bool uses_log = false;
    while (!status && progress.cursor.offset < progress.cursor.end) {
        size_t count = may_use_log ? count_in_long_runs(loader, &progress) : 0;
        uses_log |= count > 0;
        status = count ? send_from_log(loader, &progress, count) : copy_batch(loader, &progress);
    }
    /* Once the read has ended, the cleaner may move these bytes and hand out their room. */
    if (uses_log)
        status = batches_land(&loader->batches, status ? status : send_batch(loader));
    return store_read_end(&progress.cursor, status);
}

int loader_finish(struct loader *loader, int status)
{
    if (!status)
        status = send_batch(loader);
    bulk_free(&loader->bulk);
    return batches_land(&loader->batches, status);
}
