#include "interpose/image/cubin_header.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/util.h"
#include "interpose/image/image.h"

#define ABI_7_FLAG_VARIANT_A 0x800
#define ABI_8_FLAG_VARIANT_A 0x8 /* CUDA 12 only; 13 has the attribute below */
#define COMPAT_VARIANT_A 9

#define FORMAT_SIZED 4 /* the other formats have a value of two bytes in place of the size */

bool cubin_attribute_take(struct slice *rest, struct cubin_attribute *attribute)
{
    struct {
        uint8_t format, name;
        uint16_t size;
    } record;
    if (!slice_copy(*rest, 0, &record, sizeof record))
        return false;
    bool sized = record.format == FORMAT_SIZED;
    size_t bytes = sizeof record + (sized ? record.size : 0);
    if (bytes > rest->length)
        return false;
    size_t value_bytes = sized ? record.size : sizeof record.size;
    *attribute =
        (struct cubin_attribute){record.name, {rest->bytes + bytes - value_bytes, value_bytes}};
    *rest = slice_from(*rest, bytes);
    return true;
}

static bool says_variant_a(struct slice attributes)
{
    struct cubin_attribute attribute;
    while (cubin_attribute_take(&attributes, &attribute))
        if (attribute.name == COMPAT_VARIANT_A)
            return attribute.value.length && attribute.value.bytes[0];
    return false;
}

/* Counts an array as part of the cubin, if the input and the limit allow it. */
static int cover(struct slice input, const char *what, uint64_t offset, uint64_t count,
                 uint64_t item_bytes, struct cubin_header *header)
{
    if (count == 0)
        return CONCORDIA_OK;
    bool absurd = offset > IMAGE_MAX_BYTES || count > IMAGE_MAX_BYTES;
    uint64_t end = absurd ? UINT64_MAX : offset + count * item_bytes;
    if (end > input.length)
        return fail(CONCORDIA_INVALID, "the cubin is cut short: its %zu bytes do not hold %s",
                    input.length, what);
    if (end > PART_MAX_BYTES)
        return fail(CONCORDIA_UNSUPPORTED,
                    "the cubin puts %s beyond the limit of %" PRIu64 " bytes", what,
                    PART_MAX_BYTES);
    header->bytes = max_u64(header->bytes, end);
    return CONCORDIA_OK;
}

/* Some of NVIDIA's own types have a size but no bytes, so only known ones promise anything. */
static bool has_bytes(const Elf64_Shdr *section)
{
    static const uint32_t types[] = {SHT_PROGBITS,     SHT_SYMTAB,    SHT_STRTAB,
                                     SHT_SYMTAB_SHNDX, SHT_CUDA_INFO, SHT_CUDA_COMPAT};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (section->sh_type == types[i])
            return section->sh_size != 0;
    return false;
}

static int read_sections(struct slice input, const Elf64_Ehdr *elf, struct cubin_header *header)
{
    Elf64_Shdr section;
    if (elf->e_shoff == 0 || elf->e_shentsize != sizeof section)
        return fail(CONCORDIA_INVALID, "the cubin has no valid table of sections");
    int status = cover(input, "its table of sections", elf->e_shoff, 1, sizeof section, header);
    if (status)
        return status;
    memcpy(&section, input.bytes + elf->e_shoff, sizeof section);
    uint64_t count = elf->e_shnum ? elf->e_shnum : section.sh_size;
    status = cover(input, "its table of sections", elf->e_shoff, count, sizeof section, header);

    struct slice compat = {0};
    for (uint64_t i = 0; i < count && !status; i++) {
        memcpy(&section, input.bytes + elf->e_shoff + i * sizeof section, sizeof section);
        if (!has_bytes(&section))
            continue;
        status = cover(input, "one of its sections", section.sh_offset, section.sh_size, 1, header);
        if (!status && section.sh_type == SHT_CUDA_COMPAT)
            compat = (struct slice){input.bytes + section.sh_offset, section.sh_size};
    }
    if (says_variant_a(compat))
        header->variant = 'a';
    return status;
}

int cubin_header_read(struct slice input, struct cubin_header *header)
{
    Elf64_Ehdr elf;
    if (!slice_starts_with(input, ELFMAG))
        return fail(CONCORDIA_INVALID, "the cubin is not an ELF file");
    if (!slice_copy(input, 0, &elf, sizeof elf))
        return fail(CONCORDIA_INVALID, "the cubin is cut short in its header");
    if (elf.e_machine != EM_CUDA)
        return fail(CONCORDIA_INVALID, "the ELF file is for machine %u, and so not a cubin",
                    elf.e_machine);
    if (elf.e_ident[EI_CLASS] != ELFCLASS64 || elf.e_ident[EI_DATA] != ELFDATA2LSB)
        return fail(CONCORDIA_UNSUPPORTED, "the cubin is not 64-bit and little-endian");

    *header = (struct cubin_header){.abi = elf.e_ident[EI_ABIVERSION], .bytes = sizeof elf};
    if (header->abi != 7 && header->abi != 8)
        return fail(CONCORDIA_UNSUPPORTED, "the cubin is of ABI %u, and only 7 and 8 are known",
                    header->abi);
    header->architecture = (header->abi == 7 ? elf.e_flags : elf.e_flags >> 8) & 0xff;
    if (elf.e_flags & (header->abi == 7 ? ABI_7_FLAG_VARIANT_A : ABI_8_FLAG_VARIANT_A))
        header->variant = 'a';
    int status =
        cover(input, "its table of segments", elf.e_phoff, elf.e_phnum, elf.e_phentsize, header);
    return status ? status : read_sections(input, &elf, header);
}
