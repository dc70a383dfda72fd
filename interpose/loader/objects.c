#include "interpose/loader/objects.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "interpose/loader/dynamic.h"

/*
 * A child that is forked during a walk inherits the loader's list locked for good. So a fork waits
 * for our walks, and new walks for the fork. No lock does this, and neither waits for ever: the
 * program may hold the list itself, and call dlsym, dlclose or fork from within its own walk.
 */
#define PATIENCE_NS (5 * NS_PER_S)

static atomic_uint walks, forks;
static _Thread_local bool is_walking, is_forking;

static void await_none(const atomic_uint *count, uint64_t start)
{
    while (*count > 0 && clock_now() - start < PATIENCE_NS)
        clock_back_off(start);
}

static void before_fork(void)
{
    is_forking = true;
    forks++;
    await_none(&walks, clock_now());
}

static void in_parent(void)
{
    forks--;
    is_forking = false;
}

static void in_child(void)
{
    walks = forks = 0;
    is_forking = false;
}

static void guard_forks(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}

/* Each side counts itself and then looks for the other, so one always sees the other. */
static void begin_walk(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, guard_forks);
    walks++;
    if (forks == 0 || is_forking)
        return;
    uint64_t start = clock_now();
    do {
        walks--;
        await_none(&forks, start);
        walks++;
    } while (forks > 0 && clock_now() - start < PATIENCE_NS);
}

int objects_walk(int (*visit)(struct dl_phdr_info *, size_t, void *), void *argument)
{
    if (is_walking)
        return dl_iterate_phdr(visit, argument);
    begin_walk();
    is_walking = true;
    int result = dl_iterate_phdr(visit, argument);
    is_walking = false;
    walks--;
    return result;
}

struct search {
    const char *symbol;
    const void *code; /* within the object, or NULL for any */
    void *function;
    unsigned count;
};

static int search_object(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    struct search *search = argument;
    if (search->code && !segment_at(object, PT_LOAD, search->code))
        return false;
    struct symbols symbols = symbols_of(object);
    const Elf64_Sym *found = symbols_find_function(&symbols, search->symbol);
    if (found) {
        search->function = (void *)(object->dlpi_addr + found->st_value);
        search->count++;
    }
    return search->code != NULL;
}

void *object_function(const void *code, const char *symbol)
{
    struct search search = {.symbol = symbol, .code = code};
    objects_walk(search_object, &search);
    return search.function;
}

unsigned objects_defining(const char *symbol, void **function)
{
    struct search search = {.symbol = symbol};
    objects_walk(search_object, &search);
    *function = search.function;
    return search.count;
}

struct definition {
    const char *soname, *symbol;
};

static int has_definition(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    const struct definition *wanted = argument;
    struct symbols symbols = symbols_of(object);
    if (strcmp(symbols.soname, wanted->soname) != 0)
        return false;
    for (size_t i = 1, count = symbols_count(&symbols); i < count; i++) {
        const Elf64_Sym *symbol = &symbols.table[i];
        if (symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) != STT_OBJECT &&
            strcmp(symbols.names + symbol->st_name, wanted->symbol) == 0)
            return true;
    }
    return false;
}

bool object_defines(const char *soname, const char *symbol)
{
    return objects_walk(has_definition, &(struct definition){soname, symbol});
}

struct moment {
    unsigned long long *acted_at; /* the loader's count of loads */
    unsigned long long settled;   /* a count at which every object was relocated */
    bool needs_relocation;
    void (*act)(void);
};

/* The loader holds its list for as long as this runs. Negative: it is too early. */
static int act_if_changed(struct dl_phdr_info *first, size_t size, void *argument)
{
    (void)size;
    struct moment *moment = argument;
    if (first->dlpi_adds == *moment->acted_at)
        return true;
    if (moment->needs_relocation && first->dlpi_adds != moment->settled) {
        moment->settled = first->dlpi_adds;
        return -1;
    }
    moment->act();
    *moment->acted_at = first->dlpi_adds;
    return true;
}

/* NOLINTBEGIN(readability-non-const-parameter): `loads` is written through the moment */
void objects_when_listed(unsigned long long *loads, void (*act)(void))
{
    objects_walk(act_if_changed, &(struct moment){.acted_at = loads, .act = act});
}

void objects_when_relocated(unsigned long long *loads, void (*act)(void))
{
    struct moment moment = {.acted_at = loads, .needs_relocation = true, .act = act};
    /* An object is listed before it is relocated. dladdr takes the lock that a load holds. */
    while (objects_walk(act_if_changed, &moment) < 0)
        dladdr(&walks, &(Dl_info){0});
}
/* NOLINTEND(readability-non-const-parameter) */
