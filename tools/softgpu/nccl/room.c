#include "tools/softgpu/nccl/room.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/hash.h"
#include "tools/softgpu/support.h"

#define NAME_FORMAT "softgpu-nccl-%016" PRIx64

/* What a unique id holds. The memfd is named after `random`, since process ids are used again. */
struct address {
    uint64_t random;
    int process, file;
};

static ncclResult_t system_error(const char *what)
{
    complain("NCCL cannot %s: %m", what);
    return ncclSystemError;
}

ncclResult_t room_create(ncclUniqueId *id)
{
    struct address address = {.process = getpid()};
    char name[64];

    if (random_fill(&address.random, sizeof address.random))
        return system_error("draw a unique id");
    snprintf(name, sizeof name, NAME_FORMAT, address.random);
    address.file = memfd_create(name, MFD_CLOEXEC);
    if (address.file < 0 || ftruncate(address.file, sizeof(struct room_memory)) != 0) {
        ncclResult_t result = system_error("make its shared memory");
        if (address.file >= 0)
            close(address.file);
        return result;
    }
    *id = (ncclUniqueId){0};
    memcpy(id, &address, sizeof address);
    return ncclSuccess;
}

/* Looks before it opens, so that a stale id never opens another process's device or pipe. */
static int open_address(const struct address *address)
{
    char path[64], name[64], target[128] = "";
    int file = -1;

    snprintf(name, sizeof name, NAME_FORMAT, address->random);
    snprintf(path, sizeof path, "/proc/%d/fd/%d", address->process, address->file);
    int handle = open(path, O_PATH | O_CLOEXEC);
    if (handle < 0)
        return -1;
    snprintf(path, sizeof path, "/proc/self/fd/%d", handle);
    if (readlink(path, target, sizeof target - 1) > 0 && strstr(target, name))
        file = open(path, O_RDWR | O_CLOEXEC);
    close(handle);
    return file;
}

static struct flock seat_lock(int rank)
{
    return (struct flock){.l_type = F_WRLCK, .l_start = rank, .l_len = 1};
}

ncclResult_t room_enter(struct room *room, const ncclUniqueId *id, int rank, int size)
{
    struct address address;

    memcpy(&address, id, sizeof address);
    *room = (struct room){.file = open_address(&address), .rank = rank, .size = size};
    room->host_file = -1;
    if (room->file < 0) {
        complain("NCCL's unique id is stale: its maker has ended, or is on another machine");
        return ncclRemoteError;
    }
    void *memory =
        mmap(NULL, sizeof *room->memory, PROT_READ | PROT_WRITE, MAP_SHARED, room->file, 0);
    if (memory == MAP_FAILED)
        return system_error("map its shared memory");
    room->memory = memory;

    struct flock lock = seat_lock(rank);
    if (fcntl(room->file, F_OFD_SETLK, &lock) != 0 || room->memory->seats[rank].size) {
        complain("NCCL's unique id has been used for rank %d already", rank);
        return ncclInvalidUsage;
    }
    room->memory->seats[rank].size = (uint32_t)size;
    if (address.process == getpid() && !atomic_exchange(&room->memory->is_adopted, true))
        room->host_file = address.file;
    return ncclSuccess;
}

void room_leave(struct room *room)
{
    if (room->memory)
        munmap(room->memory, sizeof *room->memory);
    if (room->file >= 0)
        close(room->file);
    if (room->host_file >= 0)
        close(room->host_file);
}

ncclResult_t room_check_arrivals(const struct room *room)
{
    ncclResult_t result = ncclSuccess;

    for (int rank = 0; rank < room->size; rank++) {
        int size = (int)room->memory->seats[rank].size;
        if (size == 0) {
            result = ncclInProgress;
        } else if (size != room->size) {
            complain("NCCL's rank %d counts %d ranks, and rank %d counts %d", rank, size,
                     room->rank, room->size);
            return ncclInvalidUsage;
        }
    }
    return result;
}

/* A rank locks its seat before it says that it has arrived, and unlocks after it says it left. */
bool room_lost_a_rank(const struct room *room)
{
    for (int rank = 0; rank < room->size; rank++) {
        struct flock lock = seat_lock(rank);
        if (rank != room->rank && room->memory->seats[rank].size &&
            fcntl(room->file, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK &&
            !room->memory->seats[rank].left)
            return true;
    }
    return false;
}
