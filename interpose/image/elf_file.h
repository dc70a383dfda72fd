/* The sections of an ELF file in memory, by libelf. Nothing is copied, converted or inflated. */
#ifndef INTERPOSE_IMAGE_ELF_FILE_H
#define INTERPOSE_IMAGE_ELF_FILE_H

#include <gelf.h>

#include "interpose/image/slice.h"

struct elf_file {
    Elf *elf;
    struct slice whole, section_names;
    GElf_Ehdr header;
    size_t section_count;
};

/* Close it whatever the outcome. */
int elf_file_open(struct slice whole, struct elf_file *file);
void elf_file_close(struct elf_file *file);

/* Fails if the section does not exist or, where `contents` is not NULL, lies outside the file. */
int elf_file_section(const struct elf_file *file, size_t index, GElf_Shdr *header,
                     struct slice *contents);

bool elf_file_section_is(const struct elf_file *file, const GElf_Shdr *header, const char *name);

#endif
