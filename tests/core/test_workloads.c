/*
 * One seeded workload over every tracker and several layouts, run on the host, inline and resident.
 * Each store's journal is replayed apart from the runtime, and compared with a model at every
 * epoch.
 */
#include "base/hash.h"
#include "store/store.h"
#include "tests/core/gpu.h"

#define ZONE (128 * KIB) /* of memory, for each object */
#define STEPS 60
#define MARKS 8

static const int32_t block_table[] = {5, 0, 7, 2, 3, 1};

static const struct subject {
    const char *name;
    enum concordia_tracker tracker; /* 0: written explicitly */
    uint32_t granule;
    uint64_t base_offsets[3];
    struct concordia_view view;
} subjects[] = {
    {"paged",
     CONCORDIA_TRACK_DECLARED,
     0,
     {0, 40960, 81920},
     {.base_count = 3,
      .row_bytes = 384,
      .entry_count = 23,
      .dims = {{2, 1536}},
      .block_entries = 4,
      .block_stride = 4096,
      .blocks = block_table}},
    {"transposed",
     CONCORDIA_TRACK_DECLARED,
     0,
     {1, 60001},
     {.base_count = 2, .row_bytes = 2, .entry_count = 300, .dims = {{0}, {37, 602}}}},
    {"hashed flat",
     CONCORDIA_TRACK_HASHED,
     256,
     {0},
     {.base_count = 1, .row_bytes = 100003, .entry_count = 1}},
    {"hashed strided",
     CONCORDIA_TRACK_HASHED,
     8192,
     {16, 65536},
     {.base_count = 2,
      .row_bytes = 80,
      .entry_count = 20,
      .entry_stride = 96,
      .dims = {{2, 30000}, {3, 8000}, {4, 1920}}}},
    {"shadow",
     CONCORDIA_TRACK_SHADOW,
     4096,
     {4},
     {.base_count = 1, .row_bytes = 12, .entry_count = 5000}},
    {"immutable",
     CONCORDIA_TRACK_IMMUTABLE,
     0,
     {32},
     {.base_count = 1, .row_bytes = 5001, .entry_count = 3}},
    {"appended",
     0,
     0,
     {8, 2048},
     {.base_count = 2, .row_bytes = 300, .entry_count = 3, .entry_stride = 512}},
};

#define SUBJECTS COUNT_OF(subjects)

struct contents {
    unsigned char bytes[SUBJECTS][ZONE];
    uint64_t sizes[SUBJECTS];
    uint64_t payload_bytes;
};

static unsigned char memory[SUBJECTS][ZONE]; /* the device's too, as it will be in stream order */
static struct contents model;
static bool ever_logged[SUBJECTS][ZONE];

static struct run {
    concordia_store *store;
    concordia_region *regions[SUBJECTS];
    CUdeviceptr device, marks; /* 0 for a run on the host */
    uint64_t seed;
} run;

/* Where each byte of an object lies in its zone, by the loops in concordia.h. Returns its size. */
static size_t lay_out(const struct subject *subject, uint32_t *places)
{
    const struct concordia_view *view = &subject->view;
    uint64_t stride = view->entry_stride ? view->entry_stride : view->row_bytes,
             per = view->block_entries;
    uint64_t counts[3], size = 0;
    for (int dim = 0; dim < 3; dim++)
        counts[dim] = max_u64(view->dims[dim].count, 1);
    for (uint64_t e = 0; e < view->entry_count; e++)
        for (uint64_t row = 0; row < view->base_count * counts[0] * counts[1] * counts[2]; row++)
            for (uint64_t byte = 0; byte < view->row_bytes; byte++)
                places[size++] =
                    subject->base_offsets[row / counts[2] / counts[1] / counts[0]] + byte +
                    (per ? view->blocks[e / per] * view->block_stride + e % per * stride
                         : e * stride) +
                    row / counts[2] / counts[1] % counts[0] * view->dims[0].stride +
                    row / counts[2] % counts[1] * view->dims[1].stride +
                    row % counts[2] * view->dims[2].stride;
    return size;
}

static uint32_t places[SUBJECTS][ZONE];
static size_t view_bytes[SUBJECTS];

static struct concordia_view view_of(size_t which, concordia_address bases[3])
{
    struct concordia_view view = subjects[which].view;
    for (int i = 0; i < 3; i++)
        bases[i] = (run.device ? run.device : (uintptr_t)memory) + which * ZONE +
                   subjects[which].base_offsets[i];
    view.struct_size = sizeof view;
    view.memory = run.device ? CONCORDIA_MEMORY_DEVICE : CONCORDIA_MEMORY_HOST;
    view.bases = bases;
    return view;
}

