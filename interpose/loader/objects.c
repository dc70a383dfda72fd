#include "interpose/loader/objects.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "interpose/loader/dynamic.h"
#include "interpose/loader/imports.h"

#if defined(__x86_64__)
#define IMPORT_CALLED R_X86_64_JUMP_SLOT
#define IMPORT_TAKEN R_X86_64_GLOB_DAT
#define IMPORT_STORED R_X86_64_64
#else
#define IMPORT_CALLED R_AARCH64_JUMP_SLOT
#define IMPORT_TAKEN R_AARCH64_GLOB_DAT
#define IMPORT_STORED R_AARCH64_ABS64
#endif

/*
 * Held while we hold the loader's list, and across a fork, whose child would inherit that locked
 * for good. Recursive, since the program's own fork handlers may call dlsym.
 */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void in_parent(void)
{
    pthread_mutex_unlock(&lock);
}

static void in_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

static void guard_forks(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}

static void take_lock(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, guard_forks);
    pthread_mutex_lock(&lock);
}

static const Elf64_Phdr *segment_at(const struct dl_phdr_info *object, unsigned type,
                                    const void *address)
{
    uintptr_t place = (uintptr_t)address - object->dlpi_addr;
    for (const Elf64_Phdr *each = object->dlpi_phdr; each < object->dlpi_phdr + object->dlpi_phnum;
         each++)
        if (each->p_type == type && place - each->p_vaddr < each->p_memsz)
            return each;
    return NULL;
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
    take_lock();
    dl_iterate_phdr(search_object, &search);
    pthread_mutex_unlock(&lock);
    return search.function;
}

unsigned objects_defining(const char *symbol, void **function)
{
    struct search search = {.symbol = symbol};
    dl_iterate_phdr(search_object, &search);
    *function = search.function;
    return search.count;
}

struct moment {
    unsigned long long loads;
    void (*act)(void);
    bool has_come;
};

/* The loader holds its list for as long as this runs. */
static int act_if_unchanged(struct dl_phdr_info *first, size_t size, void *argument)
{
    (void)size;
    struct moment *moment = argument;
    if ((moment->has_come = first->dlpi_adds == moment->loads))
        moment->act();
    return true;
}

void objects_when_changed(_Atomic unsigned long long *loads, void (*act)(void))
{
    for (struct moment moment = {.act = act}; !moment.has_come;) {
        take_lock();
        moment.loads = imports_count_loads();
        pthread_mutex_unlock(&lock);
        if (moment.loads == *loads)
            return;
        /* An object is listed before it is relocated. This takes the lock that a load holds. */
        dladdr(&lock, &(Dl_info){0});
        take_lock();
        dl_iterate_phdr(act_if_unchanged, &moment);
        if (moment.has_come)
            *loads = moment.loads;
        pthread_mutex_unlock(&lock);
    }
}

static char *page_of(const void *address)
{
    return (char *)((uintptr_t)address & ~((uintptr_t)sysconf(_SC_PAGESIZE) - 1));
}

/* The loader protects only the pages that end within the segment. */
static bool is_protected(const struct dl_phdr_info *object, const void *slot)
{
    const char *page_end = page_of(slot) + sysconf(_SC_PAGESIZE);
    return segment_at(object, PT_GNU_RELRO, page_end - 1) != NULL;
}

struct visitor {
    const char *prefix;
    void (*visit)(const struct import *import);
};

static bool is_wanted(const struct visitor *visitor, const struct symbols *symbols, size_t index)
{
    const Elf64_Sym *symbol = &symbols->table[index];
    return symbol->st_shndx == SHN_UNDEF &&
           strncmp(symbols->names + symbol->st_name, visitor->prefix, strlen(visitor->prefix)) == 0;
}

static void visit_table(const struct visitor *visitor, const struct dl_phdr_info *object,
                        const struct symbols *symbols, struct relocations table)
{
    for (size_t i = 0; i < table.count; i++) {
        const Elf64_Rela *each = &table.items[i];
        size_t type = ELF64_R_TYPE(each->r_info), index = ELF64_R_SYM(each->r_info);
        if ((type != IMPORT_CALLED && type != IMPORT_TAKEN && type != IMPORT_STORED) ||
            each->r_offset % sizeof(void *) != 0 || !is_wanted(visitor, symbols, index))
            continue;
        void *slot = (void *)(object->dlpi_addr + each->r_offset);
        const Elf64_Phdr *segment = segment_at(object, PT_LOAD, slot);
        if (!segment || !(segment->p_flags & PF_W))
            continue;
        struct import import = {.symbol = symbols->names + symbols->table[index].st_name,
                                .slot = slot,
                                .is_protected = is_protected(object, slot)};
        import.is_lazy = type == IMPORT_CALLED && segment_at(object, PT_LOAD, *import.slot);
        visitor->visit(&import);
    }
}

static int visit_object(struct dl_phdr_info *object, size_t size, void *visitor)
{
    (void)size;
    struct symbols symbols = symbols_of(object);
    size_t index = 1, count = symbols_count(&symbols);
    while (index < count && !is_wanted(visitor, &symbols, index))
        index++;
    if (index < count) {
        visit_table(visitor, object, &symbols, relocations_of(object, DT_RELA, DT_RELASZ));
        visit_table(visitor, object, &symbols, relocations_of(object, DT_JMPREL, DT_PLTRELSZ));
    }
    return false;
}

void objects_visit_imports(const char *prefix, void (*visit)(const struct import *import))
{
    dl_iterate_phdr(visit_object, &(struct visitor){prefix, visit});
}

bool import_redirect(const struct import *import, void *function)
{
    char *page = page_of(import->slot);
    if (import->is_protected && mprotect(page, 1, PROT_READ | PROT_WRITE) != 0)
        return false;
    *import->slot = function;
    if (import->is_protected)
        mprotect(page, 1, PROT_READ);
    return true;
}
