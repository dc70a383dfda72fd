#include "tools/softgpu/machine/pages.h"

#include <sys/mman.h>

#include "base/error.h"
#include "base/hash.h"
#include "tools/softgpu/machine/settings.h"

#define PAGE_BYTES ((u64)1 << PAGE_BITS)

struct device *device;

static void **owners;
static u64 first_page, cursor, entropy;

static u64 next_random(void)
{
    entropy++;
    return hash64(&entropy, sizeof entropy, 0);
}

static void *reserve(u64 hint, u64 bytes, int protection)
{
    void *memory =
        mmap((void *)hint, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    return memory == MAP_FAILED ? NULL : memory;
}

int pages_init(void)
{
    void *window = reserve(machine.window, (PAGES + 1) * PAGE_BYTES, PROT_NONE);

    device = reserve(0, sizeof *device, PROT_READ | PROT_WRITE);
    owners = reserve(0, PAGES * sizeof *owners, PROT_READ | PROT_WRITE);
    if (!window || !device || !owners)
        return fail_errno("cannot reserve %llu GiB of address space (see ulimit -v)",
                          (unsigned long long)(PAGES * PAGE_BYTES >> 30));
    first_page = ((u64)window + PAGE_BYTES - 1) >> PAGE_BITS;

    int status = random_fill(&entropy, sizeof entropy);
    cursor = next_random() % (PAGES / 4) + (machine.window ? PAGES / 2 : 0);
    return status;
}

/* The search goes on from where it last ended, so a freed address stays invalid for long. */
u64 pages_choose(u64 bytes, u64 alignment)
{
    u64 skew = next_random() % 16 * alignment;
    u64 wanted = (skew + bytes) / PAGE_BYTES + 2, run = 0;

    for (u64 tried = 0; tried < 2 * PAGES; tried++, cursor++) {
        if (cursor == PAGES)
            cursor = run = 0;
        run = owners[(first_page + cursor) % PAGES] ? 0 : run + 1;
        if (run == wanted)
            return (first_page + cursor + 1 - wanted) * PAGE_BYTES + skew;
    }
    return 0;
}

bool pages_can_be_taken(u64 address, u64 bytes)
{
    bool can = machine.window && bytes <= PAGES * PAGE_BYTES / 2 && pages_contain(address) &&
               pages_contain(address + bytes - 1);
    for (u64 done = 0; can && done < bytes; done += PAGE_BYTES)
        can = !pages_holder(address + done);
    return can;
}

static void set_pages(u64 address, u64 bytes, const struct page *entry, void *owner)
{
    for (u64 page = address >> PAGE_BITS; page <= (address + bytes - 1) >> PAGE_BITS; page++) {
        device->pages[page % PAGES] = *entry;
        owners[page % PAGES] = owner;
    }
}

void pages_map(u64 address, void *memory, u64 bytes, bool on_host, void *owner)
{
    struct page entry = {.start = address, .memory = memory, .on_host = on_host};

    for (unsigned order = 0; order < ACCESS_SIZES; order++)
        entry.elements[order] = bytes >> order;
    set_pages(address, bytes, &entry, owner);
}

void pages_reserve(u64 address, u64 bytes, void *owner)
{
    set_pages(address, bytes, &(struct page){0}, owner);
}

void pages_unmap(u64 address, u64 bytes)
{
    pages_reserve(address, bytes, NULL);
}

bool pages_contain(u64 address)
{
    return (address >> PAGE_BITS) - first_page < PAGES;
}

void *pages_holder(u64 address)
{
    return pages_contain(address) ? owners[(address >> PAGE_BITS) % PAGES] : NULL;
}

u64 pages_reach(u64 address)
{
    const struct page *page = &device->pages[(address >> PAGE_BITS) % PAGES];
    u64 offset = address - page->start, size = page->elements[0];

    return offset < size ? size - offset : 0;
}

bool pages_are_mapped(u64 address, u64 bytes)
{
    for (u64 done = 0, reach; done < bytes; done += reach)
        if (!(reach = pages_reach(address + done)))
            return false;
    return true;
}

void *pages_resolve(u64 address, u64 bytes)
{
    const struct page *page = &device->pages[(address >> PAGE_BITS) % PAGES];
    u64 offset = address - page->start, size = page->elements[0];

    return offset < size && bytes <= size - offset ? page->memory + offset : NULL;
}

void *pages_owner(u64 address)
{
    return pages_resolve(address, 1) ? owners[(address >> PAGE_BITS) % PAGES] : NULL;
}

void fill_with_garbage(void *memory, u64 bytes)
{
    u64 *words = memory, value = next_random();

    for (u64 i = 0; i < bytes / sizeof *words; i++)
        words[i] = value += 0x9e3779b97f4a7c15;
}
