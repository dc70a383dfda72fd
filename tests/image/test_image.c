/* Images as a load call gets them: real ones, damaged ones, and the choice among their parts. */
#include <dlfcn.h>
#include <stdio.h>

#include "interpose/image/cubin.h"
#include "interpose/image/target.h"
#include "tests/image/harness.h"

static const char *const fatbins[] = {"plain.fatbin", "lz4.fatbin", "zstd.fatbin"}; /* by packing */

static struct image read_image(struct bytes bytes)
{
    struct image image;
    assert_ok(image_read(bytes.at, bytes.length, &image));
    return image;
}

/* The first failure in reading the image and unpacking its parts. */
static int read_and_unpack(struct bytes bytes)
{
    struct image image;
    int status = image_read(against_guard(bytes.at, bytes.length), bytes.length, &image);
    for (size_t i = 0; i < image.part_count && !status; i++) {
        char *code;
        size_t length;
        status = image_unpack(&image.parts[i], &code, &length);
        free(code);
    }
    image_free(&image);
    return status;
}

START_TEST(a_fatbin_has_the_parts_that_cuobjdump_lists)
{
    struct image image = read_image(fixture(fatbins[_i]));
    char text[256], *end = text;
    for (const struct image_part *part = image.parts; part < image.parts + image.part_count;
         part++) {
        end += sprintf(end, "%s %s\n", part->kind == CODE_PTX ? "ptx" : "elf",
                       target_text(part->architecture, part->variant).text);
        ck_assert_int_eq(part->packing, _i);
    }
    ck_assert(image.is_fatbin && image.part_count);
    ck_assert_str_eq(text, listing(fatbins[_i]));
    image_free(&image);
}
END_TEST

START_TEST(parts_unpack_to_what_went_in)
{
    static const char *const cubins[] = {"cuda13-sm_90.cubin", "cuda12-sm_80.cubin",
                                         "cuda13-sm_90a.cubin"};
    struct image image = read_image(fixture(fatbins[_i]));
    struct bytes cubin = fixture(cubins[_i]);
    char *code;
    size_t length;
    assert_ok(image_unpack(&image.parts[0], &code, &length));
    ck_assert(length == cubin.length && memcmp(code, cubin.at, length) == 0);
    free(code);
    assert_ok(image_unpack(&image.parts[1], &code, &length));
    ck_assert_uint_eq(length, strlen(code));
    assert_contains(code, ".entry bare()");
    free(code);
    image_free(&image);
}
END_TEST

START_TEST(ptx_keeps_its_options_and_lto_is_never_chosen)
{
    struct image image = read_image(fixture("lz4.fatbin"));
    struct bytes options = bytes_copy(image.parts[1].options, image.parts[1].options_bytes);
    ck_assert_str_eq(options.at, "-maxrregcount 32");
    image_free(&image);
    image = read_image(fixture("lto.fatbin"));
    ck_assert(image.part_count == 1 && image.parts[0].kind == CODE_OTHER);
    ck_assert_ptr_null(image_choose(&image, 90));
    image_free(&image);
}
END_TEST

static const char *const images[] = {
    "plain.fatbin",       "zstd.fatbin",          "sm_80.ptx",
    "cuda12-sm_80.cubin", "cuda13-sm_100f.cubin", "cuda13-relocatable.cubin"};

START_TEST(with_no_length_it_reads_nothing_past_the_end)
{
    struct bytes bytes = fixture(images[_i]);
    bool is_text = strstr(images[_i], ".ptx");
    struct image image;
    assert_ok(
        image_read(against_guard(bytes.at, bytes.length + is_text), IMAGE_LENGTH_UNKNOWN, &image));
    ck_assert_uint_eq(image.bytes, bytes.length);
    image_free(&image);
}
END_TEST

