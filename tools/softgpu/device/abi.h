/*
 * What translated kernels and the machine that runs them agree on. This text heads every
 * translation, so it includes nothing: system headers would double the time to compile.
 */
#ifndef SOFTGPU_DEVICE_ABI_H
#define SOFTGPU_DEVICE_ABI_H

typedef __UINT8_TYPE__ u8;
typedef __UINT16_TYPE__ u16;
typedef __UINT32_TYPE__ u32;
typedef __UINT64_TYPE__ u64;
typedef unsigned __int128 u128;

#define WARP_LANES 32
#define BARRIERS 16

/* Device addresses fill a window of PAGES pages. No two mappings share a page. */
#define PAGE_BITS 21
#define PAGES (1u << 17)
#define ACCESS_SIZES 5 /* 1, 2, 4, 8 and 16 bytes */

/* The mapping that a page belongs to, laid out so that one comparison checks an access. */
struct page {
    u64 start;
    u8 *memory;
    u64 elements[ACCESS_SIZES]; /* how many of each size fit */
    u64 on_host;
};

struct device {
    _Alignas(64) u32 stopped;  /* by a sticky error */
    _Alignas(64) u8 wide_lock; /* makes accesses of 128 bits atomic among themselves */
    _Alignas(64) struct page pages[PAGES];
};

enum fault {
    FAULT_ADDRESS,
    FAULT_ALIGNMENT,
    FAULT_HOST_ATOMIC,
    FAULT_STACK,
    FAULT_JUMP,
    FAULT_TRAP,
    FAULT_ASSERT,
    FAULT_SYNC,
    FAULT_ELSEWHERE, /* the device has stopped */
};

enum rounding {
    ROUND_NEAREST,
    ROUND_ZERO,
    ROUND_DOWN,
    ROUND_UPWARD,
};

struct block {
    const struct device *device;
    const u8 *parameters;
    u8 *shared;
    u64 globals;
    u8 *variables; /* the memory behind `globals`, of which the first 4 GiB are reached this way */
    u32 variable_bytes, parameter_bytes, shared_bytes, stack_bytes;
    u32 ctaid[3], nctaid[3], ntid[3];
    /* When each barrier last opened: how many threads came, and how many with a true predicate. */
    u32 arrived[BARRIERS], agreed[BARRIERS];

    void (*fault)(struct block *block, enum fault fault, u64 address) __attribute__((noreturn));
    u64 (*clock)(void);
    void (*set_rounding)(enum rounding rounding);
};

/* What the lanes brought to their last warp operation. */
struct exchange {
    u64 values[WARP_LANES];
    u32 present, ballot;
};

struct thread {
    struct block *block;
    const struct exchange *exchange;
    u8 *stack;
    u32 tid[3], index;
    u32 followers; /* how many threads are to run in its place once it has finished */
    u32 carry;
    u32 polls; /* looks at memory or the clock since it last rested */
    u32 party; /* whom it waits for: a mask of lanes, or a number of threads (0 for all) */
    u32 barrier;
    u64 value;        /* what it brings them, or for how many nanoseconds it rests */
    u32 fragments[6]; /* its parts of the factors of a matrix product */
};

static inline __attribute__((always_inline, unused)) void step_tid(u32 tid[3], const u32 size[3])
{
    if (++tid[0] < size[0])
        return;
    tid[0] = 0;
    if (++tid[1] < size[1])
        return;
    tid[1] = 0;
    tid[2]++;
}

/* Why a thread gave up the processor. */
enum pause {
    PAUSE_FINISHED,
    PAUSE_BARRIER,
    PAUSE_WARP,
    PAUSE_REST,
    PAUSE_RETURN, /* from a device function to its caller */
};

/* Resumes a thread. In a kernel that seldom pauses, its followers then run until one does. */
typedef enum pause kernel_entry(struct thread *thread);
#define KERNEL_ENTRY_NAME "softgpu_entry"

#endif
