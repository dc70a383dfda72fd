/*
 * nvcc puts fatbins in sections of their own, where anything else is damage. But programs also keep
 * code as plain data, as cuFFT does, so the rest of a file is searched for how modules start.
 */
#include "interpose/image/scan.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/util.h"
#include "interpose/image/archive.h"
#include "interpose/image/elf_file.h"
#include "interpose/image/fatbin.h"
#include "interpose/image/target.h"

#define FATBIN_SECTION ".nv_fatbin"
#define RELOCATABLE_SECTION "__nv_relfatbin"
#define THIN_ARCHIVE_MAGIC "!<thin>\n"
#define PTX_TARGET_WITHIN 256 /* bytes of its .version, in a string that is taken for PTX */

struct scan {
    const char *start, *member;
    bool is_relocatable, has_linked_code;
    unsigned false_starts;
    module_visitor *visit;
    void *context;
};

static struct found_module module_at(const struct scan *scan, const char *place)
{
    return (struct found_module){.offset = (size_t)(place - scan->start),
                                 .member = scan->member,
                                 .is_relocatable = scan->is_relocatable,
                                 .is_prelinked = scan->is_relocatable && scan->has_linked_code};
}

/* Tells the visitor of the last error, if it was the file's fault. */
static int report_damage(struct scan *scan, const char *place, int status)
{
    if (status == CONCORDIA_SYSTEM)
        return status;
    char message[ERROR_MESSAGE_MAX];
    memcpy(message, error_message(), strlen(error_message()) + 1);
    struct found_module module = module_at(scan, place);
    module.damage = message;
    return scan->visit(&module, scan->context);
}

/* Visits the module that `input` starts with. `bytes` is its length, or 0 if it is none. */
static int try_module(struct scan *scan, struct slice input, bool expected, size_t *bytes)
{
    struct found_module module = module_at(scan, input.bytes);
    int status = image_read(input.bytes, input.length, &module.image);
    *bytes = module.image.bytes;
    if (status && ++scan->false_starts > SCAN_MAX_FALSE_STARTS)
        return fail(CONCORDIA_UNSUPPORTED, "over the limit of %d modules cannot be read",
                    SCAN_MAX_FALSE_STARTS);
    if (status)
        return expected || status == CONCORDIA_SYSTEM ? report_damage(scan, input.bytes, status)
                                                      : CONCORDIA_OK;
    if (expected || module.image.part_count)
        status = scan->visit(&module, scan->context);
    image_free(&module.image);
    return status;
}

/* Where `text` next occurs from `offset` on, or the slice's length. */
static size_t find(struct slice slice, size_t offset, const char *text)
{
    const char *found = memmem(slice.bytes + offset, slice.length - offset, text, strlen(text));
    return found ? (size_t)(found - slice.bytes) : slice.length;
}

/* Fatbins one after another, with zeros between them. */
static int scan_fatbins(struct scan *scan, struct slice section)
{
    int status = CONCORDIA_OK;
    for (size_t at = 0, bytes; at < section.length && !status; at += bytes) {
        struct slice rest = slice_from(section, at);
        if (rest.bytes[0] == 0) {
            bytes = 1;
        } else if (slice_starts_with(rest, FATBIN_MAGIC)) {
            status = try_module(scan, rest, true, &bytes);
            if (!bytes)
                bytes = find(rest, 1, FATBIN_MAGIC);
        } else {
            bytes = find(rest, 1, FATBIN_MAGIC);
            status = report_damage(scan, rest.bytes,
                                   fail(CONCORDIA_INVALID, "%zu bytes are not a fatbin", bytes));
        }
    }
    return status;
}

static bool is_cubin(struct slice input)
{
    uint16_t machine;
    return slice_starts_with(input, ELFMAG) &&
           slice_copy(input, offsetof(Elf64_Ehdr, e_machine), &machine, sizeof machine) &&
           machine == EM_CUDA;
}

static int try_fatbin(struct scan *scan, struct slice rest, size_t *bytes)
{
    return try_module(scan, rest, false, bytes);
}

static int try_cubin(struct scan *scan, struct slice rest, size_t *bytes)
{
    return is_cubin(rest) ? try_module(scan, rest, false, bytes) : CONCORDIA_OK;
}

static int try_ptx(struct scan *scan, struct slice rest, size_t *bytes)
{
    struct slice head = {rest.bytes, strnlen(rest.bytes, min_u64(rest.length, PTX_TARGET_WITHIN))};
    unsigned architecture;
    char variant;
    if (target_of_ptx(head, &architecture, &variant))
        return CONCORDIA_OK;
    struct slice text = {rest.bytes, strnlen(rest.bytes, rest.length)};
    int status =
        find(text, 0, ".entry") < text.length ? try_module(scan, text, false, bytes) : CONCORDIA_OK;
    *bytes = text.length;
    return status;
}

static int scan_data(struct scan *scan, struct slice data)
{
    struct {
        const char *start;
        int (*try)(struct scan *scan, struct slice rest, size_t *bytes);
        size_t next;
    } kinds[] = {
        {FATBIN_MAGIC "\x01", try_fatbin, 0}, {ELFMAG, try_cubin, 0}, {".version", try_ptx, 0}};
    int status = CONCORDIA_OK;
    for (size_t at = 0; !status;) {
        size_t first = 0, bytes = 0;
        for (size_t i = 0; i < COUNT_OF(kinds); i++) {
            if (at == 0 || kinds[i].next < at)
                kinds[i].next = find(data, at, kinds[i].start);
            if (kinds[i].next < kinds[first].next)
                first = i;
        }
        at = kinds[first].next;
        if (at == data.length)
            break;
        status = kinds[first].try(scan, slice_from(data, at), &bytes);
        at += max_u64(bytes, 1);
    }
    return status;
}

