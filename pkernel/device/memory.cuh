/*
 * Every access to memory that somebody else writes. A resident kernel's L1 cache is not coherent,
 * so these name their scope. Nothing in the executor may become a non-coherent load: no __ldg, and
 * no const __restrict__.
 */
#pragma once

#include "base/portable.h"

struct word {
    uint64_t low, high;
};

#define DEFINE_LOAD(name, type, instruction, constraint)                                          \
    PORTABLE type name(const type *address)                                                       \
    {                                                                                             \
        type value;                                                                               \
        asm volatile(instruction " %0, [%1];" : "=" constraint(value) : "l"(address) : "memory"); \
        return value;                                                                             \
    }

#define DEFINE_STORE(name, type, instruction, constraint)                                      \
    PORTABLE void name(type *address, type value)                                              \
    {                                                                                          \
        asm volatile(instruction " [%0], %1;" : : "l"(address), constraint(value) : "memory"); \
    }

/* Host memory. */
DEFINE_LOAD(acquire, uint32_t, "ld.acquire.sys.global.u32", "r")
DEFINE_LOAD(acquire, uint64_t, "ld.acquire.sys.global.u64", "l")
DEFINE_LOAD(load_host, uint32_t, "ld.relaxed.sys.global.u32", "r")
DEFINE_LOAD(load_host, uint64_t, "ld.relaxed.sys.global.u64", "l")
DEFINE_STORE(release, uint32_t, "st.release.sys.global.u32", "r")
DEFINE_STORE(release, uint64_t, "st.release.sys.global.u64", "l")

/* Device memory. */
DEFINE_LOAD(load, uint32_t, "ld.relaxed.gpu.global.u32", "r")
DEFINE_LOAD(load, uint64_t, "ld.relaxed.gpu.global.u64", "l")

PORTABLE uint32_t load_byte(uint64_t address)
{
    uint32_t value;
    asm volatile("ld.relaxed.gpu.global.u8 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
    return value;
}

PORTABLE word load_word(uint64_t address)
{
    word value;
    asm volatile("ld.relaxed.gpu.global.v2.u64 {%0, %1}, [%2];"
                 : "=l"(value.low), "=l"(value.high)
                 : "l"(address)
                 : "memory");
    return value;
}

PORTABLE word load_host_word(uint64_t address)
{
    word value;
    asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];"
                 : "=l"(value.low), "=l"(value.high)
                 : "l"(address)
                 : "memory");
    return value;
}

PORTABLE void store_byte(uint64_t address, uint32_t value)
{
    asm volatile("st.global.u8 [%0], %1;" : : "l"(address), "r"(value) : "memory");
}

PORTABLE void store_word(uint64_t address, word value)
{
    asm volatile("st.global.v2.u64 [%0], {%1, %2};"
                 :
                 : "l"(address), "l"(value.low), "l"(value.high)
                 : "memory");
}

/*
 * A fence or a release covers all that its thread has seen, so after a barrier one thread's speaks
 * for the whole block. Lighter than __threadfence_system, which also orders a store before a load.
 */
PORTABLE void fence_for_host()
{
    asm volatile("fence.acq_rel.sys;" : : : "memory");
}

PORTABLE void fence_for_device()
{
    asm volatile("fence.acq_rel.gpu;" : : : "memory");
}

PORTABLE uint64_t now_ns()
{
    uint64_t time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}
