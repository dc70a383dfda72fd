#include "interpose/attachment.h"

#include <stdatomic.h>

#include "interpose/contract.h"
#include "interpose/strangers.h"

static atomic_bool program_has_runtime;

void attachment_record(struct interpose_preload *preload)
{
    program_has_runtime = preload->program_has_runtime;
    strangers_watch(preload);
}

bool interpose_program_has_runtime(void)
{
    return program_has_runtime;
}
