#include "interpose/loader/imports.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "interpose/loader/dynamic.h"
#include "interpose/loader/objects.h"

#if defined(__x86_64__)
#define IMPORT_CALLED R_X86_64_JUMP_SLOT
#define IMPORT_TAKEN R_X86_64_GLOB_DAT
#define IMPORT_STORED R_X86_64_64
#else
#define IMPORT_CALLED R_AARCH64_JUMP_SLOT
#define IMPORT_TAKEN R_AARCH64_GLOB_DAT
#define IMPORT_STORED R_AARCH64_ABS64
#endif

static int visit_names(struct dl_phdr_info *object, size_t size, void *visitor)
{
    (void)size;
    bool (*visit)(const char *, const char *) = visitor;
    struct symbols symbols = symbols_of(object);
    for (size_t i = 1, count = symbols_count(&symbols); i < count; i++)
        if (symbols.table[i].st_shndx == SHN_UNDEF &&
            visit(object->dlpi_name, symbols.names + symbols.table[i].st_name))
            return true;
    return false;
}

void imports_visit_names(bool (*visit)(const char *object, const char *symbol))
{
    objects_walk(visit_names, visit);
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

static int visit_slots(struct dl_phdr_info *object, size_t size, void *visitor)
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

void imports_visit_slots(const char *prefix, void (*visit)(const struct import *import))
{
    objects_walk(visit_slots, &(struct visitor){prefix, visit});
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
