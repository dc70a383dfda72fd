/* What NVRTC makes of the handlers for real GPUs, and the cache that keeps it. No driver needed. */
#include <elf.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/nvrtc_api.h"
#include "ckpt/view.h"
#include "pkernel/executor.h"
#include "tests/core/fixture.h"

static const int capabilities[] = {80, 90, 100};

static void add_shape(struct handler_set *set, struct concordia_view given, uint64_t granule,
                      enum scanner scanner)
{
    static const concordia_address bases[] = {4096, 8192, 12288};
    struct view view;
    given.memory = CONCORDIA_MEMORY_DEVICE;
    given.bases = bases;
    given.entry_count = 1;
    OK(view_init(&view, &given));
    view.layout.shape.unit_bytes = granule ? granule : view.entry_bytes;
    view.layout.shape.scanner = scanner;
    set->shapes[set->shape_count++] = view.layout.shape;
    view_free(&view);
}

/* Each kind of layout with each kind of tracker. The generic movers are in every image. */
static struct handler_set every_variant(void)
{
    static const int32_t table[] = {3};
    const struct concordia_view layouts[] = {
        {.base_count = 1, .row_bytes = 4096},
        {.base_count = 3,
         .row_bytes = 768,
         .block_entries = 16,
         .block_stride = 24576,
         .blocks = table},
        {.base_count = 3, .row_bytes = 2, .dims = {{3, 1 << 24}, {8, 1 << 20}, {125, 8190}}},
    };
    struct handler_set set = {0};
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        add_shape(&set, layouts[i], 0, SCANNER_NONE);
        add_shape(&set, layouts[i], i ? 256 : 65536, SCANNER_HASH);
        add_shape(&set, layouts[i], 4096, SCANNER_TRACE);
        add_shape(&set, layouts[i], i ? 65536 : 256, SCANNER_SHADOW);
    }
    return set;
}

enum attribute {
    FRAME_SIZE = 0x11, /* spills go there, as do arrays left in memory */
    REGISTERS = 0x2f
};

/* Over all the cubin's functions. */
static uint32_t largest_of(const char *cubin, enum attribute attribute)
{
    enum {
        SIZED_FORMAT = 4
    };
    const Elf64_Ehdr *elf = (const Elf64_Ehdr *)cubin;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(cubin + elf->e_shoff);
    uint32_t largest = 0, functions = 0;
    for (const Elf64_Shdr *section = sections; section < sections + elf->e_shnum; section++) {
        if (strcmp(cubin + sections[elf->e_shstrndx].sh_offset + section->sh_name, ".nv.info") != 0)
            continue;
        for (size_t at = 0; at < section->sh_size;) {
            struct {
                uint8_t format, attribute;
                uint16_t length;
                uint32_t function, value;
            } record = {0};
            memcpy(&record, cubin + section->sh_offset + at,
                   min_u64(sizeof record, section->sh_size - at));
            if (record.attribute == attribute) {
                largest = max_u64(largest, record.value);
                functions++;
            }
            at += 4 + (record.format == SIZED_FORMAT ? record.length : 0);
        }
    }
    ck_assert_uint_ge(functions, 1);
    return largest;
}

/* How many instructions hold both strings, or -1 with no disassembler. */
static int count_in_sass(const struct jit_image *image, const char *opcode, const char *modifier)
{
    const char *nvdisasm = getenv("NVDISASM");
    if (!nvdisasm || !*nvdisasm)
        return -1;
    OK(private_file_write(scratch_path("cubin"), image->cubin, image->cubin_length));
    setenv("CUBIN", scratch_path("cubin"), 1);
    FILE *sass = popen("\"$NVDISASM\" -c \"$CUBIN\"", "r");
    ck_assert_ptr_nonnull(sass);
    int count = 0;
    for (char line[512]; fgets(line, sizeof line, sass);)
        count += strstr(line, opcode) && strstr(line, modifier);
    ck_assert_int_eq(pclose(sass), 0);
    return count;
}

