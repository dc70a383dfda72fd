#include "interpose/imports.h"

#include <link.h>
#include <stdint.h>
#include <string.h>

#include "base/util.h"

struct symbols {
    const Elf64_Sym *table;
    size_t count;
    const char *names, *soname;
};

/* The loader turns the offsets of a dynamic section into addresses only if it can write there. */
static const void *locate(const struct dl_phdr_info *object, Elf64_Addr place)
{
    return (const void *)(place < object->dlpi_addr ? object->dlpi_addr + place : place);
}

/* The table ends with the chain that starts last. */
static size_t count_by_gnu_hash(const uint32_t *hash)
{
    uint32_t bucket_count = hash[0], first_hashed = hash[1], filter_words = hash[2];
    const uint32_t *buckets = hash + 4 + 2 * (size_t)filter_words, *chains = buckets + bucket_count;
    size_t last = 0;
    for (uint32_t i = 0; i < bucket_count; i++)
        last = max_u64(last, buckets[i]);
    if (last < first_hashed)
        return first_hashed;
    while (!(chains[last - first_hashed] & 1))
        last++;
    return last + 1;
}

static const Elf64_Dyn *dynamic_section(const struct dl_phdr_info *object)
{
    for (size_t i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_DYNAMIC)
            return (const void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
    return NULL;
}

static struct symbols symbols_of(const struct dl_phdr_info *object)
{
    struct symbols symbols = {0};
    size_t soname = 0;
    for (const Elf64_Dyn *tag = dynamic_section(object); tag && tag->d_tag != DT_NULL; tag++) {
        const void *place = locate(object, tag->d_un.d_ptr);
        if (tag->d_tag == DT_SYMTAB)
            symbols.table = place;
        else if (tag->d_tag == DT_STRTAB)
            symbols.names = place;
        else if (tag->d_tag == DT_SONAME)
            soname = tag->d_un.d_val;
        else if (tag->d_tag == DT_HASH)
            symbols.count = ((const uint32_t *)place)[1];
        else if (tag->d_tag == DT_GNU_HASH)
            symbols.count = count_by_gnu_hash(place);
    }
    if (!symbols.table || !symbols.names)
        return (struct symbols){.soname = ""};
    symbols.soname = symbols.names + soname;
    return symbols;
}

static int read_loads(struct dl_phdr_info *object, size_t size, void *loads)
{
    (void)size;
    *(unsigned long long *)loads = object->dlpi_adds;
    return true;
}

unsigned long long imports_count_loads(void)
{
    unsigned long long loads = 0;
    dl_iterate_phdr(read_loads, &loads);
    return loads;
}

static int visit_object(struct dl_phdr_info *object, size_t size, void *visitor)
{
    (void)size;
    bool (*visit)(const char *, const char *) = visitor;
    struct symbols symbols = symbols_of(object);
    for (size_t i = 1; i < symbols.count; i++)
        if (symbols.table[i].st_shndx == SHN_UNDEF &&
            visit(object->dlpi_name, symbols.names + symbols.table[i].st_name))
            return true;
    return false;
}

void imports_visit(bool (*visit)(const char *object, const char *symbol))
{
    dl_iterate_phdr(visit_object, visit);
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
    for (size_t i = 1; i < symbols.count; i++) {
        const Elf64_Sym *symbol = &symbols.table[i];
        if (symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) != STT_OBJECT &&
            strcmp(symbols.names + symbol->st_name, wanted->symbol) == 0)
            return true;
    }
    return false;
}

bool imports_defined_by(const char *soname, const char *symbol)
{
    return dl_iterate_phdr(has_definition, &(struct definition){soname, symbol});
}
