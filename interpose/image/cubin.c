#include "interpose/image/cubin.h"

#include "base/error.h"
#include "base/util.h"
#include "interpose/image/cubin_header.h"
#include "interpose/image/elf_file.h"

#define STO_CUDA_ENTRY 0x10
#define STT_CUDA_OBJECT 13 /* a variable, before it is linked */

#define ATTRIBUTE_PARAMETER 0x17
#define ATTRIBUTE_REGISTERS 0x2f
#define ATTRIBUTE_LARGE_PARAMETER 0x45 /* for every parameter, once they exceed 4 KiB together */

struct reader {
    struct cubin *cubin;
    struct elf_file file;
    struct slice symbols, symbol_names, symbol_sections;
    size_t *kernel_of_section; /* whose code it is: an index plus 1, or 0 */
    size_t kernel_capacity, variable_capacity;
    size_t allowance; /* of bytes to go through, so that overlaps cannot multiply the work */
};

struct symbol {
    Elf64_Sym entry;
    uint32_t section; /* 0 if it is in none */
};

static int spend(struct reader *reader, size_t bytes)
{
    if (bytes > reader->allowance)
        return fail(CONCORDIA_INVALID, "the cubin's names or attributes overlap");
    reader->allowance -= bytes;
    return CONCORDIA_OK;
}

static int find_symbols(struct reader *reader)
{
    size_t table = 0;
    int status = CONCORDIA_OK;
    for (size_t i = 1; i < reader->file.section_count && !status; i++) {
        GElf_Shdr header;
        status = elf_file_section(&reader->file, i, &header, NULL);
        if (!status && header.sh_type == SHT_SYMTAB && !table) {
            table = i;
            status = elf_file_section(&reader->file, i, &header, &reader->symbols);
            if (!status)
                status =
                    elf_file_section(&reader->file, header.sh_link, &header, &reader->symbol_names);
        } else if (!status && header.sh_type == SHT_SYMTAB_SHNDX &&
                   !reader->symbol_sections.bytes) {
            status = elf_file_section(&reader->file, i, &header, &reader->symbol_sections);
        }
    }
    return status || table ? status : fail(CONCORDIA_INVALID, "the cubin has no table of symbols");
}

static int read_symbol(const struct reader *reader, size_t index, struct symbol *symbol)
{
    Elf64_Sym *entry = &symbol->entry;
    if (!slice_copy(reader->symbols, index * sizeof *entry, entry, sizeof *entry))
        return fail(CONCORDIA_INVALID, "the cubin has no symbol %zu", index);
    symbol->section = entry->st_shndx < SHN_LORESERVE ? entry->st_shndx : 0;
    bool known = entry->st_shndx != SHN_XINDEX ||
                 slice_copy(reader->symbol_sections, index * sizeof symbol->section,
                            &symbol->section, sizeof symbol->section);
    if (!known || symbol->section >= reader->file.section_count)
        return fail(CONCORDIA_INVALID, "symbol %zu of the cubin is in no section that exists",
                    index);
    return CONCORDIA_OK;
}

static int copy_name(struct reader *reader, const struct symbol *symbol, char **name)
{
    struct slice names = reader->symbol_names;
    size_t at = symbol->entry.st_name;
    const char *end = at < names.length ? memchr(names.bytes + at, 0, names.length - at) : NULL;
    if (!end)
        return fail(CONCORDIA_INVALID, "a name in the cubin lies outside its table of names");
    int status = spend(reader, (size_t)(end - names.bytes) - at);
    if (status)
        return status;
    *name = strdup(names.bytes + at);
    return *name ? CONCORDIA_OK : fail_memory();
}

static int add_kernel(struct reader *reader, const struct symbol *symbol, const GElf_Shdr *code)
{
    struct cubin *cubin = reader->cubin;
    if (reader->kernel_of_section[symbol->section])
        return fail(CONCORDIA_INVALID, "two kernels of the cubin share section %u",
                    symbol->section);
    if (!array_reserve(&cubin->kernels, &reader->kernel_capacity, cubin->kernel_count + 1,
                       sizeof *cubin->kernels))
        return fail_memory();
    struct cubin_kernel *kernel = &cubin->kernels[cubin->kernel_count++];
    reader->kernel_of_section[symbol->section] = cubin->kernel_count;
    /* Old cubins have their register count only here. An attribute overrides it. */
    *kernel = (struct cubin_kernel){.registers = code->sh_info >> 24};
    return copy_name(reader, symbol, &kernel->name);
}

static int add_variable(struct reader *reader, const struct symbol *symbol)
{
    struct cubin *cubin = reader->cubin;
    if (!array_reserve(&cubin->variables, &reader->variable_capacity, cubin->variable_count + 1,
                       sizeof *cubin->variables))
        return fail_memory();
    int status = copy_name(reader, symbol, &cubin->variables[cubin->variable_count]);
    cubin->variable_count += !status;
    return status;
}

static int add_symbol(struct reader *reader, size_t index)
{
    struct symbol symbol;
    GElf_Shdr section;
    int status = read_symbol(reader, index, &symbol);
    if (!status)
        status = elf_file_section(&reader->file, symbol.section, &section, NULL);
    if (status || !symbol.section)
        return status;
    unsigned type = ELF64_ST_TYPE(symbol.entry.st_info);
    if (type == STT_FUNC && symbol.entry.st_other & STO_CUDA_ENTRY)
        return add_kernel(reader, &symbol, &section);
    if ((type == STT_OBJECT || type == STT_CUDA_OBJECT) &&
        (elf_file_section_is(&reader->file, &section, ".nv.global") ||
         elf_file_section_is(&reader->file, &section, ".nv.global.init")))
        return add_variable(reader, &symbol);
    return CONCORDIA_OK;
}