/* Scans up to the end of a section of nvcc's, if that is one and lies in `rest`. */
static int scan_through(struct scan *scan, const struct elf_file *file, size_t index,
                        struct slice *rest)
{
    GElf_Shdr header;
    struct slice section;
    int status = elf_file_section(file, index, &header, NULL);
    if (status)
        return report_damage(scan, file->whole.bytes, status);
    bool relocatable = elf_file_section_is(file, &header, RELOCATABLE_SECTION);
    if (header.sh_type == SHT_NOBITS ||
        (!relocatable && !elf_file_section_is(file, &header, FATBIN_SECTION)))
        return CONCORDIA_OK;
    status = elf_file_section(file, index, &header, &section);
    if (status)
        return report_damage(scan, file->whole.bytes, status);
    if (section.bytes < rest->bytes)
        return CONCORDIA_OK;

    size_t before = (size_t)(section.bytes - rest->bytes);
    status = scan_data(scan, (struct slice){rest->bytes, before});
    *rest = slice_from(*rest, before + section.length);
    if (status)
        return status;
    scan->is_relocatable = relocatable;
    status = scan_fatbins(scan, section);
    scan->is_relocatable = false;
    return status;
}

static bool has_linked_code(const struct elf_file *file)
{
    GElf_Shdr header;
    for (size_t i = 1; i < file->section_count && file->header.e_type != ET_REL; i++)
        if (elf_file_section(file, i, &header, NULL) == CONCORDIA_OK &&
            elf_file_section_is(file, &header, FATBIN_SECTION))
            return true;
    return false;
}

static int scan_host_file(struct scan *scan, struct slice input)
{
    struct elf_file file;
    int status = elf_file_open(input, &file);
    if (status == CONCORDIA_INVALID) {
        file.section_count = 0;
        status = report_damage(scan, input.bytes, status);
    }
    scan->has_linked_code = has_linked_code(&file);
    for (size_t i = 1; i < file.section_count && !status; i++)
        status = scan_through(scan, &file, i, &input);
    elf_file_close(&file);
    return status ? status : scan_data(scan, input);
}

static int scan_archive(struct scan *scan, struct slice input)
{
    struct archive archive = {.rest = slice_from(input, SARMAG)};
    int status = CONCORDIA_OK;
    while (archive.rest.length && !status) {
        struct archive_member member;
        status = archive_take(&archive, &member);
        if (status) {
            status = report_damage(scan, archive.rest.bytes, status);
            return status ? status : scan_data(scan, archive.rest);
        }
        scan->member = member.name[0] ? member.name : NULL;
        size_t bytes;
        if (member.is_cut_short)
            status = report_damage(scan, member.contents.bytes,
                                   fail(CONCORDIA_INVALID, "the archive is cut short here"));
        if (!status && is_cubin(member.contents))
            status = try_module(scan, member.contents, true, &bytes);
        else if (!status && !member.is_cut_short && slice_starts_with(member.contents, ELFMAG))
            status = scan_host_file(scan, member.contents);
        else if (!status)
            status = scan_data(scan, member.contents);
        scan->member = NULL;
    }
    return status;
}

int scan_bytes(const void *bytes, size_t length, module_visitor *visit, void *context)
{
    struct slice input = {bytes, length};
    struct scan scan = {.start = bytes, .visit = visit, .context = context};
    if (length == 0)
        return fail(CONCORDIA_INVALID, "it is empty");
    if (slice_starts_with(input, THIN_ARCHIVE_MAGIC))
        return fail(CONCORDIA_UNSUPPORTED, "it is a thin archive; name one of its members instead");
    if (slice_starts_with(input, ARMAG))
        return scan_archive(&scan, input);
    if (slice_starts_with(input, FATBIN_MAGIC))
        return scan_fatbins(&scan, input);
    if (is_cubin(input) || text_is_ptx(input))
        return try_module(&scan, input, true, &length);
    if (slice_starts_with(input, ELFMAG))
        return scan_host_file(&scan, input);
    return fail(CONCORDIA_INVALID, "it is not a program, library, object, archive, fatbin or "
                                   "cubin, nor PTX, which starts with .version");
}

int scan_file(const char *path, module_visitor *visit, void *context)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not make it wait */
    if (fd < 0)
        return fail_errno("cannot open %s", path);
    struct stat info;
    void *bytes = NULL;
    int status = fstat(fd, &info) == 0 ? CONCORDIA_OK : fail_errno("cannot examine %s", path);
    if (!status && !S_ISREG(info.st_mode))
        status = fail(CONCORDIA_INVALID, "%s is not a regular file", path);
    if (!status && info.st_size &&
        (bytes = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0)) == MAP_FAILED)
        status = fail_errno("cannot map %s", path);
    close(fd);
    if (status)
        return status;

    status = scan_bytes(bytes, (size_t)info.st_size, visit, context);
    if (bytes)
        munmap(bytes, (size_t)info.st_size);
    return status ? fail(status, "%s: %s", path, error_message()) : CONCORDIA_OK;
}
