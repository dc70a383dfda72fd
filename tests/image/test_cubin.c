/* Cubins of both ABIs, from ptxas and from NVRTC, whole and damaged. */
#include <elf.h>
#include <stdio.h>

#include "base/nvrtc_api.h"
#include "interpose/image/cubin.h"
#include "interpose/image/target.h"
#include "tests/image/harness.h"

static int compare_kernels(const void *left, const void *right)
{
    return strcmp(((const struct cubin_kernel *)left)->name,
                  ((const struct cubin_kernel *)right)->name);
}

/* In the form of a listing. */
static const char *describe(struct cubin *cubin, bool with_registers)
{
    static char text[1024];
    char *end = text;
    qsort(cubin->kernels, cubin->kernel_count, sizeof *cubin->kernels, compare_kernels);
    for (size_t i = 0; i < cubin->kernel_count; i++) {
        const struct cubin_kernel *kernel = &cubin->kernels[i];
        end += sprintf(end, with_registers ? "%s %u" : "%s", kernel->name, kernel->registers);
        for (size_t j = 0; j < kernel->parameter_count; j++)
            end +=
                sprintf(end, " %u+%u", kernel->parameters[j].offset, kernel->parameters[j].bytes);
        end = stpcpy(end, "\n");
    }
    return text;
}

static const struct {
    const char *name, *target;
    unsigned abi;
} cubins[] = {
    {"cuda12-sm_80.cubin", "sm_80", 7},       {"cuda12-sm_90a.cubin", "sm_90a", 7},
    {"cuda12-sm_100a.cubin", "sm_100a", 8},   {"cuda13-sm_90.cubin", "sm_90", 8},
    {"cuda13-sm_90a.cubin", "sm_90a", 8},     {"cuda13-sm_100f.cubin", "sm_100", 8},
    {"cuda13-relocatable.cubin", "sm_90", 8},
};

START_TEST(a_cubin_has_what_cuobjdump_lists)
{
    struct bytes bytes = fixture(cubins[_i].name);
    struct cubin cubin;
    /* The byte after it puts the cubin at an odd address. */
    assert_ok(cubin_read(against_guard(bytes.at, bytes.length + 1), bytes.length, &cubin));
    ck_assert_uint_eq(cubin.abi, cubins[_i].abi);
    ck_assert_str_eq(target_text(cubin.architecture, cubin.variant).text, cubins[_i].target);
    ck_assert_str_eq(describe(&cubin, true), listing(cubins[_i].name));
    ck_assert_uint_eq(cubin.variable_count, 2);
    ck_assert_str_eq(cubin.variables[0], "calls");
    ck_assert_str_eq(cubin.variables[1], "table");
    cubin_free(&cubin);
}
END_TEST

START_TEST(nvrtc_makes_images_that_can_be_read)
{
    assert_ok(nvrtc_load());
    nvrtcProgram program;
    const char *source = bytes_of_file(KERNELS_SOURCE).at;
    ck_assert_int_eq(nvrtc.CreateProgram(&program, source, "kernels.cu", 0, NULL, NULL), 0);
    ck_assert_int_eq(nvrtc.CompileProgram(program, 1, WORDS("-arch=sm_90a")), 0);
    static char code[2][256 * KIB];
    size_t sizes[2];
    ck_assert(!nvrtc.GetPTXSize(program, &sizes[CODE_PTX]) && sizes[CODE_PTX] < sizeof code[0]);
    ck_assert(!nvrtc.GetCUBINSize(program, &sizes[CODE_CUBIN]) &&
              sizes[CODE_CUBIN] < sizeof code[0]);
    ck_assert(!nvrtc.GetPTX(program, code[CODE_PTX]) && !nvrtc.GetCUBIN(program, code[CODE_CUBIN]));
    nvrtc.DestroyProgram(&program);

    for (enum code_kind kind = CODE_PTX; kind <= CODE_CUBIN; kind++) {
        struct image image;
        assert_ok(image_read(against_guard(code[kind], sizes[kind]), IMAGE_LENGTH_UNKNOWN, &image));
        ck_assert(image.parts[0].kind == kind && image.parts[0].variant == 'a');
        ck_assert(image_choose(&image, 90) && !image_choose(&image, 100));
        ck_assert_uint_eq(image.bytes, sizes[kind] - (kind == CODE_PTX));
        image_free(&image);
    }
    struct cubin cubin;
    assert_ok(cubin_read(code[CODE_CUBIN], sizes[CODE_CUBIN], &cubin));
    ck_assert_str_eq(describe(&cubin, false),
                     "bare\nlarge 0+8 8+5000 5008+4\nmixed 0+1 8+8 16+2 24+8\n");
    cubin_free(&cubin);
}
END_TEST

