#include "interpose/loader/attachment.h"

#include <pthread.h>
#include <stdatomic.h>

#include "interpose/loader/keeping.h"
#include "interpose/loader/strangers.h"
#include "interpose/table/contract.h"

static struct interpose_preload *_Atomic attached;
static atomic_bool program_has_runtime;

static void before_unload(void)
{
    strangers_scan();
    keeping_enforce();
}

static void leave_loader_alone_in_child(void)
{
    attached->before_unload = NULL;
    attached->after_load = NULL;
}

void attachment_record(struct interpose_preload *preload)
{
    if (!atomic_exchange(&attached, preload))
        pthread_atfork(NULL, NULL, leave_loader_alone_in_child);
    program_has_runtime = preload->program_has_runtime;
    strangers_watch(preload);
    preload->before_unload = before_unload;
}

bool attachment_found_runtime(void)
{
    return program_has_runtime;
}
