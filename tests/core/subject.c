#include "tests/core/subject.h"

struct subject subject;

void subject_open(enum concordia_tracker tracker, size_t entries, uint64_t capacity)
{
    subject = (struct subject){.store = open_store("store", capacity),
                               .tracker = tracker,
                               .memory = gpu_allocate(entries * ENTRY),
                               .expected = malloc(entries * ENTRY),
                               .bytes = entries * ENTRY};
    subject.region = open_region(
        subject.store, "region",
        flat_view(CONCORDIA_MEMORY_DEVICE, &subject.memory, ENTRY, entries), tracker, 0);
    OK(concordia_restore(subject.store, stream, NULL));
    subject_fill(stream, 0, entries, 0);
    OK(subject_seal());
}

void subject_fill(CUstream in, size_t first, size_t count, unsigned char value)
{
    CU(cuMemsetD8Async(subject.memory + first * ENTRY, value, count * ENTRY, in));
    memset(subject.expected + first * ENTRY, value, count * ENTRY);
    if (subject.tracker == CONCORDIA_TRACK_DECLARED)
        OK(concordia_mark(subject.region, first, count));
}

int subject_commit(concordia_ticket *ticket)
{
    return concordia_commit(subject.store, ++subject.step, &stream, 1, ticket);
}

int subject_seal(void)
{
    return commit_and_wait(subject.store, ++subject.step, stream);
}

void subject_expect(void)
{
    expect_object(subject.store, "region", subject.expected, subject.bytes);
    concordia_store *reader = open_reader("store");
    expect_object(reader, "region", subject.expected, subject.bytes);
    OK(concordia_close(reader));
}

void subject_close(void)
{
    subject_expect();
    OK(concordia_close(subject.store));
    free(subject.expected);
}
