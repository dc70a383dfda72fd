#include "interpose/memory/baseline.h"

#include "base/driver.h"
#include "base/error.h"
#include "base/util.h"
#include "interpose/memory/blocks.h"
#include "pkernel/granule_hash.h"

#define COPIES_MAX 16384 /* 64 MiB of them, in all allocations */

enum granule_state {
    GRANULE_UNTOUCHED,
    GRANULE_COPIED, /* uploaded in part, so its bytes are kept for the upload that may follow */
    GRANULE_UPLOADED
};

struct copy {
    struct span granule;
    unsigned char bytes[BASELINE_GRANULE];
};

struct baseline {
    uint64_t bytes;
    struct spans copies;
    struct baseline_changes changes;
    bool is_zeroed;
    bool zeros_are_news;
    unsigned char states[];
};

static const unsigned char zeros[BASELINE_GRANULE];
static size_t copy_count;

static uint64_t granule_count(const struct baseline *baseline)
{
    return divide_up(baseline->bytes, BASELINE_GRANULE);
}

static uint64_t granule_bytes(const struct baseline *baseline, uint64_t granule)
{
    return min_u64(BASELINE_GRANULE, baseline->bytes - granule * BASELINE_GRANULE);
}

static int baseline_of(struct block *block, struct baseline **baseline)
{
    const void *key;
    int status = granule_hash_key(&key);
    if (!status && !block->baseline) {
        block->baseline = calloc(1, sizeof **baseline + divide_up(block->bytes, BASELINE_GRANULE));
        if (!block->baseline)
            return fail_memory();
        block->baseline->bytes = block->bytes;
    }
    *baseline = block->baseline;
    return status;
}

static int make_hashes(struct baseline *baseline)
{
    struct baseline_changes *changes = &baseline->changes;
    if (!changes->hashes)
        changes->hashes = calloc(granule_count(baseline), sizeof *changes->hashes);
    return changes->hashes ? CONCORDIA_OK : fail_memory();
}

static void drop_copy(struct baseline *baseline, struct copy *copy)
{
    spans_remove(&baseline->copies, &copy->granule);
    free(copy);
    copy_count--;
}

/* NULL: what the granule holds is not known. */
static struct copy *copy_of(struct baseline *baseline, uint64_t granule)
{
    if (baseline->states[granule] == GRANULE_COPIED)
        return spans_find(&baseline->copies, span_of(granule, 1));
    if (baseline->states[granule] != GRANULE_UNTOUCHED || !baseline->is_zeroed ||
        copy_count == COPIES_MAX)
        return NULL;
    struct copy *copy = calloc(1, sizeof *copy);
    if (copy)
        copy->granule = span_of(granule, 1);
    if (!copy || !spans_add(&baseline->copies, &copy->granule)) {
        free(copy);
        return NULL;
    }
    copy_count++;
    return copy;
}

static struct hash128 upload_within(struct baseline *baseline, uint64_t granule, uint64_t offset,
                                    const void *bytes, uint64_t length)
{
    uint64_t whole = granule_bytes(baseline, granule);
    struct copy *copy = bytes && length < whole ? copy_of(baseline, granule) : NULL;
    if (copy) {
        baseline->states[granule] = GRANULE_COPIED;
        memcpy(copy->bytes + offset, bytes, length);
        return granule_hash(copy->bytes, whole);
    }
    if (baseline->states[granule] == GRANULE_COPIED)
        drop_copy(baseline, copy_of(baseline, granule));
    baseline->states[granule] = GRANULE_UPLOADED;
    return bytes && length == whole ? granule_hash(bytes, whole) : (struct hash128){0};
}

static int upload(struct baseline *baseline, uint64_t offset, const char *bytes, uint64_t length)
{
    struct baseline_changes *changes = &baseline->changes;
    int status = make_hashes(baseline);
    if (!status)
        status = ranges_add(&changes->granules, offset / BASELINE_GRANULE,
                            divide_up(offset + length, BASELINE_GRANULE));
    for (uint64_t done = 0, piece; done < length && !status; done += piece) {
        uint64_t granule = (offset + done) / BASELINE_GRANULE;
        uint64_t skip = (offset + done) % BASELINE_GRANULE;
        piece = min_u64(length - done, BASELINE_GRANULE - skip);
        changes->hashes[granule] =
            upload_within(baseline, granule, skip, bytes ? bytes + done : NULL, piece);
    }
    changes->uploaded_bytes += length;
    return status;
}