static void model_log(size_t which, size_t offset, size_t from, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        model.bytes[which][offset + i] = memory[which][places[which][from + i]];
        ever_logged[which][offset + i] = true;
    }
    model.sizes[which] = max_u64(model.sizes[which], offset + length);
    model.payload_bytes += length;
}

static void scribble(void)
{
    for (uint64_t count = test_random(&run.seed) % 25; count > 0; count--) {
        size_t which = test_random(&run.seed) % SUBJECTS,
               length = 1 + test_random(&run.seed) % 3000;
        length = length % 2 ? 1 : length;
        size_t offset = test_random(&run.seed) % (ZONE - length);
        unsigned char value = test_random(&run.seed);
        memset(&memory[which][offset], value, length);
        if (run.device)
            CU(cuMemsetD8Async(run.device + which * ZONE + offset, value, length, stream));
    }
}

/* Marks distinct entries: from the host, or from a device array with padding. */
static void mark(size_t which, uint64_t step)
{
    uint64_t entries = subjects[which].view.entry_count, entry_bytes = view_bytes[which] / entries;
    uint32_t width = which ? 4 : 8;
    CUdeviceptr array = run.marks + which * MARKS * 8;
    bool from_device = run.device && step % 2;
    if (from_device)
        CU(cuMemsetD8Async(array, 0xff, MARKS * 8, stream));
    for (uint64_t i = 0, entry = test_random(&run.seed); i < MARKS; i++) {
        entry = (entry + 1 + test_random(&run.seed) % 2) % entries;
        if (test_random(&run.seed) % 3 == 0)
            continue;
        model_log(which, entry * entry_bytes, entry * entry_bytes, entry_bytes);
        if (from_device) {
            CU(cuMemsetD32Async(array + i * width, 0, width / 4, stream));
            CU(cuMemsetD32Async(array + i * width, entry, 1, stream));
        } else {
            OK(concordia_mark(run.regions[which], entry, 1));
        }
    }
    if (from_device)
        OK(concordia_mark_device(run.regions[which], array, MARKS, width));
}

static void model_scan(size_t which, bool first)
{
    size_t granule = subjects[which].granule ? subjects[which].granule : view_bytes[which];
    for (size_t start = 0; start < view_bytes[which]; start += granule) {
        size_t length = min_u64(granule, view_bytes[which] - start);
        bool changed = first;
        for (size_t i = start; i < start + length && subjects[which].granule; i++)
            changed |= model.bytes[which][i] != memory[which][places[which][i]];
        if (changed)
            model_log(which, start, start, length);
    }
}

static void append(size_t which)
{
    concordia_address bases[3];
    struct concordia_view view = view_of(which, bases);
    if (test_random(&run.seed) % 8 == 0) {
        model.sizes[which] = model.sizes[which] / 2 + 1;
        memset(model.bytes[which] + model.sizes[which], 0, ZONE - model.sizes[which]);
        OK(concordia_truncate(run.store, subjects[which].name, model.sizes[which]));
    }
    OK(concordia_write_view(run.store, subjects[which].name, CONCORDIA_APPEND, &view));
    model_log(which, model.sizes[which], 0, view_bytes[which]);
}

static void open_regions(const char *name)
{
    run.store = open_store(name, 48 * MIB);
    for (size_t i = 0; i < SUBJECTS; i++) {
        concordia_address bases[3];
        if (subjects[i].tracker)
            run.regions[i] = open_region(run.store, subjects[i].name, view_of(i, bases),
                                         subjects[i].tracker, subjects[i].granule);
    }
    OK(concordia_restore(run.store, stream, NULL));
}

static void fill_memory(void)
{
    fill_random(memory, sizeof memory, &run.seed);
    if (run.device)
        gpu_upload(run.device, memory, sizeof memory);
}

/* Commits are not waited for, so the next step's writes are queued right behind them. */
static void run_steps(uint64_t digests[STEPS])
{
    concordia_ticket ticket = 0;
    for (uint64_t step = 0; step < STEPS; step++) {
        scribble();
        for (size_t i = 0; i < SUBJECTS; i++)
            if (subjects[i].tracker == CONCORDIA_TRACK_DECLARED)
                mark(i, step);
            else if (subjects[i].tracker)
                model_scan(i, step == 0);
            else
                append(i);
        OK(concordia_commit(run.store, step, &stream, 1, &ticket));
        digests[step] = hash64(&model, sizeof model, 0);
    }
    OK(concordia_wait(run.store, ticket, CONCORDIA_FOREVER));
}