static struct cubin_kernel *kernel_in(const struct reader *reader, size_t section)
{
    size_t number = section < reader->file.section_count ? reader->kernel_of_section[section] : 0;
    return number ? &reader->cubin->kernels[number - 1] : NULL;
}

static int read_registers(const struct reader *reader, struct slice value)
{
    struct {
        uint32_t symbol, count;
    } record;
    struct symbol symbol;
    if (!slice_copy(value, 0, &record, sizeof record))
        return fail(CONCORDIA_INVALID, "a register count in the cubin is cut short");
    int status = read_symbol(reader, record.symbol, &symbol);
    struct cubin_kernel *kernel = status ? NULL : kernel_in(reader, symbol.section);
    if (kernel && symbol.entry.st_other & STO_CUDA_ENTRY)
        kernel->registers = record.count;
    return status;
}

static bool is_parameter(const struct cubin_attribute *attribute)
{
    return attribute->name == ATTRIBUTE_PARAMETER || attribute->name == ATTRIBUTE_LARGE_PARAMETER;
}

static int read_parameters(struct cubin_kernel *kernel, struct slice attributes, size_t count)
{
    if (kernel->parameters)
        return fail(CONCORDIA_INVALID, "kernel %s has two lists of parameters", kernel->name);
    kernel->parameters = reallocarray(NULL, count, sizeof *kernel->parameters);
    if (!kernel->parameters)
        return fail_memory();
    memset(kernel->parameters, 0xff, count * sizeof *kernel->parameters);
    kernel->parameter_count = count;

    struct cubin_attribute attribute;
    while (cubin_attribute_take(&attributes, &attribute)) {
        struct {
            uint32_t index;
            uint16_t ordinal, offset;
            uint32_t size_and_space;
        } record;
        if (!is_parameter(&attribute))
            continue;
        if (!slice_copy(attribute.value, 0, &record, sizeof record) || record.ordinal >= count ||
            kernel->parameters[record.ordinal].offset != UINT32_MAX)
            return fail(CONCORDIA_INVALID, "kernel %s does not describe each parameter once",
                        kernel->name);
        bool large = attribute.name == ATTRIBUTE_LARGE_PARAMETER;
        kernel->parameters[record.ordinal] = (struct cubin_parameter){
            record.offset, large ? record.size_and_space & 0xffff : record.size_and_space >> 18};
    }
    return CONCORDIA_OK;
}

/* Reads a section of attributes: the whole module's, or one function's. */
static int read_attributes(struct reader *reader, size_t index)
{
    GElf_Shdr header;
    struct slice attributes;
    int status = elf_file_section(&reader->file, index, &header, NULL);
    if (status || header.sh_type != SHT_CUDA_INFO)
        return status;
    status = elf_file_section(&reader->file, index, &header, &attributes);
    if (status)
        return status;

    size_t parameters = 0;
    status = spend(reader, attributes.length);
    for (struct slice rest = attributes; rest.length && !status;) {
        struct cubin_attribute attribute;
        if (!cubin_attribute_take(&rest, &attribute))
            return fail(CONCORDIA_INVALID, "an attribute in section %zu of the cubin is cut short",
                        index);
        parameters += is_parameter(&attribute);
        if (attribute.name == ATTRIBUTE_REGISTERS)
            status = read_registers(reader, attribute.value);
    }
    struct cubin_kernel *kernel = kernel_in(reader, header.sh_info);
    return status || !kernel || !parameters ? status
                                            : read_parameters(kernel, attributes, parameters);
}

int cubin_read(const void *bytes, size_t length, struct cubin *cubin)
{
    *cubin = (struct cubin){0};
    struct cubin_header header;
    int status = cubin_header_read((struct slice){bytes, length}, &header);
    if (status)
        return status;
    cubin->abi = header.abi;
    cubin->architecture = header.architecture;
    cubin->variant = header.variant;

    struct reader reader = {.cubin = cubin, .allowance = header.bytes};
    status = elf_file_open((struct slice){bytes, header.bytes}, &reader.file);
    if (!status)
        status = find_symbols(&reader);
    if (!status && !(reader.kernel_of_section = calloc(reader.file.section_count, sizeof(size_t))))
        status = fail_memory();
    for (size_t i = 1; i < reader.symbols.length / sizeof(Elf64_Sym) && !status; i++)
        status = add_symbol(&reader, i);
    for (size_t i = 1; i < reader.file.section_count && !status; i++)
        status = read_attributes(&reader, i);
    free(reader.kernel_of_section);
    elf_file_close(&reader.file);
    return status;
}

void cubin_free(struct cubin *cubin)
{
    for (size_t i = 0; i < cubin->kernel_count; i++) {
        free(cubin->kernels[i].name);
        free(cubin->kernels[i].parameters);
    }
    for (size_t i = 0; i < cubin->variable_count; i++)
        free(cubin->variables[i]);
    free(cubin->kernels);
    free(cubin->variables);
    *cubin = (struct cubin){0};
}