START_TEST(with_no_length_a_short_string_is_refused)
{
    static const char *const strings[] = {"", "\x50\xed\x55", "\x7f", "\xb1\x43", "/*", ".version"};
    for (size_t i = 0; i < COUNT_OF(strings); i++) {
        struct image image;
        const char *string = against_guard(strings[i], strlen(strings[i]) + 1);
        ck_assert_int_eq(image_read(string, IMAGE_LENGTH_UNKNOWN, &image), CONCORDIA_INVALID);
    }
}
END_TEST

START_TEST(a_binary_cut_at_any_length_is_refused)
{
    struct bytes bytes = fixture(_i ? "cuda13-sm_90.cubin" : "lz4.fatbin");
    for (size_t length = 4; length < bytes.length; length++) {
        struct image image;
        assert_fails(image_read(bytes.at, length, &image), CONCORDIA_INVALID, "cut short");
    }
}
END_TEST

START_TEST(a_wrapper_is_followed_only_at_a_load_call)
{
    struct bytes fatbin = fixture("lz4.fatbin");
    struct fatbin_wrapper wrapper = {FATBIN_WRAPPER_MAGIC, 1, fatbin.at, NULL};
    struct image image;
    assert_ok(image_read(&wrapper, IMAGE_LENGTH_UNKNOWN, &image));
    ck_assert_uint_eq(image.bytes, fatbin.length);
    image_free(&image);
    assert_fails(image_read(&wrapper, sizeof wrapper, &image), CONCORDIA_INVALID, "only pointers");
    wrapper.fatbin = NULL;
    assert_fails(image_read(&wrapper, IMAGE_LENGTH_UNKNOWN, &image), CONCORDIA_INVALID,
                 "does not point to a fatbin");
    wrapper.version = 3;
    assert_fails(image_read(&wrapper, IMAGE_LENGTH_UNKNOWN, &image), CONCORDIA_UNSUPPORTED,
                 "version 3");
}
END_TEST

static const struct {
    const char *text, *target_or_message;
} headings[] = {
    {".version 8.0\n.target sm_90a\n", "sm_90a"},
    {"// .target sm_50\n/* .version 1.0 */\r\n.version 9.0 .target /**/ sm_100f, debug", "sm_100f"},
    {"# 1 \"k.ptx\"\n.version 7.0\n.target texmode_independent, compute_80\n", "sm_80"},
    {".version 8.0\n.entry k() {}", "the PTX has no .target after its .version"},
    {".version 8.0\n.target sm_90x", "the .target of the PTX names no architecture"},
    {"__global__ void k() {}", "it is not a fatbin, a cubin, or PTX, which starts with .version"},
};

START_TEST(ptx_is_for_its_target)
{
    struct image image;
    if (image_read(headings[_i].text, IMAGE_LENGTH_UNKNOWN, &image))
        ck_assert_str_eq(error_message(), headings[_i].target_or_message);
    else
        ck_assert_str_eq(target_text(image.parts[0].architecture, image.parts[0].variant).text,
                         headings[_i].target_or_message);
    image_free(&image);
}
END_TEST

#define FIELD(start, type, name) (start) + offsetof(type, name), sizeof(((type *)0)->name)
#define WHOLE(name) FIELD(0, struct fatbin_header, name)
#define PART(name) FIELD(sizeof(struct fatbin_header), struct fatbin_part_header, name)

