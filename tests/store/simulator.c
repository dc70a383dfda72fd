#include "tests/store/simulator.h"

#include <errno.h>
#include <malloc.h>

#include "store/header.h"
#include "tests/core/fixture.h"

#define LINE_BYTES 64

/* Not the wrapped allocator: the simulator's own memory never runs out. */
static void *allocate(size_t bytes)
{
    void *memory = memalign(bytes >= SIMULATED_BYTES ? FORMAT_PAGE : 16, bytes);
    if (!memory)
        abort();
    return memory;
}

static void *duplicate(const void *bytes, size_t length)
{
    return memcpy(allocate(length), bytes, length);
}

static void add_pending(struct simulator *simulator, uint64_t offset, const void *bytes,
                        uint64_t length)
{
    if (simulator->pending_count == simulator->pending_capacity) {
        simulator->pending_capacity = 2 * simulator->pending_capacity + 16;
        struct pending *grown = allocate(simulator->pending_capacity * sizeof *grown);
        for (size_t i = 0; i < simulator->pending_count; i++)
            grown[i] = simulator->pending[i];
        free(simulator->pending);
        simulator->pending = grown;
    }
    simulator->pending[simulator->pending_count++] =
        (struct pending){offset, length, duplicate(bytes, length)};
}

static int announce(struct medium *medium, enum operation operation, uint64_t offset, size_t length)
{
    struct simulator *simulator = medium->state;
    if (offset > SIMULATED_BYTES || length > SIMULATED_BYTES - offset ||
        (operation == WRITE && (offset | length) % medium->sector != 0))
        abort();
    return simulator->before ? simulator->before(simulator, operation) : 0;
}

static int read_bytes(struct medium *medium, uint64_t offset, void *bytes, size_t length)
{
    const struct simulator *simulator = medium->state;
    int error = announce(medium, READ, offset, length);
    if (simulator->bad_byte && simulator->bad_byte - offset < length)
        error = EIO;
    if (error)
        memset(bytes, 0xdd, length);
    else
        memcpy(bytes, simulator->visible + offset, length);
    return error;
}

/* Even one that fails may reach the medium. */
static int write_bytes(struct medium *medium, uint64_t offset, const void *bytes, size_t length)
{
    struct simulator *simulator = medium->state;
    int error = announce(medium, WRITE, offset, length);
    memcpy(simulator->visible + offset, bytes, length);
    add_pending(simulator, offset, bytes, length);
    if (simulator->bad_byte - offset < length)
        simulator->bad_byte = 0; /* a disk puts a spare sector in its place */
    return error;
}

static void flush(struct medium *medium, uint64_t offset, size_t length)
{
    struct simulator *simulator = medium->state;
    if (simulator->flavour == LIKE_PMEM)
        add_pending(simulator, offset, simulator->visible + offset, length);
}

static void clear_pending(struct simulator *simulator)
{
    while (simulator->pending_count > 0)
        free(simulator->pending[--simulator->pending_count].bytes);
}

static int finish(struct medium *medium, enum medium_stage stage)
{
    bool durably = stage == MEDIUM_DURABLE;
    struct simulator *simulator = medium->state;
    int error = durably ? announce(medium, BARRIER, 0, 0) : 0;
    if (error || !durably || simulator->ignores_barriers)
        return error;
    for (size_t i = 0; i < simulator->pending_count; i++) {
        const struct pending *write = &simulator->pending[i];
        memcpy(simulator->durable + write->offset, write->bytes, write->length);
    }
    clear_pending(simulator);
    return 0;
}

static void close_medium(struct medium *medium, bool keep_mapping)
{
    (void)medium, (void)keep_mapping;
}

static struct simulator *assemble(enum flavour flavour, const unsigned char *visible,
                                  const unsigned char *durable)
{
    static const struct medium_ops ops = {read_bytes, write_bytes, flush, finish, close_medium};
    struct simulator *simulator = allocate(sizeof *simulator);
    *simulator = (struct simulator){flavour, duplicate(visible, SIMULATED_BYTES),
                                    .durable = duplicate(durable, SIMULATED_BYTES)};
    simulator->medium = (struct medium){.ops = &ops,
                                        .state = simulator,
                                        .traits = {MEDIUM_DISK, .is_device = true},
                                        .size = SIMULATED_BYTES,
                                        .sector = FORMAT_PAGE,
                                        .fd = -1};
    if (flavour == LIKE_PMEM) {
        simulator->medium.traits.kind = MEDIUM_PMEM;
        simulator->medium.sector = 1;
        simulator->medium.base = simulator->visible;
    }
    return simulator;
}

