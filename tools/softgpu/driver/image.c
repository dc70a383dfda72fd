#include "tools/softgpu/driver/image.h"

#include <elf.h>
#include <stdio.h>
#include <sys/stat.h>

#include "tools/softgpu/driver/limits.h"

#define FATBIN_MAGIC "\x50\xed\x55\xba"
#define WRAPPER_MAGIC "\xb1\x43\x62\x46"

/* A cubin's identity at ABI 8, with our name in its padding. No byte of it is 0. */
#define LINKED_IDENTITY "\177ELF\2\1\1\x41\10softgpu"
#define SECTION_NAMES "\0.shstrtab\0.softgpu"

/* Keeps whoever searches an image for PTX from finding any. */
#define SCRAMBLE 0x80

struct wrapper {
    uint32_t magic, version;
    const void *fatbin;
};

/* The text follows, and then the table of sections. */
struct linked {
    Elf64_Ehdr elf;
    char names[24];
    uint64_t text_bytes;
};

static bool starts_with(struct image image, const char *magic)
{
    return image.size >= strlen(magic) && strncmp(image.bytes, magic, strlen(magic)) == 0;
}

static char *scramble(char *to, const char *from, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        to[i] = (char)(from[i] ^ SCRAMBLE);
    return to;
}

struct image image_of_link(const char *text)
{
    size_t length = strlen(text), table = round_up(sizeof(struct linked) + length, 8);
    const Elf64_Shdr sections[] = {
        {0},
        {.sh_name = 1,
         .sh_type = SHT_STRTAB,
         .sh_offset = offsetof(struct linked, names),
         .sh_size = sizeof SECTION_NAMES},
        {.sh_name = sizeof "\0.shstrtab",
         .sh_type = SHT_PROGBITS,
         .sh_offset = sizeof(struct linked),
         .sh_size = length},
    };
    struct linked *linked = allocate(table + sizeof sections);

    *linked = (struct linked){
        .elf = {.e_type = ET_EXEC,
                .e_machine = EM_CUDA,
                .e_version = EV_CURRENT,
                .e_shoff = table,
                .e_flags = COMPUTE_CAPABILITY << 8,
                .e_ehsize = sizeof(Elf64_Ehdr),
                .e_shentsize = sizeof(Elf64_Shdr),
                .e_shnum = COUNT_OF(sections),
                .e_shstrndx = 1},
        .names = SECTION_NAMES,
        .text_bytes = length,
    };
    memcpy(linked->elf.e_ident, LINKED_IDENTITY, EI_NIDENT);
    scramble((char *)(linked + 1), text, length);
    memcpy((char *)linked + table, sections, sizeof sections);
    return (struct image){linked, table + sizeof sections};
}

static CUresult linked_text(struct image image, char **text)
{
    struct linked head = {0};

    memcpy(&head, image.bytes, min_u64(sizeof head, image.size));
    if (image.size < sizeof head || head.text_bytes > image.size - sizeof head ||
        head.text_bytes > head.elf.e_shoff) {
        error_set("the linked image is cut short");
        return CUDA_ERROR_INVALID_IMAGE;
    }
    *text = scramble(allocate(head.text_bytes + 1), (const char *)image.bytes + sizeof head,
                     head.text_bytes);
    return CUDA_SUCCESS;
}

CUresult image_text(struct image image, char **text)
{
    if (!image.bytes)
        return CUDA_ERROR_INVALID_VALUE;
    /* A wrapper holds a pointer, so one that came from a file means nothing. */
    if (starts_with(image, WRAPPER_MAGIC) && image.size == SIZE_UNKNOWN) {
        struct wrapper wrapper;
        memcpy(&wrapper, image.bytes, sizeof wrapper);
        image.bytes = wrapper.fatbin;
        if (!image.bytes || !starts_with(image, FATBIN_MAGIC)) {
            error_set("the wrapper points to no fatbin");
            return CUDA_ERROR_INVALID_IMAGE;
        }
    }
    if (starts_with(image, FATBIN_MAGIC))
        return fatbin_text(image, text);
    if (starts_with(image, LINKED_IDENTITY))
        return linked_text(image, text);
    if (starts_with(image, ELFMAG)) {
        error_set("softgpu runs no cubins");
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    }
    *text = must_have(image.size == SIZE_UNKNOWN ? strdup(image.bytes)
                                                 : strndup(image.bytes, image.size));
    return CUDA_SUCCESS;
}

CUresult image_read_file(const char *path, struct image *image)
{
    FILE *file = path ? fopen(path, "re") : NULL;
    struct stat info;

    if (!file)
        return path ? CUDA_ERROR_FILE_NOT_FOUND : CUDA_ERROR_INVALID_VALUE;

    size_t size = fstat(fileno(file), &info) == 0 ? (size_t)info.st_size : 0;
    char *bytes = size ? calloc(1, size + 1) : NULL;
    bool whole = bytes && fread(bytes, 1, size, file) == size;
    fclose(file);
    if (!whole) {
        free(bytes);
        error_set("%s is empty or cannot be read", path);
        return CUDA_ERROR_INVALID_IMAGE;
    }
    *image = (struct image){bytes, size};
    return CUDA_SUCCESS;
}

CUresult jit_options_read(unsigned count, const CUjit_option *options, void *const *values,
                          struct jit_options *chosen)
{
    *chosen = (struct jit_options){0};
    if (count && (!options || !values))
        return CUDA_ERROR_INVALID_VALUE;
    for (unsigned i = 0; i < count; i++) {
        if (options[i] == CU_JIT_ERROR_LOG_BUFFER)
            chosen->error_log = values[i];
        else if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
            chosen->error_log_size = (unsigned)(uintptr_t)values[i];
        else if (options[i] == CU_JIT_MAX_REGISTERS)
            chosen->max_registers = (unsigned)(uintptr_t)values[i];
    }
    return CUDA_SUCCESS;
}

CUresult jit_report(const struct jit_options *options, CUresult result)
{
    bool explained = result == CUDA_ERROR_INVALID_PTX || result == CUDA_ERROR_INVALID_IMAGE ||
                     result == CUDA_ERROR_NO_BINARY_FOR_GPU;

    if (options->error_log)
        snprintf(options->error_log, options->error_log_size, "%s",
                 explained ? error_message() : "");
    return result;
}
