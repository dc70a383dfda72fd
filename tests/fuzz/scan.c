/* The search for modules in programs, libraries, objects and archives. */
#include <limits.h>
#include <string.h>

#include "base/error.h"
#include "interpose/image/scan.h"
#include "tests/fuzz/fuzz.h"

struct progress {
    size_t length, reached;
};

static int check_module(const struct found_module *module, void *context)
{
    struct progress *progress = context;
    require(module->offset + module->image.bytes <= progress->length);
    require(!module->member || strlen(module->member) <= NAME_MAX);
    if (module->damage) {
        require(module->damage[0] && module->image.part_count == 0);
    } else {
        require(module->offset >= progress->reached);
        progress->reached = module->offset + module->image.bytes;
    }
    return CONCORDIA_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct progress progress = {.length = length};
    error_set("%s", "");
    if (scan_bytes(bytes, length, check_module, &progress))
        require(error_message()[0]);
    return 0;
}
