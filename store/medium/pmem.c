/* Persistent or CXL memory, as devdax or fsdax: libpmem2 maps it and flushes the CPU's caches. */
#include <libpmem2.h>

#include "base/error.h"
#include "base/library.h"
#include "base/util.h"
#include "store/medium/kinds.h"

#define ENTRY_POINTS(X)                            \
    X(pmem2_errormsg)                              \
    X(pmem2_source_from_fd)                        \
    X(pmem2_source_delete)                         \
    X(pmem2_source_size)                           \
    X(pmem2_source_alignment)                      \
    X(pmem2_config_new)                            \
    X(pmem2_config_delete)                         \
    X(pmem2_config_set_length)                     \
    X(pmem2_config_set_protection)                 \
    X(pmem2_config_set_required_store_granularity) \
    X(pmem2_map_new)                               \
    X(pmem2_map_delete)                            \
    X(pmem2_map_get_address)                       \
    X(pmem2_get_memcpy_fn)                         \
    X(pmem2_get_flush_fn)                          \
    X(pmem2_get_drain_fn)

LIBRARY_DEFINE("libpmem2.so.1", "for a store in persistent or CXL memory", ENTRY_POINTS);

static int pmem_write(struct medium *medium, uint64_t offset, const void *bytes, size_t length)
{
    lib.pmem2_get_memcpy_fn(medium->state)(medium->base + offset, bytes, length,
                                           PMEM2_F_MEM_NODRAIN);
    return 0;
}

static void pmem_flush(struct medium *medium, uint64_t offset, size_t length)
{
    lib.pmem2_get_flush_fn(medium->state)(medium->base + offset, length);
}

static int pmem_finish(struct medium *medium, enum medium_stage stage)
{
    (void)stage;
    lib.pmem2_get_drain_fn(medium->state)();
    atomic_thread_fence(
        memory_order_seq_cst); /* where flushes order themselves, a drain is empty */
    return 0;
}

static void pmem_close(struct medium *medium, bool keep_mapping)
{
    if (!keep_mapping)
        lib.pmem2_map_delete(&(struct pmem2_map *){medium->state});
}

/*
 * A device has no size in its inode, and maps only whole multiples of its alignment. Cache-line
 * granularity is required, because libpmem2 aborts the process when a page's flush fails.
 */
static int map_source(struct medium *medium, enum medium_access access,
                      const struct pmem2_source *source, struct pmem2_config *config)
{
    size_t size, alignment;
    struct pmem2_map *map;
    int error = lib.pmem2_source_size(source, &size);
    if (!error)
        error = lib.pmem2_source_alignment(source, &alignment);
    if (error)
        return error;
    size -= size % alignment;
    lib.pmem2_config_set_length(config, size);
    lib.pmem2_config_set_protection(config, PMEM2_PROT_READ |
                                                (access == MEDIUM_READ ? 0 : PMEM2_PROT_WRITE));
    lib.pmem2_config_set_required_store_granularity(config, PMEM2_GRANULARITY_CACHE_LINE);
    error = lib.pmem2_map_new(&map, config, source);
    if (error)
        return error;

    static const struct medium_ops ops = {mapping_read, pmem_write, pmem_flush, pmem_finish,
                                          pmem_close};
    medium->ops = &ops;
    medium->state = map;
    medium->size = size;
    mapping_adopt(medium, lib.pmem2_map_get_address(map));
    return 0;
}

int pmem_attach(struct medium *medium, enum medium_access access)
{
    int status = library_load(&library);
    if (status)
        return status;
    struct pmem2_source *source = NULL;
    struct pmem2_config *config = NULL;
    if (lib.pmem2_source_from_fd(&source, medium->fd) || lib.pmem2_config_new(&config) ||
        map_source(medium, access, source, config))
        status = fail(CONCORDIA_UNSUPPORTED, "cannot map %s as persistent memory: %s", medium->path,
                      lib.pmem2_errormsg());
    lib.pmem2_config_delete(&config);
    lib.pmem2_source_delete(&source);
    return status;
}
