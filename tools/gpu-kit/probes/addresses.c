/* Whether a new process gets the device addresses that the last one had. Run it several times. */
#include <stdio.h>

#include "base/text.h"
#include "base/util.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"
#include "tools/gpu-kit/probes/probes.h"

#define WANTED 0x500000000000ULL
#define RESERVED_BYTES scaled(256 * GIB, GIB)

void probe_addresses(void)
{
    gpu_open(embedded_probes_cu);
    printf("cuMemAlloc gave %#llx\n", gpu_memory(4 * MIB));

    CUdeviceptr reserved = 0;
    CUresult result = CU_IF_PRESENT(cuMemAddressReserve, &reserved, RESERVED_BYTES, 0, WANTED, 0);
    if (result != CUDA_SUCCESS)
        skip("cuMemAddressReserve: %s", gpu_result_name(result));
    else
        printf("cuMemAddressReserve of %s at %#llx gave %#llx: %s\n",
               size_text(RESERVED_BYTES).text, WANTED, reserved,
               reserved == WANTED ? "granted" : "MOVED");
}