static const struct {
    const char *fixture;
    size_t offset, bytes;
    uint64_t value;
    int status;
    const char *message;
} damages[] = {
    {"lz4.fatbin", WHOLE(version), 2, CONCORDIA_UNSUPPORTED, "of version 2"},
    {"lz4.fatbin", WHOLE(header_bytes), 8, CONCORDIA_INVALID, "header of only 8 bytes"},
    {"lz4.fatbin", WHOLE(parts_bytes), UINT64_MAX, CONCORDIA_UNSUPPORTED, "over the limit"},
    {"lz4.fatbin", WHOLE(parts_bytes), 40, CONCORDIA_INVALID, "part 1 of the fatbin is cut short"},
    {"lz4.fatbin", PART(header_bytes), 0, CONCORDIA_INVALID, "header of only 0 bytes"},
    {"lz4.fatbin", PART(payload_bytes), UINT64_MAX - 8, CONCORDIA_INVALID, "are left"},
    {"lz4.fatbin", PART(packed_bytes), 1 << 20, CONCORDIA_INVALID, "packs 1048576 bytes"},
    {"lz4.fatbin", PART(packed_bytes), 100, CONCORDIA_INVALID, "LZ4 block is damaged"},
    {"lz4.fatbin", PART(unpacked_bytes), 100, CONCORDIA_INVALID, "LZ4 block is damaged"},
    {"lz4.fatbin", PART(unpacked_bytes), MIB, CONCORDIA_INVALID, "its header says 1048576"},
    {"lz4.fatbin", PART(flags), 0x1011, CONCORDIA_UNSUPPORTED, "neither LZ4 nor zstd"},
    {"zstd.fatbin", PART(packed_bytes), 100, CONCORDIA_INVALID, "zstd frame is damaged"},
    {"zstd.fatbin", PART(unpacked_bytes), 100, CONCORDIA_INVALID, "zstd frame is damaged"},
    {"zstd.fatbin", PART(unpacked_bytes), UINT64_MAX, CONCORDIA_UNSUPPORTED, "limit of 1073741824"},
    {"zstd.fatbin", PART(unpacked_bytes), PART_SMALL_BYTES + 1, CONCORDIA_UNSUPPORTED,
     "1000 times"},
};

START_TEST(damage_is_named)
{
    struct bytes bytes = fixture(damages[_i].fixture);
    memcpy(bytes.at + damages[_i].offset, &damages[_i].value, damages[_i].bytes);
    assert_fails(read_and_unpack(bytes), damages[_i].status, damages[_i].message);
}
END_TEST

START_TEST(options_lie_within_the_header)
{
    struct bytes bytes = fixture("lz4.fatbin");
    first_part(bytes)->kind = FATBIN_KIND_PTX;
    first_part(bytes)->options_at = first_part(bytes)->header_bytes - 4;
    assert_fails(read_and_unpack(bytes), CONCORDIA_INVALID, "options outside its header");
}
END_TEST

START_TEST(parts_are_limited)
{
    static struct {
        struct fatbin_header header;
        struct fatbin_part_header parts[IMAGE_MAX_PARTS + 1];
    } many = {.header = {FATBIN_MAGIC, 1, sizeof many.header, sizeof many.parts}};
    for (size_t i = 0; i < COUNT_OF(many.parts); i++)
        many.parts[i].header_bytes = sizeof many.parts[i];
    struct bytes bytes = {(char *)&many, sizeof many};
    assert_fails(read_and_unpack(bytes), CONCORDIA_UNSUPPORTED, "limit of 4096 parts");
    many.header.parts_bytes -= sizeof many.parts[0];
    assert_ok(read_and_unpack(bytes));
}
END_TEST

/* sm_N stands for a cubin, and compute_N for PTX. */
static const struct {
    const char *parts;
    unsigned capability;
    const char *runs, *ptx;
} choices[] = {
    {"compute_90 sm_90", 90, "sm_90", "compute_90"},
    {"compute_86 sm_80", 86, "sm_80", "compute_86"},
    {"sm_80 sm_86 sm_89 compute_75", 86, "sm_86", "compute_75"},
    {"sm_80 compute_75 compute_80 compute_100", 90, "compute_80", "compute_80"},
    {"sm_86 compute_86", 80, "", ""},
    {"sm_80 sm_86 compute_75", 87, "compute_75", "compute_75"},
    {"sm_87", 89, "", ""},
    {"sm_87", 87, "sm_87", ""},
    {"sm_90 sm_90a compute_90a compute_90", 90, "sm_90a", "compute_90a"},
    {"sm_90a compute_90a", 100, "", ""},
    {"sm_100a compute_100a compute_90", 103, "compute_90", "compute_90"},
    {"sm_100 sm_100f compute_100f", 103, "sm_100f", "compute_100f"},
    {"sm_100f sm_103 compute_100f compute_103", 103, "sm_103", "compute_103"},
    {"sm_103f compute_103f", 100, "", ""},
    {"sm_100f compute_100f compute_100", 120, "compute_100", "compute_100"},
    {"sm_120 compute_120f", 121, "sm_120", "compute_120f"},
};

