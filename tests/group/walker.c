/*
 * A program to supervise. It adds up its steps until a file appears, then prints whether the sum is
 * right. Under a launcher's variables it is one rank of a group.
 */
#include <concordia.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void check(int status)
{
    if (status != CONCORDIA_OK) {
        fprintf(stderr, "walker: %s\n", concordia_error());
        _exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv)
{
    static uint64_t sum;
    if (argc != 2)
        return EXIT_FAILURE;
    concordia_address base = (uintptr_t)&sum;
    struct concordia_group group = {.struct_size = sizeof group};
    struct concordia_options options = {.struct_size = sizeof options,
                                        .identity = "walker",
                                        .capacity = 16 << 20,
                                        .group = getenv("RANK") ? &group : NULL};
    concordia_store *store;
    struct concordia_point point;
    check(concordia_open(&options, &store));
    check(concordia_region_open(store, "sum",
                                CONCORDIA_ROWS(CONCORDIA_MEMORY_HOST, &base, 1, sizeof sum, 1),
                                CONCORDIA_TRACK_SHADOW, 0, NULL));
    check(concordia_restore(store, NULL, &point));
    uint64_t step = point.step;
    printf("from %" PRIu64 "\n", step);
    fflush(stdout);
    do {
        sum += ++step;
        check(concordia_commit(store, step, NULL, 0, NULL));
        usleep(5000);
    } while (access(argv[1], F_OK) != 0);
    check(concordia_close(store));
    puts(sum == step * (step + 1) / 2 ? "right" : "wrong");
    return EXIT_SUCCESS;
}
