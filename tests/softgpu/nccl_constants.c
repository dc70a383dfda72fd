/* Prints what softgpu's NCCL and the example engine assume. nccl-header.sh compiles it both ways.
 */
#include <stdio.h>

#include "examples/llm/nccl_abi.h"
#include "tools/softgpu/nccl/abi.h"

_Static_assert(NCCL_BYTES == ncclUint8 && sizeof(struct nccl_id) == sizeof(ncclUniqueId),
               "the engine agrees");

#define PRINT(value) printf("%s %ld\n", #value, (long)(value))

int main(void)
{
#ifdef NCCL_CONFIG_INITIALIZER
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
#else
    ncclConfig_t config = {.magic = NCCL_CONFIG_MAGIC};
#endif
    PRINT(config.magic);
    PRINT(offsetof(ncclConfig_t, magic));
    PRINT(offsetof(ncclConfig_t, blocking));
    PRINT(sizeof(ncclUniqueId));
    PRINT(ncclSuccess);
    PRINT(ncclUnhandledCudaError);
    PRINT(ncclSystemError);
    PRINT(ncclInternalError);
    PRINT(ncclInvalidArgument);
    PRINT(ncclInvalidUsage);
    PRINT(ncclRemoteError);
    PRINT(ncclInProgress);
    PRINT(ncclSum);
    PRINT(ncclProd);
    PRINT(ncclMax);
    PRINT(ncclMin);
    PRINT(ncclAvg);
    PRINT(ncclInt8);
    PRINT(ncclUint8);
    PRINT(ncclInt32);
    PRINT(ncclUint32);
    PRINT(ncclInt64);
    PRINT(ncclUint64);
    PRINT(ncclFloat16);
    PRINT(ncclFloat32);
    PRINT(ncclFloat64);
    PRINT(ncclBfloat16);
    return 0;
}
