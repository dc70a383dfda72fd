/* Device memory, and which host memory can be registered. */
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/softgpu/harness.h"

START_TEST(the_host_cannot_read_device_memory)
{
    start_context();
    CUdeviceptr memory = new_zeros(64);
    signal(SIGSEGV, SIG_DFL); /* a sanitizer would turn it into an exit */
    (void)*(volatile char *)memory;
}
END_TEST

struct fresh {
    CUdeviceptr address;
    uint64_t words[2];
};

static void allocate_in_a_new_process(struct fresh *shared)
{
    int status;
    pid_t child = fork();

    if (child == 0) {
        start_context();
        _exit(cuMemAlloc(&shared->address, 16) || cuMemcpyDtoH(shared->words, shared->address, 16));
    }
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
}

START_TEST(fresh_memory_differs_from_run_to_run)
{
    struct fresh *runs =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    for (int i = 0; i < 3; i++)
        allocate_in_a_new_process(&runs[i]);
    ck_assert(runs[0].address != runs[1].address || runs[0].address != runs[2].address);
    ck_assert_uint_ne(runs[0].words[0], runs[1].words[0]);
    ck_assert_uint_ne(runs[0].words[0], runs[0].words[1]);
}
END_TEST

START_TEST(allocations_are_bounded_and_counted)
{
    CUdeviceptr base;
    size_t bytes, before, after, total;
    char buffer[2];

    start_context();
    OK(cuMemGetInfo(&before, &total));
    CUdeviceptr memory = new_zeros(5 * MIB + 1);
    ck_assert_uint_eq(memory % 256, 0);
    OK(cuMemGetAddressRange(&base, &bytes, memory + 5 * MIB));
    ck_assert(base == memory && bytes == 5 * MIB + 1);
    OK(cuMemGetInfo(&after, &total));
    ck_assert_uint_eq(before - after, bytes);

    FAILS(cuMemcpyDtoH(buffer, memory + 5 * MIB, 2), INVALID_VALUE);
    FAILS(cuMemsetD32(memory + 2, 0, 1), INVALID_VALUE);
    FAILS(cuMemsetD32(memory, 0, SIZE_MAX / 4 + 2), INVALID_VALUE);
    FAILS(cuMemAlloc(&base, total + 1), OUT_OF_MEMORY);
    FAILS(cuMemAlloc(&base, SIZE_MAX), OUT_OF_MEMORY);
    FAILS(cuMemFree(memory + 256), INVALID_VALUE);
    OK(cuMemFree(memory));
    FAILS(cuMemFree(memory), INVALID_VALUE);
    FAILS(cuMemGetAddressRange(&base, &bytes, memory), NOT_FOUND);
    OK(cuMemGetInfo(&after, &total));
    ck_assert_uint_eq(after, before);
}
END_TEST

/* Enough of them to go round the whole address space, past one that stays. */
START_TEST(addresses_are_reused_without_overlap)
{
    start_context();
    CUdeviceptr kept = new_zeros(4), memory;
    for (int i = 0; i < 140000; i++)
        if (cuMemAlloc(&memory, 8) || cuMemFree(memory))
            ck_abort_msg("allocation %d failed", i);
    ck_assert_uint_eq(read_word(kept), 0);
}
END_TEST

START_TEST(allocated_host_memory_has_one_address)
{
    uint32_t *host;
    CUdeviceptr address;

    start_context();
    OK(cuMemHostAlloc((void **)&host, 4, CU_MEMHOSTALLOC_DEVICEMAP));
    OK(cuMemHostGetDevicePointer(&address, host, 0));
    ck_assert_uint_eq(address, (CUdeviceptr)host);
    *host = 5;
    OK(launch(kernel("increment"), 1, 1, NULL, ARGUMENTS(&host)));
    OK(cuCtxSynchronize());
    ck_assert_uint_eq(*host, 6);
    FAILS(cuMemHostUnregister(host), HOST_MEMORY_NOT_REGISTERED);
    OK(cuMemFreeHost(host));
    FAILS(cuMemFreeHost(host), INVALID_VALUE);
}
END_TEST

static char *map_file(int file, size_t bytes)
{
    ck_assert_int_eq(ftruncate(file, (off_t)bytes), 0);
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    ck_assert_ptr_ne(memory, MAP_FAILED);
    return memory;
}

/* The file is sparse, and registering must leave it so. */
START_TEST(a_large_file_in_memory_can_be_registered)
{
    size_t bytes = 6 * GIB;
    int file = _i ? memfd_create("log", 0) : open(scratch_path("log"), O_RDWR | O_CREAT, 0600);
    char *host = map_file(file, bytes), *last = host + bytes - 4;
    CUdeviceptr address;

    start_context();
    OK(cuMemHostRegister(host + 100, bytes - 100, CU_MEMHOSTREGISTER_DEVICEMAP));
    FAILS(cuMemHostRegister(last, 4, 0), HOST_MEMORY_ALREADY_REGISTERED);
    OK(cuMemHostGetDevicePointer(&address, last, 0));
    ck_assert_uint_ne(address, (CUdeviceptr)last);
    OK(launch(kernel("increment"), 1, 1, NULL, ARGUMENTS(&address)));
    OK(cuCtxSynchronize());
    ck_assert_uint_eq(*(uint32_t *)last, 1);
    ck_assert_int_gt(lseek(file, 0, SEEK_DATA), 5 * GIB);
    OK(cuMemHostUnregister(host + 100));
    FAILS(cuMemHostGetDevicePointer(&address, last, 0), INVALID_VALUE);
}
END_TEST

START_TEST(a_file_on_disk_cannot)
{
    char path[] = "softgpu-test-XXXXXX";
    int file = mkstemp(path);
    struct statfs info;

    unlink(path);
    ck_assert_int_eq(fstatfs(file, &info), 0);
    if (info.f_type == TMPFS_MAGIC) {
        test_skip("the working folder is not on a disk");
        return;
    }
    start_context();
    FAILS(cuMemHostRegister(map_file(file, 4096), 4096, 0), INVALID_VALUE);
}
END_TEST

START_TEST(nor_can_a_hole_or_read_only_memory)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);

    start_context();
    char *host = map_file(memfd_create("pages", 0), 4 * page);
    ck_assert_int_eq(mprotect(host + 3 * page, page, PROT_READ), 0);
    FAILS(cuMemHostRegister(host, 4 * page, 0), INVALID_VALUE);
    ck_assert_int_eq(munmap(host + page, page), 0);
    FAILS(cuMemHostRegister(host, 3 * page, 0), INVALID_VALUE);
    OK(cuMemHostRegister(host, page, 0));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("softgpu memory");
    TCase *tests = test_case(suite, "memory");

    tcase_add_test_raise_signal(tests, the_host_cannot_read_device_memory, SIGSEGV);
    tcase_add_test(tests, fresh_memory_differs_from_run_to_run);
    tcase_add_test(tests, allocations_are_bounded_and_counted);
    tcase_add_test(tests, addresses_are_reused_without_overlap);
    tcase_add_test(tests, allocated_host_memory_has_one_address);
    tcase_add_loop_test(tests, a_large_file_in_memory_can_be_registered, 0, 2);
    tcase_add_test(tests, a_file_on_disk_cannot);
    tcase_add_test(tests, nor_can_a_hole_or_read_only_memory);
    return suite;
}
