#include "interpose/loader/attachment.h"

#include <stdatomic.h>

#include "interpose/loader/strangers.h"
#include "interpose/table/contract.h"

static atomic_bool program_has_runtime;

void attachment_record(struct interpose_preload *preload)
{
    program_has_runtime = preload->program_has_runtime;
    strangers_watch(preload);
}

bool attachment_found_runtime(void)
{
    return program_has_runtime;
}