struct simulator *simulator_create(enum flavour flavour)
{
    static const unsigned char zeros[SIMULATED_BYTES];
    struct simulator *device = assemble(LIKE_PMEM, zeros, zeros);
    if (flavour == LIKE_PMEM)
        return device;
    /* A file is whole before it has a name, so the disk starts with an empty store. */
    OK(header_create_on_device(&device->medium, IDENTITY, 0, false));
    struct simulator *disk = assemble(flavour, device->visible, device->visible);
    simulator_free(device);
    return disk;
}

void simulator_free(struct simulator *simulator)
{
    clear_pending(simulator);
    free(simulator->pending);
    free(simulator->visible);
    free(simulator->durable);
    free(simulator);
}

/* The writer that they name is this process, which would seem to live on. */
static struct simulator *without_writers(struct simulator *simulator)
{
    struct header *header = (struct header *)simulator->visible;
    if (memcmp(header, FORMAT_MAGIC, sizeof header->superblock.magic) == 0)
        memset(header->activity.writers, 0, sizeof header->activity.writers);
    return simulator;
}

struct simulator *simulator_copy(const struct simulator *simulator)
{
    return without_writers(assemble(simulator->flavour, simulator->visible, simulator->visible));
}

struct simulator *simulator_kill(const struct simulator *simulator)
{
    struct simulator *heir = assemble(simulator->flavour, simulator->visible, simulator->durable);
    /* A sync takes in other processes' writes to a file. A fence covers only its own flushes. */
    for (size_t i = 0; i < simulator->pending_count && simulator->flavour == LIKE_DISK; i++)
        add_pending(heir, simulator->pending[i].offset, simulator->pending[i].bytes,
                    simulator->pending[i].length);
    return without_writers(heir);
}

static void land_torn(unsigned char *image, enum flavour flavour, const struct pending *write,
                      uint64_t *seed)
{
    uint64_t unit = flavour == LIKE_DISK ? 512 : 8, end = write->offset + write->length;
    for (uint64_t at = write->offset, next; at < end; at = next) {
        next = min_u64(end, at - at % unit + unit);
        uint64_t fate = test_random(seed) % 8;
        if (fate == 0 && flavour == LIKE_DISK)
            fill_random(image + at, next - at, seed);
        else if (fate > 2)
            memcpy(image + at, write->bytes + (at - write->offset), next - at);
    }
}

static void write_back_lines(unsigned char *image, const unsigned char *visible, uint64_t *seed)
{
    for (uint64_t page = 0; page < SIMULATED_BYTES; page += FORMAT_PAGE)
        if (memcmp(image + page, visible + page, FORMAT_PAGE) != 0)
            for (uint64_t at = page; at < page + FORMAT_PAGE; at += LINE_BYTES)
                if (test_random(seed) % 2)
                    memcpy(image + at, visible + at, LINE_BYTES);
}

struct simulator *simulator_cut_power(const struct simulator *simulator, uint64_t *seed)
{
    struct simulator *after = assemble(simulator->flavour, simulator->durable, simulator->durable);
    size_t count = simulator->pending_count;
    /* Chance alone would seldom lose the first of many writes and keep all the others. */
    uint64_t style = test_random(seed) % 4, cut = test_random(seed) % (count + 1);
    for (size_t i = 0; i < count; i++) {
        const struct pending *write = &simulator->pending[style == 0 ? (i + cut) % count : i];
        uint64_t fate = style == 1 ? i >= cut : style == 2 ? i < cut : test_random(seed) % 3;
        if (fate == 1)
            memcpy(after->visible + write->offset, write->bytes, write->length);
        else if (fate == 2)
            land_torn(after->visible, simulator->flavour, write, seed);
    }
    if (simulator->flavour == LIKE_PMEM && style == 0)
        write_back_lines(after->visible, simulator->visible, seed);
    memcpy(after->durable, after->visible, SIMULATED_BYTES);
    return without_writers(after);
}

struct store_request simulator_request(struct simulator *simulator, enum store_mode mode)
{
    return (struct store_request){"simulated", mode, IDENTITY, .medium = &simulator->medium};
}
