/* What softgpu loads besides PTX text: fatbins, and the results of its own links. */
#include <lz4.h>
#include <stdio.h>
#include <zstd.h>

#include "base/files.h"
#include "tests/softgpu/harness.h"

#define STORE(value) PTX_KERNEL("st.u32 [%p], " #value ";")

enum {
    PTX = 1,
    CUBIN = 2,
    LZ4 = 0x2000,
    ZSTD = 0x8000,
    SPECIFIC = 0x100000
};

struct fatbin {
    uint32_t magic;
    uint16_t version, header_bytes;
    uint64_t bytes;
    char entries[4096];
};

#define EMPTY_FATBIN                                          \
    {                                                         \
        .magic = 0xba55ed50, .version = 1, .header_bytes = 16 \
    }

static void add_entry(struct fatbin *fatbin, uint64_t kind, uint64_t architecture, uint64_t flags,
                      const char *text)
{
    char *entry = fatbin->entries + fatbin->bytes, *payload = entry + 80;
    size_t length = strlen(text) + 1, stored = length;

    if (flags & ZSTD)
        stored = ZSTD_compress(payload, 1024, text, length, 1);
    else if (flags & LZ4)
        stored = (size_t)LZ4_compress_default(text, payload, (int)length, 1024);
    else
        memcpy(payload, text, length);

    bool packed = flags & (LZ4 | ZSTD);
    uint64_t header[8] = {kind | 0x0101 << 16 | UINT64_C(80) << 32,
                          round_up(stored, 8),
                          packed ? stored : 0,
                          architecture << 32,
                          [5] = flags | 0x11,
                          [7] = packed ? length : 0};
    memcpy(entry, header, sizeof header);
    fatbin->bytes += 80 + header[1];
}

/* What the module's kernel k stores. */
static uint32_t result_of(CUmodule module)
{
    CUfunction function;
    CUdeviceptr memory = new_zeros(4);

    OK(cuModuleGetFunction(&function, module, "k"));
    OK(launch(function, 1, 1, NULL, ARGUMENTS(&memory)));
    return read_word(memory);
}

START_TEST(a_fatbin_runs_its_newest_ptx_that_fits)
{
    const uint64_t packing = (uint64_t[]){0, LZ4, ZSTD}[_i];
    struct fatbin fatbin = EMPTY_FATBIN;
    const void *wrapper[] = {(void *)UINT64_C(0x1466243b1), &fatbin, NULL};
    CUmodule module;

    start_context();
    add_entry(&fatbin, CUBIN, 90, 0, "\177ELF");
    add_entry(&fatbin, PTX, 120, packing, STORE(1));
    add_entry(&fatbin, PTX, 89, packing | SPECIFIC, STORE(2));
    FAILS(cuModuleLoadData(&module, &fatbin), NO_BINARY_FOR_GPU);
    add_entry(&fatbin, PTX, 75, packing, STORE(3));
    add_entry(&fatbin, PTX, 86, packing, STORE(7));
    add_entry(&fatbin, PTX, 80, packing, STORE(4));

    OK(cuModuleLoadFatBinary(&module, &fatbin));
    ck_assert_uint_eq(result_of(module), 7);
    OK(cuModuleLoadData(&module, wrapper));
    ck_assert_uint_eq(result_of(module), 7);
    OK(private_file_write(scratch_path("fatbin"), &fatbin, 16 + fatbin.bytes));
    OK(cuModuleLoad(&module, scratch_path("fatbin")));
    ck_assert_uint_eq(result_of(module), 7);
}
END_TEST

START_TEST(a_damaged_fatbin_is_refused)
{
    struct fatbin fatbin = EMPTY_FATBIN;
    CUmodule module;

    start_context();
    add_entry(&fatbin, PTX, 90, _i ? LZ4 : ZSTD, STORE(7));
    OK(private_file_write(scratch_path("fatbin"), &fatbin, 15 + fatbin.bytes));
    FAILS(cuModuleLoad(&module, scratch_path("fatbin")), INVALID_IMAGE);
    fatbin.bytes--;
    FAILS(cuModuleLoadData(&module, &fatbin), INVALID_IMAGE);
    fatbin.bytes++;
    fatbin.entries[56]++; /* the size of the text */
    FAILS(cuModuleLoadData(&module, &fatbin), INVALID_IMAGE);
    fatbin.entries[56]--;
    OK(cuModuleLoadData(&module, &fatbin));
}
END_TEST

