#include "ckpt/view.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/util.h"
#include "store/format.h"

static_assert(SHAPE_DIMS == CONCORDIA_VIEW_DIMS, "a shape holds a view's dimensions");

/* Sizes stick at this instead of overflowing, so one comparison at the end finds them. */
#define TOO_LARGE OBJECT_BYTES_MAX

static uint64_t times(uint64_t a, uint64_t b)
{
    return min_u64(multiply_saturating(a, b), TOO_LARGE);
}

static uint64_t plus(uint64_t a, uint64_t b)
{
    return min_u64(add_saturating(a, b), TOO_LARGE);
}

static int check_fields(const struct concordia_view *given)
{
    if (given->memory != CONCORDIA_MEMORY_HOST && given->memory != CONCORDIA_MEMORY_DEVICE)
        return fail(CONCORDIA_INVALID, "the view's memory is %u, neither host nor device",
                    given->memory);
    if (given->base_count == 0 || !given->bases)
        return fail(CONCORDIA_INVALID, "the view has no bases");
    if (given->row_bytes == 0)
        return fail(CONCORDIA_INVALID, "the view's row_bytes is 0");
    if (given->block_entries == 0 && (given->blocks || given->block_stride))
        return fail(CONCORDIA_INVALID, "the view has blocks, but its block_entries is 0");
    if (given->block_entries != 0 && given->block_stride == 0)
        return fail(CONCORDIA_INVALID, "the view has blocks, but its block_stride is 0");
    return CONCORDIA_OK;
}

static struct shape shape_of(const struct concordia_view *given)
{
    uint64_t entry_stride = given->entry_stride ? given->entry_stride : given->row_bytes;
    bool blocked = given->block_entries != 0;
    struct shape shape = {.row_bytes = given->row_bytes,
                          .entry_bytes = times(given->row_bytes, given->base_count),
                          .entry_stride = blocked ? entry_stride : 0,
                          .block_entries = blocked ? given->block_entries : 1,
                          .block_stride = blocked ? given->block_stride : entry_stride,
                          .has_block_table = given->blocks != NULL};
    for (int dim = 0; dim < SHAPE_DIMS; dim++) {
        shape.counts[dim] = max_u64(given->dims[dim].count, 1);
        shape.strides[dim] = shape.counts[dim] > 1 ? given->dims[dim].stride : 0;
        shape.entry_bytes = times(shape.entry_bytes, shape.counts[dim]);
    }
    return shape;
}

static int measure_span(struct view *view, const int32_t *blocks)
{
    const struct shape *shape = &view->layout.shape;
    uint64_t block_count = divide_up(view->entry_count, shape->block_entries);
    for (uint64_t i = blocks ? 0 : block_count - min_u64(block_count, 2); i < block_count; i++) {
        if (blocks && blocks[i] < 0)
            return fail(CONCORDIA_INVALID, "block %" PRIu64 " of the view is %d", i, blocks[i]);
        uint64_t entries =
            min_u64(shape->block_entries, view->entry_count - i * shape->block_entries);
        uint64_t last = plus(times(blocks ? (uint64_t)blocks[i] : i, shape->block_stride),
                             times(entries - 1, shape->entry_stride));
        view->layout.span = max_u64(view->layout.span, plus(last, shape->row_bytes));
    }
    for (int dim = 0; dim < SHAPE_DIMS && view->layout.span; dim++)
        view->layout.span =
            plus(view->layout.span, times(shape->counts[dim] - 1, shape->strides[dim]));
    view->layout.block_count = blocks ? block_count : 0;
    return CONCORDIA_OK;
}

static int check_reach(const struct view *view, const struct concordia_view *given)
{
    if (view->entry_bytes == TOO_LARGE || view->layout.bytes == TOO_LARGE ||
        view->layout.span == TOO_LARGE)
        return fail(CONCORDIA_INVALID, "the view's counts and strides overflow");
    for (uint32_t i = 0; i < given->base_count && view->layout.span; i++)
        if (given->bases[i] == 0 || given->bases[i] > UINT64_MAX - view->layout.span)
            return fail(CONCORDIA_INVALID, "base %u of the view is %#llx", i, given->bases[i]);
    return CONCORDIA_OK;
}

/* All contiguous views get one shape, with a row that never ends. */
static void flatten(struct shape *shape)
{
    if (shape->entry_bytes == shape->row_bytes && shape->block_entries == 1 &&
        shape->block_stride == shape->row_bytes && !shape->has_block_table) {
        shape->entry_bytes = shape->row_bytes = TOO_LARGE;
        shape->entry_stride = shape->block_stride = 0;
    }
}

int view_init(struct view *view, const struct concordia_view *given)
{
    *view = (struct view){0};
    int status = check_fields(given);
    if (status)
        return status;
    struct layout *layout = &view->layout;
    layout->shape = shape_of(given);
    layout->bytes = times(layout->shape.entry_bytes, given->entry_count);
    layout->base_count = given->base_count;
    view->on_device = given->memory == CONCORDIA_MEMORY_DEVICE;
    view->entry_bytes = layout->shape.entry_bytes;
    view->entry_count = given->entry_count;
    status = layout->bytes < TOO_LARGE ? measure_span(view, given->blocks) : CONCORDIA_OK;
    if (!status)
        status = check_reach(view, given);
    if (status)
        return status;
    flatten(&layout->shape);

    /* One allocation holds both arrays. */
    size_t bases_bytes = layout->base_count * sizeof *layout->bases;
    size_t table_bytes = layout->block_count * sizeof *layout->block_table;
    layout->bases = malloc(bases_bytes + table_bytes);
    if (!layout->bases)
        return fail_memory();
    memcpy(layout->bases, given->bases, bases_bytes);
    layout->block_table = (int32_t *)(layout->bases + layout->base_count);
    if (given->blocks)
        memcpy(layout->block_table, given->blocks, table_bytes);
    return CONCORDIA_OK;
}

void view_free(struct view *view)
{
    free(view->layout.bases);
    *view = (struct view){0};
}

/* The memory at an offset, and how much of `*length` lies there in one piece. */
static void *locate(const struct view *view, uint64_t offset, uint64_t *length)
{
    const struct layout *layout = &view->layout;
    struct place place = shape_locate(&layout->shape, layout->bases, layout->block_table, offset);
    *length = min_u64(*length, place.contiguous);
    return (void *)(uintptr_t)place.address;
}

void view_gather(const struct view *view, uint64_t offset, void *target, uint64_t length)
{
    for (uint64_t done = 0, piece; done < length; done += piece) {
        piece = length - done;
        const void *source = locate(view, offset + done, &piece);
        memcpy((char *)target + done, source, piece);
    }
}

void view_scatter(const struct view *view, uint64_t offset, const void *source, uint64_t length)
{
    for (uint64_t done = 0, piece; done < length; done += piece) {
        piece = length - done;
        void *target = locate(view, offset + done, &piece);
        if (source)
            memcpy(target, (const char *)source + done, piece);
        else
            memset(target, 0, piece);
    }
}

const void *view_bytes(const struct view *view, uint64_t offset, void *spare, uint64_t length)
{
    uint64_t piece = length;
    const void *in_place = locate(view, offset, &piece);
    if (piece == length)
        return in_place;
    view_gather(view, offset, spare, length);
    return spare;
}
