/* What each medium asks of the system, seen by standing between them. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "store/medium/uring.h"
#include "tests/store/judge.h"
#include "tests/store/media.h"

static struct {
    atomic_bool shortens, syncs_hang, sync_is_hanging, synced_early;
    atomic_int in_flight, syncs, failing_sync, last_fd;
    char creation[8]; /* f: the file is synced; l: it is linked; d: its folder is synced */
} spy;

static size_t shortened(size_t length)
{
    return spy.shortens && length > FORMAT_PAGE ? FORMAT_PAGE : length;
}

#define WRAP(type, name, ...)        \
    type __real_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__)

WRAP(ssize_t, pwrite64, int fd, const void *bytes, size_t length, off_t offset)
{
    spy.last_fd = fd;
    return __real_pwrite64(fd, bytes, shortened(length), offset);
}

WRAP(int, uring_write, struct uring *uring, unsigned tag, int fd, const void *bytes, size_t length,
     uint64_t offset)
{
    spy.last_fd = fd;
    spy.in_flight++;
    return __real_uring_write(uring, tag, fd, bytes, shortened(length), offset);
}

WRAP(int, uring_await, struct uring *uring, unsigned *tag, int *result)
{
    spy.in_flight--;
    return __real_uring_await(uring, tag, result);
}

WRAP(int, fdatasync, int fd)
{
    spy.synced_early |= spy.in_flight != 0;
    for (; spy.syncs_hang; clock_sleep(NS_PER_MS))
        spy.sync_is_hanging = true;
    if (++spy.syncs != spy.failing_sync)
        return __real_fdatasync(fd);
    errno = EIO;
    return -1;
}

static void note_creation(char step)
{
    spy.creation[strlen(spy.creation) % (sizeof spy.creation - 1)] = step;
}

WRAP(int, fsync, int fd)
{
    struct stat info;
    note_creation(fstat(fd, &info) == 0 && S_ISDIR(info.st_mode) ? 'd' : 'f');
    return __real_fsync(fd);
}

WRAP(int, linkat, int from_folder, const char *from, int to_folder, const char *to, int flags)
{
    note_creation('l');
    return __real_linkat(from_folder, from, to_folder, to, flags);
}

static unsigned char bytes[6 * MIB]; /* more than the ring of buffers holds */

/* As a container's profile would, or a file system with no O_DIRECT. */
static bool forbid(int call, bool only_setting_flags, int error)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, F_SETFL, 0, only_setting_flags),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
              &(struct sock_fprog){COUNT_OF(filter), filter}) == 0)
        return true;
    test_skip("forbidding a system call: there is no seccomp here");
    return false;
}

static bool has_uring(void)
{
    struct uring *uring = uring_prepare() ? NULL : uring_open(1, bytes, 1);
    uring_close(uring);
    if (!uring)
        test_skip("writing by io_uring: it is not allowed here");
    return uring != NULL;
}

static bool has_direct(void)
{
    int fd = open(medium_path(), O_RDONLY | O_DIRECT);
    return fd >= 0 && close(fd) == 0;
}

START_TEST(a_disk_gets_every_byte_however_it_is_written)
{
    bool no_uring = _i & 1, no_direct = _i & 2;
    if (!use_medium(MEDIUM_DISK) ||
        !(no_uring ? forbid(SYS_io_uring_setup, false, EPERM) : has_uring()) ||
        (no_direct && !forbid(SYS_fcntl, true, EINVAL)))
        return;
    concordia_store *store = open_writer(16 * MIB);
    spy.shortens = _i & 4;
    fill_random(bytes, sizeof bytes, &(uint64_t){(uint64_t)_i});
    OK(put(store, "kv", 0, bytes, sizeof bytes - 1001));
    OK(put(store, "kv", CONCORDIA_APPEND, bytes + sizeof bytes - 1001, 1001));
    ck_assert(!spy.synced_early);
    ck_assert_int_eq(counter(store, "uring_writes") == 0, no_uring);
    ck_assert_int_eq((fcntl(spy.last_fd, F_GETFL) & O_DIRECT) != 0, !no_direct && has_direct());
    /* So that the lock outlasts a killed writer's last write. */
    ck_assert_int_eq(spy.last_fd, log_of(store)->medium.lock_fd);
    OK(concordia_close(store));

    store = open_writer(0);
    expect_object(store, "kv", bytes, sizeof bytes);
    OK(concordia_close(store));
}
END_TEST

START_TEST(a_failed_sync_is_never_tried_again)
{
    if (!use_medium(MEDIUM_DISK))
        return;
    concordia_store *store = open_writer(MIB);
    OK(put(store, "text", 0, "old", 3));
    spy.failing_sync = spy.syncs + 1 + _i;
    FAILS(put(store, "text", 0, "new", 3), CONCORDIA_SYSTEM, "may not be sealed");
    FAILS(put(store, "text", 0, "end", 3), CONCORDIA_SYSTEM, "Input/output error");
    ck_assert_int_ne(commit_and_wait(store, 0, NULL), CONCORDIA_OK);
    expect_object(store, "text", "old", 3);
    concordia_close(store);
    ck_assert_int_eq(spy.syncs, spy.failing_sync);

    store = open_writer(0);
    expect_object(store, "text", _i ? "new" : "old", 3);
    OK(put(store, "text", 0, "end", 3));
    OK(concordia_close(store));
}
END_TEST

