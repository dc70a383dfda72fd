#include "interpose/loader/keeping.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <stddef.h>

/* Room for every function of several NCCLs. */
#define WISHES_MAX 256

static struct wish {
    const void *_Atomic code;
    atomic_bool is_met;
} wishes[WISHES_MAX];

bool keeping_ask(const void *code)
{
    for (struct wish *wish = wishes; wish < wishes + WISHES_MAX; wish++) {
        const void *other = NULL;
        if (atomic_compare_exchange_strong(&wish->code, &other, code) || other == code)
            return true;
    }
    return false;
}

static void keep(const void *code)
{
    Dl_info info;
    struct link_map *object;
    /* The program itself has no name. */
    if (dladdr1(code, &info, (void **)&object, RTLD_DL_LINKMAP) && object->l_name[0])
        dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

/* Threads that race all do it, so that none unloads a library that another is about to keep. */
void keeping_enforce(void)
{
    for (struct wish *wish = wishes; wish < wishes + WISHES_MAX && wish->code; wish++)
        if (!wish->is_met) {
            keep(wish->code);
            wish->is_met = true;
        }
}
