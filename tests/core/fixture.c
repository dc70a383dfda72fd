#include "tests/core/fixture.h"

#include <sys/wait.h>

void expect_status(int status, int wanted, const char *words, const char *call, int line)
{
    if (status != wanted || !strstr(concordia_error(), words))
        ck_abort_msg("line %d: %s gave %d, \"%.600s\"; wanted %d, \"%s\"", line, call, status,
                     status ? concordia_error() : "", wanted, words);
}

struct concordia_options store_options(const char *name, uint64_t capacity, uint64_t flags)
{
    return (struct concordia_options){.struct_size = sizeof(struct concordia_options),
                                      .path = scratch_path(name),
                                      .identity = IDENTITY,
                                      .capacity = capacity,
                                      .flags = flags};
}

static concordia_store *open_with(struct concordia_options options)
{
    concordia_store *store;
    OK(concordia_open(&options, &store));
    return store;
}

concordia_store *open_store(const char *name, uint64_t capacity)
{
    return open_with(store_options(name, capacity, 0));
}

concordia_store *open_reader(const char *name)
{
    return open_with(store_options(name, 0, CONCORDIA_OPEN_READ_ONLY));
}

struct concordia_view flat_view(enum concordia_memory memory, const concordia_address *base,
                                uint64_t entry_bytes, uint64_t count)
{
    return *CONCORDIA_ROWS(memory, base, 1, entry_bytes, count);
}

int try_region(concordia_store *store, const char *name, struct concordia_view view,
               enum concordia_tracker tracker, uint32_t granule, concordia_region **region)
{
    return concordia_region_open(store, name, &view, tracker, granule, region);
}

concordia_region *open_region(concordia_store *store, const char *name, struct concordia_view view,
                              enum concordia_tracker tracker, uint32_t granule)
{
    concordia_region *region;
    OK(try_region(store, name, view, tracker, granule, &region));
    return region;
}

int commit_and_wait(concordia_store *store, uint64_t step, concordia_stream stream)
{
    concordia_ticket ticket;
    int status = concordia_commit(store, step, &stream, 1, &ticket);
    return status ? status : concordia_wait(store, ticket, CONCORDIA_FOREVER);
}

uint64_t counter(concordia_store *store, const char *name)
{
    uint64_t value = 0;
    OK(concordia_counter(store, name, &value));
    return value;
}

struct concordia_point sealed(concordia_store *store)
{
    struct concordia_point point = {0};
    OK(concordia_sealed(store, &point));
    return point;
}

void expect_object(concordia_store *store, const char *name, const void *bytes, size_t length)
{
    uint64_t size = 0;
    OK(concordia_size(store, name, &size));
    ck_assert_uint_eq(size, length);
    unsigned char *stored = malloc(length + 1);
    ck_assert_ptr_nonnull(stored);
    memset(stored, 0xa5, length);
    OK(concordia_read(store, name, 0, stored, length));
    for (size_t i = 0; i < length; i++)
        if (stored[i] != ((const unsigned char *)bytes)[i])
            ck_abort_msg("\"%s\" differs at byte %zu of %zu", name, i, length);
    free(stored);
}

void fill_random(void *bytes, size_t length, uint64_t *seed)
{
    for (size_t done = 0; done < length; done += sizeof(uint64_t)) {
        uint64_t word = test_random(seed);
        memcpy((char *)bytes + done, &word, min_u64(sizeof word, length - done));
    }
}

int reap(int pid)
{
    int status;
    ck_assert_int_eq(waitpid(pid, &status, 0), pid);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}
