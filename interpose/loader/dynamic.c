#include "interpose/loader/dynamic.h"

#include "base/util.h"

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

struct symbols symbols_of(const struct dl_phdr_info *object)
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
            symbols.sysv_hash = place;
        else if (tag->d_tag == DT_GNU_HASH)
            symbols.gnu_hash = place;
    }
    if (!symbols.table || !symbols.names)
        return (struct symbols){.soname = ""};
    symbols.soname = symbols.names + soname;
    return symbols;
}

size_t symbols_count(const struct symbols *symbols)
{
    if (symbols->sysv_hash)
        return symbols->sysv_hash[1];
    return symbols->gnu_hash ? count_by_gnu_hash(symbols->gnu_hash) : 0;
}

static bool defines(const struct symbols *symbols, size_t index, const char *name)
{
    const Elf64_Sym *symbol = &symbols->table[index];
    return symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
           strcmp(symbols->names + symbol->st_name, name) == 0;
}

static const Elf64_Sym *find_by_gnu_hash(const struct symbols *symbols, const char *name)
{
    const uint32_t *hash = symbols->gnu_hash;
    uint32_t bucket_count = hash[0], first_hashed = hash[1], filter_words = hash[2], key = 5381;
    const uint32_t *buckets = hash + 4 + 2 * (size_t)filter_words, *chains = buckets + bucket_count;
    for (const char *at = name; *at; at++)
        key = key * 33 + (unsigned char)*at;
    size_t index = bucket_count ? buckets[key % bucket_count] : 0;
    /* A chain holds its symbols' keys, but for the lowest bit, which marks its end. */
    for (bool goes_on = index > 0; goes_on; index++) {
        uint32_t link = chains[index - first_hashed];
        if ((link | 1) == (key | 1) && defines(symbols, index, name))
            return &symbols->table[index];
        goes_on = !(link & 1);
    }
    return NULL;
}

const Elf64_Sym *symbols_find_function(const struct symbols *symbols, const char *name)
{
    if (symbols->gnu_hash)
        return find_by_gnu_hash(symbols, name);
    for (size_t i = 1, count = symbols_count(symbols); i < count; i++)
        if (defines(symbols, i, name))
            return &symbols->table[i];
    return NULL;
}

struct relocations relocations_of(const struct dl_phdr_info *object, int table_tag, int bytes_tag)
{
    struct relocations found = {0};
    for (const Elf64_Dyn *tag = dynamic_section(object); tag && tag->d_tag != DT_NULL; tag++) {
        if (tag->d_tag == table_tag)
            found.items = locate(object, tag->d_un.d_ptr);
        else if (tag->d_tag == bytes_tag)
            found.count = tag->d_un.d_val / sizeof *found.items;
    }
    return found.items ? found : (struct relocations){0};
}

const Elf64_Phdr *segment_at(const struct dl_phdr_info *object, unsigned type, const void *address)
{
    uintptr_t place = (uintptr_t)address - object->dlpi_addr;
    for (const Elf64_Phdr *each = object->dlpi_phdr; each < object->dlpi_phdr + object->dlpi_phnum;
         each++)
        if (each->p_type == type && place - each->p_vaddr < each->p_memsz)
            return each;
    return NULL;
}
