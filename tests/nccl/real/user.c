/*
 * Is linked against NVIDIA's NCCL, and makes the calls that need no GPU or network. It prints their
 * results, and on standard error the file in which each of its functions lies.
 */
#if __has_include(<nccl.h>) /* which a linter may lack */
#include <cuda.h>
#include <dlfcn.h>
#include <nccl.h>
#include <stdio.h>
#include <string.h>

#include "interpose/table/nccl_abi.h"

#define SHOW(call) printf("%s: %d\n", #call, (int)(call))

static void locate(const char *name, void *linked)
{
    Dl_info info;
    void *library = dlopen("libnccl.so.2", RTLD_NOW | RTLD_NOLOAD);
    if (linked == dlsym(library, name) && dladdr(linked, &info))
        fprintf(stderr, "%s lies in %s\n", name, basename(info.dli_fname));
}

static void make_calls(void)
{
    ncclComm_t comm = NULL;
    ncclUniqueId id = {{0}};
    ncclResult_t error;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    SHOW(ncclGroupEnd());
    SHOW(ncclGroupStart());
    SHOW(ncclGroupStart());
    SHOW(ncclGroupEnd());
    SHOW(ncclGroupEnd());
    SHOW(ncclAllReduce(NULL, NULL, 0, ncclFloat, ncclSum, NULL, NULL));
    SHOW(ncclBcast(NULL, 0, ncclFloat, 0, NULL, NULL));
    SHOW(ncclGroupStart());
    SHOW(ncclSend(NULL, 0, ncclFloat, 0, NULL, NULL));
    SHOW(ncclRecv(NULL, 0, ncclFloat, 0, NULL, NULL));
    SHOW(ncclGroupEnd());
    SHOW(ncclCommGetAsyncError(NULL, &error));
    SHOW(ncclCommSplit(NULL, 0, 0, &comm, NULL));
    SHOW(ncclCommInitRank(&comm, 2, id, 2));
    SHOW(ncclCommInitRankConfig(&comm, 2, id, 2, &config));
    SHOW(ncclCommInitAll(&comm, -1, NULL));
    SHOW(ncclCommFinalize(NULL));
    SHOW(ncclCommAbort(NULL));
    SHOW(ncclCommDestroy(NULL));
}

/* Not in main, where the compiler could read the addresses before they are rebound. */
__attribute__((noinline)) static void locate_all(void)
{
#define SINCE(version) (NCCL_VERSION_CODE >= (version))
#define CALL(name, ...) locate("nccl" #name, nccl##name);
#include "interpose/table/nccl.def"
}

int main(void)
{
    SHOW(cuInit(0));
    locate_all();
    make_calls();
    return 0;
}
#endif