static void apply_record(struct contents *contents, const struct store *store,
                         const struct record *record)
{
    size_t which = 0;
    while (strcmp(subjects[which].name, record->name) != 0)
        ck_assert_uint_lt(++which, SUBJECTS);
    if (record->header->type == RECORD_TRUNCATE) {
        contents->sizes[which] = *(const uint64_t *)record->body;
        memset(contents->bytes[which] + contents->sizes[which], 0, ZONE - contents->sizes[which]);
        return;
    }
    const struct extent *extents = record->body;
    for (const struct extent *e = extents; e < extents + record->body_length / sizeof *e; e++) {
        memcpy(contents->bytes[which] + e->object_offset, store->medium.base + e->arena_offset,
               e->length);
        contents->sizes[which] = max_u64(contents->sizes[which], e->object_offset + e->length);
        contents->payload_bytes += e->length;
    }
}

static void digest_journal(const char *name, uint64_t digests[STEPS])
{
    static struct contents contents;
    memset(&contents, 0, sizeof contents);
    struct store *store;
    OK(store_open(&(struct store_request){scratch_path(name), .mode = STORE_READ}, &store));
    ck_assert_uint_eq(store_sealed(store).epoch, STEPS);
    ck_assert_uint_eq(store->anchor.floor, 0);
    struct journal_reader reader;
    reader_begin(&reader, &store->medium, &store->superblock, &store->anchor);
    while (reader_next(&reader)) {
        struct record record;
        for (size_t at = 0; records_next(&reader.group, &at, &record);)
            if (*record.name)
                apply_record(&contents, store, &record);
        *digests++ = hash64(&contents, sizeof contents, 0);
    }
    reader_free(&reader);
    store_close(store, true);
}

/* Into memory full of other bytes, of which only those that were logged may change. */
static void check_restore(const char *name)
{
    static unsigned char wanted[SUBJECTS][ZONE];
    fill_memory();
    memcpy(wanted, memory, sizeof wanted);
    open_regions(name);
    for (size_t i = 0; i < SUBJECTS; i++) {
        size_t from =
            subjects[i].tracker ? 0 : model.sizes[i] / 3 % (model.sizes[i] - view_bytes[i] + 1);
        concordia_address bases[3];
        struct concordia_view view = view_of(i, bases);
        if (!subjects[i].tracker)
            OK(concordia_read_view(run.store, subjects[i].name, from, &view, stream));
        for (size_t at = 0; at < view_bytes[i]; at++)
            if (ever_logged[i][at] || !subjects[i].tracker)
                wanted[i][places[i][at]] = model.bytes[i][from + at];
    }
    if (run.device)
        gpu_download(memory, run.device, sizeof memory);
    for (size_t i = 0; i < SUBJECTS; i++)
        ck_assert_msg(memcmp(memory[i], wanted[i], ZONE) == 0, "%s: %s", name, subjects[i].name);

    OK(commit_and_wait(run.store, STEPS, stream));
    ck_assert_uint_eq(counter(run.store, "payload_bytes"), 0);
    OK(concordia_close(run.store));
}

static void run_workload(const char *executor, uint64_t seed, uint64_t logged[STEPS])
{
    bool on_host = strcmp(executor, "host") == 0;
    run = (struct run){.seed = seed};
    memset(&model, 0, sizeof model);
    memset(ever_logged, 0, sizeof ever_logged);
    if (!on_host) {
        setenv("CONCORDIA_EXECUTOR", executor, 1);
        run.device = gpu_allocate(sizeof memory);
        run.marks = gpu_allocate(SUBJECTS * MARKS * 8);
    }
    uint64_t modelled[STEPS];
    fill_memory();
    open_regions(executor);
    run_steps(modelled);
    ck_assert_uint_eq(counter(run.store, "bounced_bytes"), 0);
    if (strcmp(executor, "resident") == 0)
        ck_assert_uint_ge(counter(run.store, "resident_commits"), STEPS - 5);
    else
        ck_assert_uint_eq(counter(run.store, "inline_commits"), on_host ? 0 : STEPS);
    OK(concordia_close(run.store));

    digest_journal(executor, logged);
    for (int step = 0; step < STEPS; step++)
        ck_assert_msg(logged[step] == modelled[step], "%s: step %d differs from the model",
                      executor, step);
    check_restore(executor);
}

START_TEST(host_inline_and_resident_stores_are_identical_at_every_epoch)
{
    gpu_start("inline");
    setenv("CONCORDIA_WATCHDOG_MS", "60000", 1);
    for (size_t i = 0; i < SUBJECTS; i++)
        view_bytes[i] = lay_out(&subjects[i], places[i]);
    uint64_t on_host[STEPS], in_line[STEPS], resident[STEPS];
    run_workload("host", _i, on_host);
    run_workload("inline", _i, in_line);
    run_workload("resident", _i, resident);
    ck_assert_mem_eq(resident, in_line, sizeof in_line);
    ck_assert_mem_eq(resident, on_host, sizeof on_host);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("workloads");
    tcase_add_loop_test(test_case(suite, "workloads"),
                        host_inline_and_resident_stores_are_identical_at_every_epoch, 1, 6);
    return suite;
}
