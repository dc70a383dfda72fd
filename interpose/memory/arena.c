#include "interpose/memory/arena.h"

#include <pthread.h>

#include "base/driver.h"
#include "base/error.h"
#include "base/util.h"
#include "interpose/memory/spans.h"

/* Far from where Linux puts programs, heaps and libraries. */
#define ARENA_START UINT64_C(0x400000000000)
#define ARENA_BYTES_MAX (1024 * GIB)
#define ARENA_BYTES_MIN (4 * GIB)

struct plot {
    struct span span;
    const struct context *context;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct spans plots;
static uint64_t arena_end; /* 0: there is no arena */
static uint64_t cursor = ARENA_START;

static bool driver_can_map(void)
{
    return cu.MemAddressReserve && cu.MemAddressFree && cu.MemGetAllocationGranularity &&
           cu.MemCreate && cu.MemRelease && cu.MemMap && cu.MemUnmap && cu.MemSetAccess;
}

/* To the driver, the address is only a hint. */
static void reserve(void)
{
    for (uint64_t bytes = ARENA_BYTES_MAX; driver_can_map() && bytes >= ARENA_BYTES_MIN;
         bytes /= 2) {
        CUdeviceptr start;
        if (cu.MemAddressReserve(&start, bytes, 0, ARENA_START, 0) != CUDA_SUCCESS)
            continue;
        if (start == ARENA_START) {
            arena_end = start + bytes;
            return;
        }
        cu.MemAddressFree(start, bytes);
    }
    notice("CONCORDIA_ADDRESSES=fixed has no effect: the driver will not reserve the address %#llx",
           (unsigned long long)ARENA_START);
}

/* With the lock. The search goes on from the last plot, and wraps round once. */
static bool find_room(uint64_t bytes, uint64_t granularity, struct span *room)
{
    for (int lap = 0; lap < 2; lap++, cursor = ARENA_START) {
        for (const struct plot *taken;
             (cursor = round_up(cursor, granularity)) <= arena_end && bytes <= arena_end - cursor;
             cursor = taken->span.end) {
            *room = span_of(cursor, bytes);
            if (!(taken = spans_find(&plots, *room)))
                return true;
        }
    }
    return false;
}

/* A page is left between plots, so that the end of one is never the start of another. */
static struct plot *claim(const struct context *context, uint64_t bytes, uint64_t granularity)
{
    struct plot *plot = malloc(sizeof *plot);
    pthread_mutex_lock(&lock);
    bool claimed =
        plot && find_room(bytes, granularity, &plot->span) && spans_add(&plots, &plot->span);
    if (claimed) {
        plot->context = context;
        cursor = plot->span.end + granularity;
    }
    pthread_mutex_unlock(&lock);
    if (!claimed)
        free(plot);
    return claimed ? plot : NULL;
}

static void give_back(struct plot *plot)
{
    pthread_mutex_lock(&lock);
    spans_remove(&plots, &plot->span);
    pthread_mutex_unlock(&lock);
    free(plot);
}

static CUresult map(struct span span, const CUmemAllocationProp *properties)
{
    CUmemGenericAllocationHandle backing;
    CUmemAccessDesc access = {properties->location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    size_t bytes = span.end - span.start;
    CUresult result = cu.MemCreate(&backing, bytes, properties, 0);
    if (result)
        return result;
    result = cu.MemMap(span.start, bytes, 0, backing, 0);
    if (!result && (result = cu.MemSetAccess(span.start, bytes, &access, 1)))
        cu.MemUnmap(span.start, bytes);
    cu.MemRelease(backing);
    return result;
}

CUresult arena_allocate(CUdeviceptr *address, size_t bytes)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const struct context *context = context_current();
    if (!context || context->green || !address || bytes == 0 || bytes > ARENA_BYTES_MAX)
        return CUDA_ERROR_NOT_SUPPORTED;
    pthread_once(&once, reserve);

    size_t granularity;
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, context->device}};
    if (!arena_end ||
        cu.MemGetAllocationGranularity(&granularity, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM))
        return CUDA_ERROR_NOT_SUPPORTED;
    struct plot *plot = claim(context, round_up(bytes, granularity), granularity);
    CUresult result = plot ? map(plot->span, &properties) : CUDA_ERROR_NOT_SUPPORTED;
    if (!result)
        *address = plot->span.start;
    else if (plot)
        give_back(plot);
    return result;
}

static CUresult unmap(struct plot *plot)
{
    CUresult result = cu.MemUnmap(plot->span.start, plot->span.end - plot->span.start);
    if (!result)
        give_back(plot);
    return result;
}

/* As cuMemFree does, this waits for whatever may be using the memory. */
CUresult arena_free(CUdeviceptr address)
{
    pthread_mutex_lock(&lock);
    struct plot *plot = spans_find(&plots, span_of(address, 1));
    pthread_mutex_unlock(&lock);
    if (!plot)
        return CUDA_ERROR_NOT_SUPPORTED;
    struct context_visit visit;
    if (plot->span.start != address || driver_enter(plot->context->handle, &visit))
        return CUDA_ERROR_INVALID_VALUE;
    CUresult result = cu.CtxSynchronize();
    if (!result)
        result = unmap(plot);
    driver_leave(&visit);
    return result;
}

void arena_forget_context(const struct context *context)
{
    for (uint64_t next = ARENA_START;;) {
        pthread_mutex_lock(&lock);
        struct plot *plot = spans_find_first(&plots, (struct span){next, UINT64_MAX});
        bool is_its = plot && plot->context == context;
        next = plot ? plot->span.end : 0;
        pthread_mutex_unlock(&lock);
        if (!plot)
            return;
        if (is_its)
            unmap(plot);
    }
}
