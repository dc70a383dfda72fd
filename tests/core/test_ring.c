/* The ring, with a host thread as its consumer. */
#include <pthread.h>
#include <sched.h>

#include "ringbuf/ring.h"
#include "tests/core/fixture.h"

#define PRODUCERS 4
#define PAIRS_EACH 20000

static struct ring ring;

static struct task consume(void)
{
    uint64_t head = ring.head;
    struct ring_cell *cell = &ring.cells[head % RING_TASKS];
    while (cell->sequence != head + 1)
        sched_yield();
    struct task task = cell->task;
    ring.head = head + 1;
    return task;
}

static void *produce(void *argument)
{
    for (uint64_t i = 0; i < PAIRS_EACH; i++) {
        struct task pair[2] = {{.arguments = {2 * i}, .slot = (uintptr_t)argument},
                               {.arguments = {2 * i + 1}, .slot = (uintptr_t)argument}};
        while (!ring_push(&ring, pair, 2))
            sched_yield();
    }
    return NULL;
}

START_TEST(every_task_arrives_once_in_order_and_pairs_stay_together)
{
    ring.head = ring.tail = UINT32_MAX - 1000; /* where a 32-bit counter would wrap */
    pthread_t threads[PRODUCERS];
    for (uintptr_t i = 0; i < PRODUCERS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, produce, (void *)i), 0);

    uint64_t next[PRODUCERS] = {0};
    for (int i = 0; i < PRODUCERS * PAIRS_EACH; i++) {
        struct task first = consume(), second = consume();
        if (first.slot != second.slot || first.arguments[0] != next[first.slot] ||
            second.arguments[0] != next[first.slot] + 1)
            ck_abort_msg("pair %d is out of order", i);
        next[first.slot] += 2;
    }
    for (int i = 0; i < PRODUCERS; i++)
        pthread_join(threads[i], NULL);
    ck_assert(ring_passed(&ring, ring.tail));
}
END_TEST

START_TEST(a_full_ring_refuses_and_overwrites_nothing)
{
    struct task pair[2] = {0};
    for (uint64_t i = 1; i < RING_TASKS; i++)
        ck_assert_uint_eq(ring_push(&ring, &(struct task){.arguments = {i}}, 1), i);
    ck_assert_uint_eq(ring_push(&ring, pair, 2), 0);
    ck_assert_uint_eq(consume().arguments[0], 1);
    ck_assert_uint_eq(ring_push(&ring, pair, 2), RING_TASKS + 1);
    ck_assert_uint_eq(ring_push(&ring, pair, 1), 0);
    ck_assert_uint_eq(consume().arguments[0], 2);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("ring");
    TCase *tests = test_case(suite, "ring");
    tcase_add_test(tests, every_task_arrives_once_in_order_and_pairs_stay_together);
    tcase_add_test(tests, a_full_ring_refuses_and_overwrites_nothing);
    return suite;
}