START_TEST(the_part_that_runs_follows_the_rules)
{
    struct image_part parts[8] = {0};
    const char *names[COUNT_OF(parts)];
    struct image image = {.parts = parts};
    for (char *rest = bytes_copy(choices[_i].parts, strlen(choices[_i].parts)).at; rest;) {
        struct image_part *part = &parts[image.part_count];
        const char *name = names[image.part_count++] = strsep(&rest, " ");
        part->kind = name[0] == 's' ? CODE_CUBIN : CODE_PTX;
        ck_assert(
            target_parse((struct slice){name, strlen(name)}, &part->architecture, &part->variant));
    }
    const struct image_part *runs = image_choose(&image, choices[_i].capability);
    const struct image_part *ptx = image_choose_ptx(&image, choices[_i].capability);
    ck_assert_str_eq(runs ? names[runs - parts] : "", choices[_i].runs);
    ck_assert_str_eq(ptx ? names[ptx - parts] : "", choices[_i].ptx);
}
END_TEST

/* The program is linked with --wrap=dlopen. */
static const char *missing_library = "";
void *__real_dlopen(const char *file, int mode);
void *__wrap_dlopen(const char *file, int mode);

void *__wrap_dlopen(const char *file, int mode)
{
    return __real_dlopen(strcmp(file, missing_library) == 0 ? "/nonexistent" : file, mode);
}

START_TEST(a_missing_library_is_named_and_costs_only_what_needs_it)
{
    static const char *const libraries[] = {"libelf.so.1", "liblz4.so.1", "libzstd.so.1"};
    missing_library = libraries[_i];
    struct bytes bytes = fixture("cuda13-sm_90.cubin");
    assert_ok(read_and_unpack(bytes));
    for (int i = 0; i < (int)COUNT_OF(libraries); i++) {
        struct cubin cubin = {0};
        int status =
            i ? read_and_unpack(fixture(fatbins[i])) : cubin_read(bytes.at, bytes.length, &cubin);
        cubin_free(&cubin);
        if (i == _i)
            assert_fails(status, CONCORDIA_UNSUPPORTED, missing_library);
        else
            assert_ok(status);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("image");
    TCase *tests = test_case(suite, "image");
    tcase_add_loop_test(tests, a_fatbin_has_the_parts_that_cuobjdump_lists, 0, COUNT_OF(fatbins));
    tcase_add_loop_test(tests, parts_unpack_to_what_went_in, 0, COUNT_OF(fatbins));
    tcase_add_test(tests, ptx_keeps_its_options_and_lto_is_never_chosen);
    tcase_add_loop_test(tests, with_no_length_it_reads_nothing_past_the_end, 0, COUNT_OF(images));
    tcase_add_test(tests, with_no_length_a_short_string_is_refused);
    tcase_add_loop_test(tests, a_binary_cut_at_any_length_is_refused, 0, 2);
    tcase_add_test(tests, a_wrapper_is_followed_only_at_a_load_call);
    tcase_add_loop_test(tests, ptx_is_for_its_target, 0, COUNT_OF(headings));
    tcase_add_loop_test(tests, damage_is_named, 0, COUNT_OF(damages));
    tcase_add_test(tests, options_lie_within_the_header);
    tcase_add_test(tests, parts_are_limited);
    tcase_add_loop_test(tests, the_part_that_runs_follows_the_rules, 0, COUNT_OF(choices));
    tcase_add_loop_test(tests, a_missing_library_is_named_and_costs_only_what_needs_it, 0, 3);
    return suite;
}