int baseline_upload(CUdeviceptr address, const void *bytes, uint64_t length)
{
    struct baseline *baseline;
    blocks_lock();
    struct block *block = block_at(&blocks.addresses, address);
    int status = block && length <= block->span.end - address
                     ? baseline_of(block, &baseline)
                     : fail(CONCORDIA_INVALID, "an allocation was freed during an upload to it");
    if (!status)
        status = upload(baseline, address - block->span.start, bytes, length);
    blocks_unlock();
    return status;
}

/* Into `bytes`, or else fills the memory with zeros. */
static int touch_device(struct context *context, CUdeviceptr address, void *bytes, uint64_t length)
{
    struct context_visit visit;
    CUstream stream;
    int status = driver_enter(context->handle, &visit);
    if (status)
        return status;
    CUresult result = context_own_stream(context, &stream);
    if (!result)
        result = bytes ? cu.MemcpyDtoHAsync(bytes, address, length, stream)
                       : cu.MemsetD8Async(address, 0, length, stream);
    if (!result)
        result = cu.StreamSynchronize(stream);
    driver_leave(&visit);
    return driver_check(result, bytes ? "read a variable" : "clear an allocation");
}

int baseline_fill_with_zeros(struct context *context, CUdeviceptr address, uint64_t bytes)
{
    struct baseline *baseline;
    int status = touch_device(context, address, NULL, bytes);
    blocks_lock();
    struct block *block = status ? NULL : block_at(&blocks.addresses, address);
    if (block && !(status = baseline_of(block, &baseline)))
        baseline->is_zeroed = baseline->zeros_are_news = true;
    blocks_unlock();
    return status;
}

/* After a failure the memory is merely logged. */
void baseline_read(struct context *context, CUdeviceptr address, uint64_t bytes)
{
    void *contents = malloc(bytes);
    if (contents && touch_device(context, address, contents, bytes) == CONCORDIA_OK)
        baseline_upload(address, contents, bytes);
    free(contents);
}

static int add_zeros(struct baseline *baseline)
{
    struct baseline_changes *changes = &baseline->changes;
    uint64_t last = granule_count(baseline) - 1;
    int status = make_hashes(baseline);
    if (status)
        return status;
    struct hash128 whole = granule_hash(zeros, BASELINE_GRANULE);
    for (uint64_t granule = 0; granule <= last; granule++)
        if (baseline->states[granule] == GRANULE_UNTOUCHED)
            changes->hashes[granule] =
                granule < last ? whole : granule_hash(zeros, granule_bytes(baseline, last));
    return ranges_add(&changes->granules, 0, last + 1);
}

int baseline_take(CUdeviceptr address, struct baseline_changes *changes)
{
    int status = CONCORDIA_OK;
    *changes = (struct baseline_changes){0};
    blocks_lock();
    const struct block *block = block_at(&blocks.addresses, address);
    struct baseline *baseline = block ? block->baseline : NULL;
    if (baseline) {
        status = baseline->zeros_are_news ? add_zeros(baseline) : CONCORDIA_OK;
        *changes = baseline->changes;
        baseline->changes = (struct baseline_changes){0};
        baseline->zeros_are_news = false;
    }
    blocks_unlock();
    ranges_merge(&changes->granules);
    return status;
}

void baseline_changes_free(struct baseline_changes *changes)
{
    free(changes->granules.items);
    free(changes->hashes);
}

void baseline_free(struct baseline *baseline)
{
    if (!baseline)
        return;
    for (struct copy *copy; (copy = spans_find(&baseline->copies, span_of(0, UINT64_MAX)));)
        drop_copy(baseline, copy);
    baseline_changes_free(&baseline->changes);
    free(baseline);
}
