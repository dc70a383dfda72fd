/*
 * What dlsym answers. It hands out a door for a hooked symbol or a stranger that the caller would
 * have found anyway, and passes on everything else untouched, failures included. Our own exports do
 * not get in the way: dlsym cannot see them (see door_stubs.c).
 */
#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <string.h>

#include "interpose/preload/preload.h"

static struct verdict pass(void)
{
    return (struct verdict){.pass_to = next_dlsym()};
}

/* ENTRY_COUNT stands for one of NCCL's symbols, or else a stranger. */
static struct verdict answer(enum entry entry, const char *symbol, void *found)
{
    enum nccl_entry nccl_entry = nccl_entry_of(symbol);
    if (nccl_entry < NCCL_ENTRY_COUNT)
        return (struct verdict){.answer = door_to_nccl(nccl_entry, found)};
    return (struct verdict){.answer = entry == ENTRY_COUNT ? door_to_stranger(symbol, 0, found)
                                                           : door_to(entry, found)};
}

/* RTLD_DEFAULT is the global scope and then, for a plug-in, what was loaded with it. */
static struct verdict judge_default(enum entry entry, const char *symbol, struct link_map *caller)
{
    void *found = next_dlsym()(RTLD_DEFAULT, symbol);
    if (!found && caller)
        found = find_in_loaded(caller->l_name, symbol);
    return found ? answer(entry, symbol, found) : pass();
}

/* Whether a search that starts after `caller` gets as far as this library. */
static bool search_reaches_us(const char *symbol, struct link_map *caller)
{
    /* What precedes us, the program and earlier preloads, is never unloaded. */
    for (struct link_map *object = own_object()->l_prev; object; object = object->l_prev) {
        if (object == caller)
            return true;
        if (object_at(find_in_loaded(object->l_name, symbol)) == object)
            return false;
    }
    return false;
}

static struct verdict judge_next(enum entry entry, const char *symbol, struct link_map *caller)
{
    if (!search_reaches_us(symbol, caller))
        return pass();
    void *found = next_dlsym()(RTLD_NEXT, symbol);
    /* Before glibc 2.36, RTLD_NEXT sees hidden versions: passed on, it would find our export. */
    if (found || strverscmp(gnu_get_libc_version(), "2.36") < 0)
        return answer(entry, symbol, found);
    return pass();
}

struct verdict dlsym_judge(void *handle, const char *name, const void *caller)
{
    /* Sanitizers and allocators look up libc's own functions so, and must meet no libc call. */
    if (handle != RTLD_NEXT && handle != RTLD_DEFAULT)
        runtime_show_loads();
    bool is_nccls = name && nccl_entry_of(name) < NCCL_ENTRY_COUNT;
    if (!is_nccls && !(name && looks_like_the_drivers(name)))
        return pass();
    enum entry entry = entry_of(name);
    if (entry == ENTRY_COUNT && !is_nccls && !(is_stranger(name) && driver_has_function(name)))
        return pass();
    if (handle == RTLD_DEFAULT)
        return judge_default(entry, name, object_at(caller));
    if (handle == RTLD_NEXT)
        return judge_next(entry, name, object_at(caller));
    return answer(entry, name, next_dlsym()(handle, name));
}
