#include "interpose/loader/imports.h"

#include <string.h>

#include "interpose/loader/dynamic.h"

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
    for (size_t i = 1, count = symbols_count(&symbols); i < count; i++)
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
    for (size_t i = 1, count = symbols_count(&symbols); i < count; i++) {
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