static void commit_into_a_hang(concordia_store *store)
{
    spy.syncs_hang = true;
    OK(concordia_commit(store, 0, NULL, 0, NULL));
    while (!spy.sync_is_hanging)
        clock_sleep(NS_PER_MS);
}

START_TEST(commits_behind_a_slow_sync_share_the_next_two)
{
    if (!use_medium(MEDIUM_DISK))
        return;
    concordia_store *store = open_writer(16 * MIB);
    commit_into_a_hang(store);
    int syncs = spy.syncs;
    concordia_ticket ticket;
    for (uint64_t step = 1; step <= 50; step++) {
        OK(concordia_write(store, "steps", CONCORDIA_APPEND, &step, 1));
        OK(concordia_commit(store, step, NULL, 0, &ticket));
    }
    OK(concordia_keep(store, 1));
    FAILS(concordia_wait(store, 1, 20), CONCORDIA_TIMEOUT, "in flight");
    spy.syncs_hang = false;
    OK(concordia_wait(store, ticket, CONCORDIA_FOREVER));
    ck_assert_int_eq(spy.syncs - syncs, 1 + 2);

    concordia_store *reader;
    OK(try_reader(4, &reader));
    expect_object(reader, "steps", "\1\2\3", 3);
    OK(concordia_close(reader));
    OK(concordia_close(store));
}
END_TEST

START_TEST(a_disk_that_hangs_costs_commits_and_bounded_memory)
{
    if (!use_medium(MEDIUM_DISK))
        return;
    concordia_store *store = open_writer(MIB);
    commit_into_a_hang(store);
    int status;
    if (_i)
        while (!(status = concordia_write(store, "kv", 0, bytes, 100 * KIB)))
            OK(concordia_commit(store, 0, NULL, 0, NULL));
    else
        while (!(status = concordia_commit(store, 0, NULL, 0, NULL)))
            continue;
    FAILS(status, _i ? CONCORDIA_FULL : CONCORDIA_BUSY, _i ? "full" : "waiting for the disk");
    spy.syncs_hang = false;
    OK(concordia_acknowledge(store, NULL));
    put_patiently(store, "kv", 0, "text", 4);
    OK(concordia_close(store));
}
END_TEST

START_TEST(a_new_store_is_allocated_and_durable_before_it_has_a_name)
{
    if (!use_medium(_i))
        return;
    concordia_store *store = open_writer(4 * MIB);
    struct stat info;
    ck_assert(stat(medium_path(), &info) == 0 && (uint64_t)info.st_blocks * 512 >= 4 * MIB);
    ck_assert_str_eq(spy.creation, "fld");
    ck_assert_int_eq(log_of(store)->medium.traits.persistent, _i == MEDIUM_DISK);
    ck_assert_int_eq(log_of(store)->medium.base == NULL, _i == MEDIUM_DISK);
    OK(concordia_close(store));
}
END_TEST

static void *close_soon(void *store)
{
    clock_sleep(20 * NS_PER_MS);
    OK(concordia_close(store));
    return NULL;
}

START_TEST(a_writer_waits_a_little_for_the_lock)
{
    use_medium(MEDIUM_MEMORY);
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, close_soon, open_writer(MIB)), 0);
    OK(concordia_close(open_writer(0)));
    pthread_join(thread, NULL);
}
END_TEST

START_TEST(a_device_that_holds_something_else_is_overwritten_only_when_asked)
{
    struct simulator *device = simulator_create(LIKE_PMEM);
    device->visible[_i ? SIMULATED_BYTES - 1 : 0] = 1;
    struct store *store;
    struct store_request request = simulator_request(device, STORE_WRITE_FRESH);
    FAILS(store_open(&request, &store), CONCORDIA_INVALID, "set CONCORDIA_OVERWRITE");
    request.overwrite = true;
    request.capacity = 2 * MIB;
    FAILS(store_open(&request, &store), CONCORDIA_FULL, "which has 1.0 MiB");
    ck_assert(is_all_zero(device->visible + 1, SIMULATED_BYTES - 2));
    request.capacity = 0;
    OK(store_open(&request, &store));
    ck_assert_uint_eq(store->superblock.capacity, SIMULATED_BYTES);

    /* Nor is a store, while a GPU may still write to it. */
    struct grant grant;
    OK(store_grant(store, 1, 1, &grant));
    store_release(store, &grant, false);
    store_close(store, false);
    FAILS(store_open(&request, &store), CONCORDIA_LOCKED, "may still be writing");
    simulator_free(device);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("media");
    TCase *tests = test_case(suite, "media");
    tcase_add_loop_test(tests, a_disk_gets_every_byte_however_it_is_written, 0, 8);
    tcase_add_loop_test(tests, a_failed_sync_is_never_tried_again, 0, 2);
    tcase_add_test(tests, commits_behind_a_slow_sync_share_the_next_two);
    tcase_add_loop_test(tests, a_disk_that_hangs_costs_commits_and_bounded_memory, 0, 2);
    tcase_add_loop_test(tests, a_new_store_is_allocated_and_durable_before_it_has_a_name, 0, MEDIA);
    tcase_add_test(tests, a_writer_waits_a_little_for_the_lock);
    tcase_add_loop_test(tests, a_device_that_holds_something_else_is_overwritten_only_when_asked, 0,
                        2);
    return suite;
}
