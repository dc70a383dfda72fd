/* Reads and instruments every PTX module of a library. */
#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#include "base/error.h"
#include "base/table.h"
#include "interpose/image/target.h"
#include "interpose/ptx/ptx.h"
#include "tools/ckptctl/common/output.h"
#include "tools/ckptctl/kernels/tally.h"
#include "tools/corpus/corpus.h"

#define LEAST_PERCENT_TRACEABLE 95

/* A fatbin may hold PTX of one kernel for several GPUs. It is traceable only if all of them are. */
struct kernel {
    struct table_node node;
    bool is_opaque;
    char name[];
};

struct census {
    uint64_t modules, refused, bytes, instrumented_bytes, kernels, traceable;
    uint64_t entries, traceable_entries; /* once for each GPU */
    struct table fatbin_kernels;
    double seconds; /* of CPU time, in the reader and the instrumenter */
    struct tally reasons;
};

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static int count_kernels(struct census *census, const struct ptx_outline *outline)
{
    int status = CONCORDIA_OK;
    for (size_t i = 0; i < outline->kernel_count && !status; i++) {
        const char *name = outline->kernels[i].name, *opaque = outline->kernels[i].opaque;
        struct kernel *kernel = (struct kernel *)table_find(&census->fatbin_kernels, name);
        census->kernels += !kernel;
        census->traceable += !kernel;
        if (!kernel &&
            !(kernel = table_add(&census->fatbin_kernels, offsetof(struct kernel, name), name)))
            return fail_memory();
        census->entries++;
        census->traceable_entries += !opaque;
        if (opaque && !kernel->is_opaque) {
            kernel->is_opaque = true;
            census->traceable--;
            status = tally_add(&census->reasons, opaque);
        }
    }
    return status;
}

static int instrument(struct census *census, const char *text, size_t length)
{
    struct ptx_module *module;
    char *instrumented;
    size_t instrumented_length;
    double start = cpu_seconds();
    int status = ptx_read(text, length, &module);
    if (status)
        return status;
    status = ptx_instrument(module, NULL, &instrumented, &instrumented_length);
    if (!status) {
        free(instrumented);
        status = count_kernels(census, ptx_outline(module));
        census->bytes += length;
        census->instrumented_bytes += instrumented_length;
    }
    ptx_free(module);
    census->seconds += cpu_seconds() - start;
    return status;
}

static int count_module(const struct found_module *module, void *context)
{
    struct census *census = context;
    if (module->damage) {
        census->refused++;
        print_field("  refused", "at 0x%zx: %s", module->offset, module->damage);
    }
    for (size_t i = 0; i < module->image.part_count; i++) {
        const struct image_part *part = &module->image.parts[i];
        if (part->kind != CODE_PTX)
            continue;
        char *text;
        size_t length;
        int status = image_unpack(part, &text, &length);
        if (!status)
            status = instrument(census, text, length);
        free(text);
        census->modules++;
        census->refused += status != CONCORDIA_OK;
        if (status)
            print_field("  refused", "%s at 0x%zx: %s",
                        target_text(part->architecture, part->variant).text, module->offset,
                        error_message());
    }
    table_clear(&census->fatbin_kernels, free);
    return CONCORDIA_OK;
}

static int conclude(const char *library, const struct census *census)
{
    if (census->kernels == 0)
        return fail(CONCORDIA_INVALID, "%s has no kernel in PTX that can be read", library);
    double megabytes = (double)census->bytes / 1e6;
    print_field("  modules", "%" PRIu64 ", with %" PRIu64 " refused", census->modules,
                census->refused);
    print_field("  PTX", "%.1f MB, which becomes %.1f MB", megabytes,
                (double)census->instrumented_bytes / 1e6);
    print_field("  speed", "%.0f MB per second of CPU time", megabytes / census->seconds);
    print_field("  traceable", "%" PRIu64 " of %s (%.2f%%)", census->traceable,
                count_text(census->kernels, "kernel").text,
                100.0 * (double)census->traceable / (double)census->kernels);
    if (census->entries > census->kernels)
        print_field("", "%" PRIu64 " of %" PRIu64 " (%.2f%%), counting each architecture's PTX",
                    census->traceable_entries, census->entries,
                    100.0 * (double)census->traceable_entries / (double)census->entries);
    tally_print(&census->reasons);
    if (census->refused)
        return fail(CONCORDIA_INVALID, "%s has %s refused", library,
                    count_text(census->refused, "module").text);
    if (census->traceable * 100 < census->kernels * LEAST_PERCENT_TRACEABLE)
        return fail(CONCORDIA_INVALID, "%s has under %d%% of its kernels traceable", library,
                    LEAST_PERCENT_TRACEABLE);
    return CONCORDIA_OK;
}

int census_take(const char *library)
{
    struct census census = {0};
    int status = scan_file(library, count_module, &census);
    if (!status)
        status = conclude(library, &census);
    tally_free(&census.reasons);
    return status;
}
