/* Which kinds of host memory the driver registers, and whether the GPU's writes reach the file. */
#include <errno.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/util.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"
#include "tools/gpu-kit/probes/files.h"
#include "tools/gpu-kit/probes/probes.h"
#include "tools/gpu-kit/probes/table.h"

#define BYTES scaled(32 * MIB, 2 * MIB) /* fits a container's usual /dev/shm */
#define NO_FILE (-1)

static struct pinned expected;

static const char *file_verdict(int fd)
{
    if (fd == NO_FILE)
        return "";
    char *bytes = malloc(BYTES);
    if (!bytes || pread(fd, bytes, BYTES, 0) != (ssize_t)BYTES)
        give_up("cannot read a file back: %m");
    bool same = memcmp(bytes, expected.host, BYTES) == 0;
    free(bytes);
    return same ? ", and the file" : ", but NOT the file";
}

static void try_registering(const char *name, void *mapping, int fd)
{
    uint64_t start = clock_now();
    CUresult result = cuMemHostRegister(mapping, BYTES,
                                        CU_MEMHOSTREGISTER_DEVICEMAP | CU_MEMHOSTREGISTER_PORTABLE);
    double speed = gb_per_s_since(start, BYTES);
    if (result != CUDA_SUCCESS) {
        printf("  %-26s refused: %s\n", name, gpu_result_name(result));
        return;
    }
    CUdeviceptr address;
    CU(cuMemHostGetDevicePointer(&address, mapping, 0));
    gpu_fill(address, BYTES, 1);
    CU(cuStreamSynchronize(gpu.stream));
    if (memcmp(mapping, expected.host, BYTES) != 0)
        give_up("%s was registered, but a kernel's writes are not in it", name);
    printf("  %-26s registered at %.1f GB/s, at %s address; writes reach the mapping%s\n", name,
           speed, address == (uintptr_t)mapping ? "the same" : "another", file_verdict(fd));
    CU(cuMemHostUnregister(mapping));
}

static void try_mapping(const char *name, int flags, int fd)
{
    void *mapping = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, flags, fd, 0);
    if (mapping == MAP_FAILED) {
        skip("%s: cannot map it: %s", name, strerror(errno));
        return;
    }
    try_registering(name, mapping, fd);
    munmap(mapping, BYTES);
}

static void try_file(const char *name, int flags, const char *folder)
{
    int fd;
    if (nameless_file(folder, BYTES, &fd) != CONCORDIA_OK) {
        skip("%s: %s", name, error_message());
        return;
    }
    try_mapping(name, flags, fd);
    close(fd);
}

void probe_backings(void)
{
    gpu_open(embedded_probes_cu);
    expected = gpu_pinned(BYTES);
    gpu_fill(expected.device, BYTES, 1);
    CU(cuStreamSynchronize(gpu.stream));

    printf("Registering %s, which a kernel then fills.\n", size_text(BYTES).text);
    try_mapping("anonymous, private", MAP_PRIVATE | MAP_ANONYMOUS, NO_FILE);
    try_mapping("anonymous, shared", MAP_SHARED | MAP_ANONYMOUS, NO_FILE);
    try_mapping("huge pages", MAP_SHARED | MAP_ANONYMOUS | MAP_HUGETLB, NO_FILE);
    try_file("memfd", MAP_SHARED, NULL);
    try_file("a file in /dev/shm", MAP_SHARED, "/dev/shm");

    const char *folder = program_operand(0);
    struct statfs system;
    if (statfs(folder, &system) != 0)
        give_up("cannot use %s: %m", folder);
    if (system.f_type == TMPFS_MAGIC) {
        skip("files on disk: %s is on tmpfs", folder);
    } else {
        try_file("a file on disk, shared", MAP_SHARED, folder);
        try_file("a file on disk, private", MAP_PRIVATE, folder);
    }
    skip("devdax and fsdax: this probe writes to no device");
}