START_TEST(no_variant_spills_shares_memory_or_loads_without_coherence)
{
    struct handler_set set = every_variant();
    struct jit_image image;
    bool is_generic = _i / KERNEL_COUNT == COUNT_OF(capabilities);
    if (is_generic)
        set = (struct handler_set){.scans_any_shape = true};
    OK(executor_compile(_i % KERNEL_COUNT, &set, is_generic ? 90 : capabilities[_i / KERNEL_COUNT],
                        &image));
    if (!image.cubin) {
        test_skip("this NVRTC does not know the architecture");
    } else {
        ck_assert_uint_eq(largest_of(image.cubin, FRAME_SIZE), 0);
        ck_assert_uint_le(largest_of(image.cubin, REGISTERS), is_generic ? 128 : 80);
        ck_assert_ptr_null(strstr(image.ptx, ".shared"));
        ck_assert_ptr_null(strstr(image.ptx, ".nc."));
        int loose_loads = count_in_sass(&image, "LDG", "CONSTANT");
        if (loose_loads < 0) {
            test_skip("no nvdisasm, so loads were checked in the PTX alone");
        } else {
            ck_assert_int_eq(loose_loads, 0);
            ck_assert_int_gt(count_in_sass(&image, "LDG.E.128", "STRONG.GPU"), 0);
            ck_assert_int_gt(count_in_sass(&image, "STG.E.128", ""), 0);
        }
    }
    jit_image_free(&image);
}
END_TEST

START_TEST(those_checks_catch_an_operator_that_does_both)
{
    struct handler_set set = {
        .operators = {{"bad", "__device__ void bad(const void *arguments) {"
                              "  int *data = *(int **)arguments, kept[300];"
                              "  for (int i = 0; i < 300; i++) kept[i] = __ldg(data + i);"
                              "  data[0] = kept[data[1]];"
                              "}"}}};
    struct jit_image image;
    OK(executor_compile(KERNEL_RESIDENT, &set, 90, &image));
    ck_assert_uint_gt(largest_of(image.cubin, FRAME_SIZE), 0);
    ck_assert_ptr_nonnull(strstr(image.ptx, ".nc."));
    ck_assert_int_ne(count_in_sass(&image, "LDG", "CONSTANT"), 0);
    jit_image_free(&image);
}
END_TEST

static bool compiles_from_cache(const char *text, int capability)
{
    struct jit_image image;
    OK(jit_compile(&(struct jit_file){"k.cu", text}, 1, capability, &image));
    ck_assert_ptr_nonnull(strstr(image.ptx, ".entry k"));
    ck_assert(capability > 200 ? !image.cubin : memcmp(image.cubin, ELFMAG, SELFMAG) == 0);
    bool cached = image.cached;
    jit_image_free(&image);
    return cached;
}

START_TEST(the_cache_serves_only_intact_images_of_the_same_source_and_target)
{
    const char *source = "extern \"C\" __global__ void k(int *p) { *p = 1; }";
    setenv("CONCORDIA_CACHE", scratch_path("cache"), 1);
    ck_assert(!compiles_from_cache(source, 90));
    ck_assert(compiles_from_cache(source, 90));

    glob_t found;
    char *entry;
    size_t length;
    ck_assert_int_eq(glob(scratch_path("cache/handlers/*"), 0, NULL, &found), 0);
    OK(private_file_read(found.gl_pathv[0], &entry, &length));
    entry[length / 2] ^= 1;
    OK(private_file_write(found.gl_pathv[0], entry, length));
    ck_assert(!compiles_from_cache(source, 90));
    chmod(found.gl_pathv[0], 0666);
    ck_assert(!compiles_from_cache(source, 90));
    ck_assert(compiles_from_cache(source, 90));
    free(entry);
    globfree(&found);

    ck_assert(!compiles_from_cache(source, 80));
    ck_assert(!compiles_from_cache(source, 990)); /* a GPU from the future gets PTX */
    ck_assert(!compiles_from_cache("extern \"C\" __global__ void k(int *p) { *p = 2; }", 90));
}
END_TEST

START_TEST(a_missing_nvrtc_is_named)
{
    setenv("CONCORDIA_NVRTC", scratch_path("libnvrtc.so"), 1);
    FAILS(nvrtc_load(), CONCORDIA_UNSUPPORTED, "CONCORDIA_NVRTC");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("handlers");
    TCase *tests = test_case(suite, "handlers");
    tcase_add_loop_test(test_case(suite, "variants"),
                        no_variant_spills_shares_memory_or_loads_without_coherence, 0,
                        (COUNT_OF(capabilities) + 1) * KERNEL_COUNT);
    tcase_add_test(tests, those_checks_catch_an_operator_that_does_both);
    tcase_add_test(tests, the_cache_serves_only_intact_images_of_the_same_source_and_target);
    tcase_add_test(tests, a_missing_nvrtc_is_named);
    return suite;
}
