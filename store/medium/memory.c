/* A file on tmpfs: a mapping, with fences for barriers. */
#include <sys/mman.h>

#include "base/error.h"
#include "base/util.h"
#include "store/medium/kinds.h"

void mapping_adopt(struct medium *medium, void *base)
{
    madvise(base, medium->size, MADV_DONTFORK);
    madvise(base, medium->size, MADV_DONTDUMP);
    medium->base = base;
    medium->sector = 1;
}

int mapping_read(struct medium *medium, uint64_t offset, void *bytes, size_t length)
{
    memcpy(bytes, medium->base + offset, length);
    atomic_thread_fence(memory_order_acquire); /* pairs with the writer's barriers */
    return 0;
}

static int memory_write(struct medium *medium, uint64_t offset, const void *bytes, size_t length)
{
    memcpy(medium->base + offset, bytes, length);
    return 0;
}

static int memory_finish(struct medium *medium, enum medium_stage stage)
{
    (void)medium, (void)stage;
    atomic_thread_fence(memory_order_seq_cst);
    return 0;
}

static void memory_close(struct medium *medium, bool keep_mapping)
{
    if (medium->base && !keep_mapping)
        munmap(medium->base, medium->size);
}

int memory_attach(struct medium *medium, enum medium_access access)
{
    static const struct medium_ops ops = {mapping_read, memory_write, NULL, memory_finish,
                                          memory_close};
    medium->ops = &ops;
    if (medium->size == 0)
        return CONCORDIA_OK;
    int protection = PROT_READ | (access == MEDIUM_READ ? 0 : PROT_WRITE);
    void *base = mmap(NULL, medium->size, protection, MAP_SHARED, medium->fd, 0);
    if (base == MAP_FAILED)
        return fail_errno("cannot map the store %s", medium->path);
    mapping_adopt(medium, base);
    return CONCORDIA_OK;
}
