#include "tests/store/media.h"

#include <limits.h>

#include "base/clock.h"

static char path[PATH_MAX];
static enum medium_kind chosen;

bool use_medium(enum medium_kind kind)
{
    const char *found = kind == MEDIUM_DISK ? scratch_disk_path("store") : scratch_path("store");
    if (kind == MEDIUM_PMEM)
        setenv("PMEM2_FORCE_GRANULARITY", "CACHE_LINE", 1);
    snprintf(path, sizeof path, "%s", found ? found : "");
    chosen = kind;
    return found != NULL;
}

const char *medium_path(void)
{
    return path;
}

concordia_store *open_writer(uint64_t capacity)
{
    concordia_store *store;
    struct concordia_options options = {sizeof options, path, IDENTITY, .capacity = capacity};
    OK(concordia_open(&options, &store));
    ck_assert_int_eq(log_of(store)->medium.traits.kind, chosen);
    return store;
}

int try_reader(uint64_t epoch, concordia_store **reader)
{
    return concordia_open(&(struct concordia_options){sizeof(struct concordia_options), path,
                                                      .flags = CONCORDIA_OPEN_READ_ONLY,
                                                      .epoch = epoch},
                          reader);
}

int put(concordia_store *store, const char *name, uint64_t offset, const void *bytes, size_t length)
{
    int status = concordia_write(store, name, offset, bytes, length);
    if (!status)
        status = commit_and_wait(store, 0, NULL);
    if (status)
        OK(concordia_acknowledge(store, NULL));
    return status;
}

void put_patiently(concordia_store *store, const char *name, uint64_t offset, const void *bytes,
                   size_t length)
{
    while (put(store, name, offset, bytes, length) != CONCORDIA_OK)
        clock_sleep(NS_PER_MS);
}

void finish_cleaning(concordia_store *store)
{
    bool worked = true;
    for (int passes = 0; worked; passes++) {
        ck_assert_msg(passes < 400, "the cleaner does not come to rest");
        int status = cleaner_pass(log_of(store), &worked);
        OK(status == CONCORDIA_FULL ? CONCORDIA_OK : status);
    }
}
