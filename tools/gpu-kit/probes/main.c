/* concordia-probe: how this driver and card behave, where CUDA promises nothing. */
#include <stdio.h>

#include "base/text.h"
#include "base/util.h"
#include "tools/bench/rig/gpu.h"
#include "tools/bench/rig/program.h"
#include "tools/gpu-kit/probes/probes.h"

void probe_device(void)
{
    gpu_identify();
    int version;
    size_t memory;
    CU(cuDriverGetVersion(&version));
    CU(cuDeviceTotalMem(&memory, gpu.device));
    printf("%s: sm_%d, %u SMs, %s; the driver is for CUDA %d.%d\n", gpu.name, gpu.capability,
           gpu.sm_count, size_text(memory).text, version / 1000, version % 1000 / 10);

#define ATTRIBUTE(name)                   \
    {                                     \
#name, CU_DEVICE_ATTRIBUTE_##name \
    }
    static const struct {
        const char *name;
        CUdevice_attribute attribute;
    } attributes[] = {
        ATTRIBUTE(HOST_NATIVE_ATOMIC_SUPPORTED),
        ATTRIBUTE(HOST_REGISTER_SUPPORTED),
        ATTRIBUTE(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM),
        ATTRIBUTE(CAN_USE_64_BIT_STREAM_MEM_OPS),
        ATTRIBUTE(PAGEABLE_MEMORY_ACCESS),
        ATTRIBUTE(KERNEL_EXEC_TIMEOUT),
        ATTRIBUTE(COMPUTE_MODE),
        ATTRIBUTE(MAX_REGISTERS_PER_MULTIPROCESSOR),
        ATTRIBUTE(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
        ATTRIBUTE(L2_CACHE_SIZE),
    };
    for (size_t i = 0; i < COUNT_OF(attributes); i++)
        printf("  %-42s %d\n", attributes[i].name, gpu_attribute(attributes[i].attribute));
}

int main(int argc, char **argv)
{
    static const struct part parts[] = {
        {"device", NULL, probe_device, "the card, and the attributes that matter to us"},
        {"waits", NULL, probe_waits, "which driver calls wait for a resident kernel"},
        {"neighbours", NULL, probe_neighbours, "what a resident block does to other kernels"},
        {"gates", NULL, probe_gates, "a gate's latency, its release by the CPU, and parking"},
        {"queues", NULL, probe_queues, "gates in many streams, and streams that share a queue"},
        {"bandwidth", NULL, probe_bandwidth, "what one block can read and write"},
        {"staleness", NULL, probe_staleness, "which loads of a resident kernel see old data"},
        {"backings", "FOLDER", probe_backings, "which memory can be registered; FOLDER is on disk"},
        {"sigkill", NULL, probe_sigkill, "what a GPU writes after its process is killed"},
        {"resolver", NULL, probe_resolver, "cuGetProcAddress against the exported symbols"},
        {"launches", "LIBRARY", probe_launches, "what the preload sees; takes counting-runtime.so"},
        {"addresses", NULL, probe_addresses, "whether a new process gets the same addresses"},
    };
    return program_run(argc, argv, parts, COUNT_OF(parts));
}
