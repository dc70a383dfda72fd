#include "interpose/image/elf_file.h"

#include "base/error.h"
#include "interpose/image/libraries.h"

int elf_file_open(struct slice whole, struct elf_file *file)
{
    *file = (struct elf_file){.whole = whole};
    int status = libelf_load();
    if (status)
        return status;
    file->elf = libs.elf_memory((char *)whole.bytes, whole.length); /* which it only reads */
    if (file->elf && libs.elf_kind(file->elf) != ELF_K_ELF)
        return fail(CONCORDIA_INVALID, "the ELF header is damaged");
    size_t names_index;
    if (!file->elf || !libs.gelf_getehdr(file->elf, &file->header) ||
        libs.elf_getshdrnum(file->elf, &file->section_count) != 0 ||
        libs.elf_getshdrstrndx(file->elf, &names_index) != 0)
        return fail(CONCORDIA_INVALID, "the ELF header is damaged: %s", libs.elf_errmsg(-1));
    if (file->section_count == 0 && file->header.e_shoff != 0)
        return fail(CONCORDIA_INVALID, "the ELF file is cut short before its table of sections");

    GElf_Shdr names;
    return names_index ? elf_file_section(file, names_index, &names, &file->section_names)
                       : CONCORDIA_OK;
}

void elf_file_close(struct elf_file *file)
{
    if (file->elf)
        libs.elf_end(file->elf);
    file->elf = NULL;
}

int elf_file_section(const struct elf_file *file, size_t index, GElf_Shdr *header,
                     struct slice *contents)
{
    Elf_Scn *section = libs.elf_getscn(file->elf, index);
    if (!section || !libs.gelf_getshdr(section, header))
        return fail(CONCORDIA_INVALID, "ELF section %zu cannot be read: %s", index,
                    libs.elf_errmsg(-1));
    if (!contents)
        return CONCORDIA_OK;
    if (header->sh_size == 0)
        *contents = (struct slice){file->whole.bytes, 0};
    else if (slice_holds(file->whole, header->sh_offset, header->sh_size))
        *contents = (struct slice){file->whole.bytes + header->sh_offset, header->sh_size};
    else
        return fail(CONCORDIA_INVALID, "ELF section %zu lies outside the file", index);
    return CONCORDIA_OK;
}

bool elf_file_section_is(const struct elf_file *file, const GElf_Shdr *header, const char *name)
{
    size_t bytes = strlen(name) + 1;
    return slice_holds(file->section_names, header->sh_name, bytes) &&
           memcmp(file->section_names.bytes + header->sh_name, name, bytes) == 0;
}
