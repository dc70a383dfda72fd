#include "pipeline.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>

#include "allocation.h"
#include "files.h"
#include "meeting.h"
#include "messages.h"

#define LIBRARY "libnccl.so.2"

#define FIND(p, library, name) (*(void **)&(p)->nccl.name = find(library, "nccl" #name))
#define CALL(p, name, ...) check(p, (p)->nccl.name(__VA_ARGS__), "nccl" #name)

static void check(const struct pipeline *p, int result, const char *call)
{
    if (result != 0)
        die("%s failed: %s (%d)", call, p->nccl.GetErrorString(result), result);
}

/* NVIDIA's NCCL cannot run on softgpu, which keeps one of its own in a folder beside itself. */
static void *open_library(void)
{
    char folder[PATH_MAX];
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    bool has_own = driver && dlinfo(driver, RTLD_DI_ORIGIN, folder) == 0 &&
                   file_exists(folder, "nccl/" LIBRARY);
    char *path = has_own ? format_text("%s/nccl/" LIBRARY, folder) : format_text(LIBRARY);
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        die("several ranks need NCCL: %s", dlerror());
    free(path);
    return library;
}

static void *find(void *library, const char *name)
{
    void *function = dlsym(library, name);
    if (!function)
        die(LIBRARY " lacks %s", name);
    return function;
}

void pipeline_open(struct pipeline *p, const struct share *share, CUstream stream)
{
    *p = (struct pipeline){.share = share, .stream = stream};
    if (share->ranks == 1)
        return;
    p->meeting = meeting_path();
    void *library = open_library();
    FIND(p, library, GetErrorString);
    FIND(p, library, GetUniqueId);
    FIND(p, library, CommInitRank);
    FIND(p, library, CommDestroy);
    FIND(p, library, Send);
    FIND(p, library, Recv);
    FIND(p, library, Broadcast);
}

void pipeline_connect(struct pipeline *p, uint64_t history)
{
    if (p->share->ranks == 1)
        return;
    if (share_is_first(p->share)) {
        struct nccl_id id;
        CALL(p, GetUniqueId, &id);
        int offer = meeting_offer(p->meeting, history, &id);
        CALL(p, CommInitRank, &p->comm, p->share->ranks, id, 0);
        meeting_withdraw(p->meeting, offer);
    } else {
        struct nccl_id id = meeting_await(p->meeting, history);
        CALL(p, CommInitRank, &p->comm, p->share->ranks, id, p->share->rank);
    }
}

void pipeline_close(struct pipeline *p)
{
    if (p->comm)
        CALL(p, CommDestroy, p->comm);
    free(p->meeting);
}

void pipeline_receive(const struct pipeline *p, CUdeviceptr buffer, size_t size)
{
    if (!share_is_first(p->share))
        CALL(p, Recv, (void *)buffer, size, NCCL_BYTES, p->share->rank - 1, p->comm, p->stream);
}

void pipeline_pass_on(const struct pipeline *p, CUdeviceptr buffer, size_t size)
{
    if (!share_is_last(p->share))
        CALL(p, Send, (void *)buffer, size, NCCL_BYTES, p->share->rank + 1, p->comm, p->stream);
}

void pipeline_spread_from_last(const struct pipeline *p, CUdeviceptr buffer, size_t size)
{
    if (p->share->ranks > 1)
        CALL(p, Broadcast, (void *)buffer, (void *)buffer, size, NCCL_BYTES, p->share->ranks - 1,
             p->comm, p->stream);
}