static Elf64_Shdr *section(struct bytes cubin, const char *name)
{
    const Elf64_Ehdr *header = (Elf64_Ehdr *)cubin.at;
    Elf64_Shdr *sections = (Elf64_Shdr *)(cubin.at + header->e_shoff), *found = sections;
    while (strcmp(cubin.at + sections[header->e_shstrndx].sh_offset + found->sh_name, name) != 0)
        ck_assert(++found < sections + header->e_shnum);
    return found;
}

static Elf64_Sym *symbol(struct bytes cubin, const char *name)
{
    Elf64_Sym *found = (Elf64_Sym *)(cubin.at + section(cubin, ".symtab")->sh_offset);
    while (strcmp(cubin.at + section(cubin, ".strtab")->sh_offset + found->st_name, name) != 0)
        found++;
    return found;
}

static void assert_refused(struct bytes *bytes, int status, const char *message)
{
    struct cubin cubin;
    assert_fails(cubin_read(against_guard(bytes->at, bytes->length), bytes->length, &cubin), status,
                 message);
    cubin_free(&cubin);
    *bytes = fixture("cuda13-sm_90.cubin");
}

START_TEST(damage_is_named)
{
    struct bytes bytes = fixture("whole.o");
    assert_refused(&bytes, CONCORDIA_INVALID, "not a cubin");
    bytes.at[EI_ABIVERSION] = 9;
    assert_refused(&bytes, CONCORDIA_UNSUPPORTED, "ABI 9");
    bytes.at[EI_CLASS] = ELFCLASS32;
    assert_refused(&bytes, CONCORDIA_UNSUPPORTED, "not 64-bit");
    section(bytes, ".symtab")->sh_size = UINT64_MAX;
    assert_refused(&bytes, CONCORDIA_INVALID, "do not hold one of its sections");
    section(bytes, ".symtab")->sh_type = SHT_NULL;
    assert_refused(&bytes, CONCORDIA_INVALID, "no table of symbols");
    section(bytes, ".symtab")->sh_link = 999;
    assert_refused(&bytes, CONCORDIA_INVALID, "section 999 cannot be read");
    symbol(bytes, "bare")->st_name = UINT32_MAX;
    assert_refused(&bytes, CONCORDIA_INVALID, "outside its table of names");
    symbol(bytes, "bare")->st_shndx = 999;
    assert_refused(&bytes, CONCORDIA_INVALID, "in no section that exists");
    symbol(bytes, "bare")->st_shndx = symbol(bytes, "large")->st_shndx;
    assert_refused(&bytes, CONCORDIA_INVALID, "two kernels of the cubin share section");
    section(bytes, ".nv.info.large")->sh_size -= 1;
    assert_refused(&bytes, CONCORDIA_INVALID, "of the cubin is cut short");
    section(bytes, ".nv.info.large")->sh_info = section(bytes, ".nv.info.mixed")->sh_info;
    assert_refused(&bytes, CONCORDIA_INVALID, "kernel mixed has two lists of parameters");

    static const char third_parameter[] = "\x04\x45\x0c\0\0\0\0\0\x02";
    char *record = memmem(bytes.at, bytes.length, third_parameter, sizeof third_parameter);
    ck_assert_ptr_nonnull(record);
    record[8] = 1;
    assert_refused(&bytes, CONCORDIA_INVALID, "kernel large does not describe each parameter once");
}
END_TEST

/* A cubin of some 65,000 sections numbers them in a table beside its symbols. */
START_TEST(extended_section_numbers_are_followed)
{
    struct bytes bytes = fixture("cuda13-sm_90.cubin");
    Elf64_Ehdr *header = (Elf64_Ehdr *)bytes.at;
    ((Elf64_Shdr *)(bytes.at + header->e_shoff))->sh_size = header->e_shnum;
    Elf64_Shdr *table = section(bytes, ".debug_frame");
    table->sh_type = SHT_SYMTAB_SHNDX;
    Elf64_Sym *kernel = symbol(bytes, "mixed");
    ((uint32_t *)(bytes.at + table->sh_offset))[kernel - symbol(bytes, "")] = kernel->st_shndx;
    kernel->st_shndx = SHN_XINDEX;
    header->e_shnum = 0;

    struct cubin cubin;
    assert_ok(cubin_read(bytes.at, bytes.length, &cubin));
    ck_assert_str_eq(describe(&cubin, true), listing("cuda13-sm_90.cubin"));
    cubin_free(&cubin);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("cubin");
    TCase *tests = test_case(suite, "cubin");
    tcase_add_loop_test(tests, a_cubin_has_what_cuobjdump_lists, 0, COUNT_OF(cubins));
    tcase_add_test(tests, nvrtc_makes_images_that_can_be_read);
    tcase_add_test(tests, damage_is_named);
    tcase_add_test(tests, extended_section_numbers_are_followed);
    return suite;
}
