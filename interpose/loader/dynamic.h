/* The dynamic section and the segments of a loaded object, as dl_iterate_phdr gives it. */
#ifndef INTERPOSE_LOADER_DYNAMIC_H
#define INTERPOSE_LOADER_DYNAMIC_H

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

struct symbols {
    const Elf64_Sym *table;
    const char *names, *soname;
    const uint32_t *gnu_hash, *sysv_hash; /* either may be NULL */
};

struct symbols symbols_of(const struct dl_phdr_info *object);

/* This may read the whole hash table. */
size_t symbols_count(const struct symbols *symbols);

/* A plain function that the object defines, or NULL. */
const Elf64_Sym *symbols_find_function(const struct symbols *symbols, const char *name);

struct relocations {
    const Elf64_Rela *items;
    size_t count;
};

/* The table and the size that these two tags give. */
struct relocations relocations_of(const struct dl_phdr_info *object, int table_tag, int bytes_tag);

/* The segment of this type that holds `address`, or NULL. */
const Elf64_Phdr *segment_at(const struct dl_phdr_info *object, unsigned type, const void *address);

#endif
