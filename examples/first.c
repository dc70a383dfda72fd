/*
 * A first program: it walks Collatz sequences for a second, and survives being killed.
 *
 *     cc first.c $(pkg-config --cflags --libs concordia) -o first && ckptctl drill -- ./first
 */
#include <concordia.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void check(int status)
{
    if (status != CONCORDIA_OK) {
        fprintf(stderr, "first: %s\n", concordia_error());
        exit(EXIT_FAILURE);
    }
}

int main(void)
{
    static unsigned hops[200]; /* the state: how far each number is from 1 */
    concordia_address base = (uintptr_t)hops;
    const struct concordia_view *view =
        CONCORDIA_ROWS(CONCORDIA_MEMORY_HOST, &base, 1, sizeof hops, 1);
    struct concordia_options options = {
        .struct_size = sizeof options, .identity = "first 1", .capacity = 16 << 20};
    concordia_store *store;
    struct concordia_point point;
    check(concordia_open(&options, &store));
    check(concordia_region_open(store, "hops", view, CONCORDIA_TRACK_HASHED, 256, NULL));
    check(concordia_restore(store, NULL, &point)); /* step 0 in a new store */

    for (uint64_t step = point.step + 1; step < 200; step++) {
        for (uint64_t n = step; n > 1; n = n % 2 ? 3 * n + 1 : n / 2)
            hops[step]++;
        usleep(5000); /* stands for real work */
        check(concordia_commit(store, step, NULL, 0, NULL));
    }
    check(concordia_close(store));
    for (int n = 1; n < 200; n++)
        printf("%d takes %u hops\n", n, hops[n]);
}
