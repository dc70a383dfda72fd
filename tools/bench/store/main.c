/* concordia-bench-store: the parts of `ckptctl bench` that need no device. */
#include "tools/bench/store/benchmarks.h"

concordia_store *bench_open(uint64_t capacity)
{
    concordia_store *store;
    struct concordia_options options = {sizeof options, store_path(), "ckptctl bench", capacity,
                                        .flags = CONCORDIA_OPEN_FRESH};
    must(concordia_open(&options, &store));
    return store;
}

int bench_commit(concordia_store *store)
{
    concordia_ticket ticket;
    int status = concordia_commit(store, 0, NULL, 0, &ticket);
    return status ? status : concordia_wait(store, ticket, CONCORDIA_FOREVER);
}

uint64_t bench_counter(concordia_store *store, const char *name)
{
    uint64_t value = 0;
    must(concordia_counter(store, name, &value));
    return value;
}

int main(int argc, char **argv)
{
    static const struct part parts[] = {
        {"memory", .run = bench_memory}, {"disk", .run = bench_disk},
        {"read", .run = bench_read},     {"churn", .run = bench_churn},
        {"open", .run = bench_opening},
    };
    return program_run(argc, argv, parts, COUNT_OF(parts));
}