static const char caller[] = PTX_HEADER
    ".extern .func (.param .u32 sum) total();\n"
    ".extern .global .u32 theirs;\n"
    ".global .u32 own = 1;\n"
    ".weak .global .u32 weak = 5;\n"
    ".visible .entry k(.param .u64 pointer) {\n"
    "  .reg .b64 %p; .reg .b32 %r<4>; .param .u32 sum;\n"
    "  call (sum), total; ld.param.u32 %r0, [sum];\n"
    "  ld.global.u32 %r1, [own]; ld.global.u32 %r2, [theirs]; ld.global.u32 %r3, [weak];\n"
    "  add.u32 %r0, %r0, %r1; add.u32 %r0, %r0, %r2; add.u32 %r0, %r0, %r3;\n"
    "  ld.param.u64 %p, [pointer]; st.u32 [%p], %r0; ret;\n}\n";

static const char callee[] =
    PTX_HEADER ".global .u32 unused, own = 20;\n"
               ".visible .global .u32 theirs = 300, weak = 4000;\n"
               ".visible .func (.param .u32 sum) total() {\n"
               "  .reg .b32 %r; ld.global.u32 %r, [own]; st.param.u32 [sum], %r; ret;\n}\n";

static char error_log[128];

static CUlinkState start_link(const char *first)
{
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    static void *values[] = {error_log, (void *)sizeof error_log};
    CUlinkState link;

    start_context();
    OK(cuLinkCreate(2, options, values, &link));
    OK(cuLinkAddData(link, CU_JIT_INPUT_PTX, (void *)first, strlen(first) + 1, "first", 0, NULL,
                     NULL));
    return link;
}

START_TEST(a_link_resolves_names_and_gives_a_binary)
{
    const char *second = _i ? caller : callee;
    CUlinkState link = start_link(_i ? callee : caller);
    CUmodule module;
    void *image;
    size_t size;

    OK(private_file_write(scratch_path("second"), second, strlen(second)));
    OK(cuLinkAddFile(link, CU_JIT_INPUT_PTX, scratch_path("second"), 0, NULL, NULL));
    OK(cuLinkComplete(link, &image, &size));
    ck_assert_mem_eq(image, "\177ELF", 4);
    ck_assert_ptr_null(memmem(image, size, ".entry", 6));
    OK(private_file_write(scratch_path("linked"), image, size));
    OK(cuModuleLoadData(&module, image));
    OK(cuLinkDestroy(link));
    FAILS(cuLinkComplete(link, &image, &size), INVALID_HANDLE);
    ck_assert_uint_eq(result_of(module), 4321);
    OK(cuModuleLoad(&module, scratch_path("linked")));
    ck_assert_uint_eq(result_of(module), 4321);
}
END_TEST

START_TEST(a_link_names_what_is_missing_or_doubled)
{
    CUlinkState link = start_link(caller);
    void *image;

    FAILS(cuLinkComplete(link, &image, NULL), INVALID_PTX);
    ck_assert_str_eq(error_log, "total is not defined");
    FAILS(cuLinkAddData(link, CU_JIT_INPUT_CUBIN, "\177ELF", 4, NULL, 0, NULL, NULL),
          NO_BINARY_FOR_GPU);
    for (int i = 0; i < 2; i++)
        OK(cuLinkAddData(link, CU_JIT_INPUT_PTX, (void *)callee, sizeof callee, NULL, 0, NULL,
                         NULL));
    FAILS(cuLinkComplete(link, &image, NULL), INVALID_PTX);
    ck_assert_str_eq(error_log, "theirs is defined twice");
}
END_TEST

START_TEST(a_load_fails_on_request)
{
    CUmodule module;
    CUlibrary library;

    setenv("SOFTGPU_FAULT", "load:2", 1);
    start_context();
    OK(cuModuleLoadData(&module, STORE(7)));
    FAILS(cuLibraryLoadData(&library, STORE(7), NULL, NULL, 0, NULL, NULL, 0), INVALID_PTX);
    OK(cuModuleLoadData(&module, STORE(7)));
    ck_assert_uint_eq(result_of(module), 7);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("softgpu images");
    TCase *tests = test_case(suite, "images");

    tcase_add_loop_test(tests, a_fatbin_runs_its_newest_ptx_that_fits, 0, 3);
    tcase_add_loop_test(tests, a_damaged_fatbin_is_refused, 0, 2);
    tcase_add_loop_test(tests, a_link_resolves_names_and_gives_a_binary, 0, 2);
    tcase_add_test(tests, a_link_names_what_is_missing_or_doubled);
    tcase_add_test(tests, a_load_fails_on_request);
    return suite;
}
