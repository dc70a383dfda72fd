/* Which loads are rewritten, and that the others run as they are. These rely on softgpu. */
#include <dirent.h>
#include <lz4.h>
#include <unistd.h>
#include <zstd.h>

#include "base/driver.h"
#include "interpose/image/fatbin.h"
#include "tests/trace/harness.h"

#define PTX embedded_kernels_ptx
#define OPTIONS "--fmad false"

static void start(void)
{
    gpu_start();
    traced_open();
}

static CUfunction poke_of(CUmodule module)
{
    CUfunction function;
    CU(cuModuleGetFunction(&function, module, "poke"));
    return function;
}

static CUfunction load(const void *image)
{
    CUmodule module;
    CU(cuModuleLoadData(&module, image));
    return poke_of(module);
}

/* A NULL reason means that it must be traced. */
static void expect_run(CUfunction function, const char *reason)
{
    static uint32_t word;
    launch(function, gpu.stream, traced.memory + CARD, ++word);
    if (reason)
        expect_hashed(reason);
    else
        expect_traced();
    ck_assert_uint_eq(*(const uint32_t *)download(traced.memory + CARD, 4), word);
}

static const char *saved(const char *text)
{
    const char *path = scratch_path("kernels.ptx");
    FILE *file = fopen(path, "w");
    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
    return path;
}

struct fatbin {
    struct fatbin_header header;
    char parts[16384];
};

static struct fatbin *fatbin_of(uint64_t flags, const char *options, bool with_cubin)
{
    static struct fatbin fatbin;
    fatbin = (struct fatbin){{FATBIN_MAGIC, 1, sizeof fatbin.header, 0}, {0}};
    struct fatbin_part_header *part = (struct fatbin_part_header *)fatbin.parts;
    char *payload = fatbin.parts + 128;
    size_t length = strlen(PTX) + 1, stored = length;
    if (flags & FATBIN_FLAG_ZSTD)
        stored = ZSTD_compress(payload, 8192, PTX, length, 1);
    else if (flags & FATBIN_FLAG_LZ4)
        stored = (size_t)LZ4_compress_default(PTX, payload, (int)length, 8192);
    else
        memcpy(payload, PTX, length);
    *part = (struct fatbin_part_header){.kind = FATBIN_KIND_PTX,
                                        .version = 0x0101,
                                        .header_bytes = 128,
                                        .payload_bytes = round_up(stored, 8),
                                        .packed_bytes = flags ? stored : 0,
                                        .options_at = options ? sizeof *part : 0,
                                        .architecture = 75,
                                        .flags = flags | 0x11,
                                        .unpacked_bytes = flags ? length : 0};
    if (options) {
        struct fatbin_string string = {sizeof *part + sizeof string, strlen(options)};
        memcpy(mempcpy(part + 1, &string, sizeof string), options, strlen(options));
    }
    fatbin.header.parts_bytes = 128 + part->payload_bytes;
    if (with_cubin) {
        *(struct fatbin_part_header *)(fatbin.parts + fatbin.header.parts_bytes) =
            (struct fatbin_part_header){FATBIN_KIND_CUBIN, 0x0101, 64, 8, .architecture = 90};
        fatbin.header.parts_bytes += 64 + 8;
    }
    return &fatbin;
}

START_TEST(every_module_load_is_rewritten)
{
    start();
    CUmodule module;
    char log[64] = "";
    CUjit_option names[] = {CU_JIT_MAX_REGISTERS, CU_JIT_ERROR_LOG_BUFFER,
                            CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    expect_run(load(PTX), NULL);
    CU(cuModuleLoad(&module, saved(PTX)));
    expect_run(poke_of(module), NULL);
    CU(cuModuleLoadDataEx(&module, PTX, 3, names, ARGUMENTS((void *)64, log, (void *)sizeof log)));
    expect_run(poke_of(module), NULL);
    CU(cuModuleLoadFatBinary(&module, fatbin_of(0, NULL, false)));
    expect_run(poke_of(module), NULL);
    expect_run(load(fatbin_of(FATBIN_FLAG_LZ4, OPTIONS, false)), NULL);
    expect_run(load(ARGUMENTS((void *)0x1466243b1, fatbin_of(FATBIN_FLAG_ZSTD, NULL, false), NULL)),
               NULL);
    ck_assert_uint_eq(counter(traced.store, "module_loads"), 7);
    ck_assert_uint_eq(counter(traced.store, "modules_rewritten"), 7);
    expect_said(NULL, 0);
}
END_TEST

START_TEST(a_library_is_traced_by_each_of_its_handles)
{
    start();
    CUlibrary library;
    CUkernel handle;
    CUfunction function;
    CUmodule module;
    if (_i % 2)
        CU(cuLibraryLoadFromFile(&library, saved(PTX), NULL, NULL, 0, NULL, NULL, 0));
    else
        CU(cuLibraryLoadData(&library, PTX, NULL, NULL, 0, NULL, NULL, 0));
    CU(cuLibraryGetKernel(&handle, library, "poke"));
    function = (CUfunction)handle;
    if (_i == 1)
        CU(cuKernelGetFunction(&function, handle));
    if (_i == 2) {
        CU(cuLibraryGetModule(&module, library));
        function = poke_of(module);
    }
    expect_run(function, NULL);
    CU(cuLibraryUnload(library));
    expect_run(kernel("poke"), NULL);
}
END_TEST

START_TEST(enumerated_functions_are_known)
{
    start();
    CUfunction functions[8];
    unsigned count;
    CU(cuModuleGetFunctionCount(&count, gpu.module));
    CU(cuModuleEnumerateFunctions(functions, count, gpu.module));
    for (unsigned i = 0; i < count; i++) {
        const char *name;
        CU(cuFuncGetName(&name, functions[i]));
        if (strcmp(name, "poke") == 0 || strcmp(name, "hidden") == 0)
            expect_run(functions[i], *name == 'p' ? NULL : "the kernel hidden");
    }
    ck_assert_uint_eq(traced.step, 3);
}
END_TEST

START_TEST(a_link_is_traced_if_it_has_one_input)
{
    static char other[] = ".version 8.0\n.target sm_75\n.address_size 64\n.visible .func f() {}";
    start();
    CUlinkState link;
    void *cubin;
    size_t bytes;
    CU(cuLinkCreate(0, NULL, NULL, &link));
    if (_i == 1)
        CU(cuLinkAddFile(link, CU_JIT_INPUT_PTX, saved(PTX), 0, NULL, NULL));
    else
        CU(cuLinkAddData(link, CU_JIT_INPUT_PTX, (void *)PTX, strlen(PTX) + 1, "a", 0, NULL, NULL));
    if (_i == 2)
        CU(cuLinkAddData(link, CU_JIT_INPUT_PTX, other, sizeof other, "b", 0, NULL, NULL));
    CU(cuLinkComplete(link, &cubin, &bytes));
    cubin = memcpy(malloc(bytes), cubin, bytes);
    CU(cuLinkDestroy(link));
    expect_run(load(cubin), _i == 2 ? "it was linked from 2 inputs" : NULL);
    free(cubin);
}
END_TEST

static const struct {
    const char *setting, *reason;
} choices[] = {
    {"auto", "sm_90 runs its cubin"}, {"force", NULL}, {"off", "CONCORDIA_TRACE is off"}};

START_TEST(a_cubin_is_replaced_only_on_request)
{
    setenv("CONCORDIA_TRACE", choices[_i].setting, 1);
    start();
    expect_run(load(fatbin_of(0, NULL, true)), choices[_i].reason);
}
END_TEST

START_TEST(the_original_runs_if_its_replacement_does_not_load)
{
    setenv("SOFTGPU_FAULT", "load:2", 1);
    start();
    expect_run(kernel("poke"), "cannot load its rewritten PTX");
    expect_run(load(PTX), NULL);
}
END_TEST

/* It holds `words` registers across its store, where the marks need more. */
static char *crowded_kernel(unsigned words, const char *directive)
{
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    fprintf(out,
            ".version 8.0\n.target sm_75\n.address_size 64\n"
            ".visible .entry poke(.param .u64 address, .param .u32 word) %s {\n"
            ".reg .u64 a; .reg .u32 w, r<%u>; ld.param.u64 a, [address]; ld.param.u32 w, [word];\n",
            directive, words);
    for (unsigned i = 0; i < words; i++)
        fprintf(out, "mov.u32 r%u, %u;\n", i, i);
    fputs("st.global.u32 [a], w;\n", out);
    for (unsigned i = 0; i < words; i++)
        fprintf(out, "add.u32 w, w, r%u;\n", i);
    fputs("}\n", out);
    ck_assert_int_eq(fclose(out), 0);
    return text;
}

static void launch_full_block(CUfunction function)
{
    int threads;
    CU(cuFuncGetAttribute(&threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function));
    ck_assert_int_eq(threads, 1024);
    CU(cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, 0, gpu.stream,
                      ARGUMENTS(&traced.memory, &threads), NULL));
}

START_TEST(a_kernel_keeps_its_block_size)
{
    start();
    /* The instrumenter cannot read an octal limit, and so cannot lower it. */
    char *text = crowded_kernel(52, _i ? ".maxnreg 0377" : "");
    CUfunction function = load(text);
    launch_full_block(function);
    expect_run(function, _i ? "once rewritten, poke takes blocks of" : NULL);
    free(text);
}
END_TEST

START_TEST(a_kernel_that_was_loaded_unseen_is_opaque)
{
    start();
    CUmodule module;
    OK(driver_load());
    CU(cu.ModuleLoadData(&module, PTX));
    expect_run(poke_of(module), "not seen being loaded");
}
END_TEST

START_TEST(a_handle_that_is_used_again_has_its_new_meaning)
{
    start();
    for (int round = 0; round < 8; round++) {
        CUmodule module;
        CU(cuModuleLoadData(&module, round % 2 ? (void *)fatbin_of(0, NULL, true) : PTX));
        expect_run(poke_of(module), round % 2 ? "runs its cubin" : NULL);
        CU(cuModuleUnload(module));
    }
}
END_TEST

START_TEST(bad_input_gets_the_drivers_own_answer)
{
    start();
    struct fatbin *damaged = fatbin_of(FATBIN_FLAG_ZSTD, NULL, false);
    damaged->parts[130] ^= 0x55;
    const void *images[] = {NULL, "", "\177ELF nonsense", ".version 8.0 .target sm_75 .entry {",
                            damaged};
    OK(driver_load());
    for (size_t i = 0; i < COUNT_OF(images); i++) {
        CUmodule module = NULL;
        CUresult expected = cu.ModuleLoadData(&module, images[i]);
        ck_assert_int_ne(expected, CUDA_SUCCESS);
        ck_assert_int_eq(cuModuleLoadData(&module, images[i]), expected);
        ck_assert_ptr_null(module);
    }
    expect_run(kernel("poke"), NULL);
    expect_said("concordia:", 0);
}
END_TEST

/* A file's number changes if it is written again. */
static ino_t only_entry(const char *folder, char path[static 512])
{
    ino_t found = 0;
    DIR *listing = opendir(folder);
    ck_assert_ptr_nonnull(listing);
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (entry->d_name[0] != '.') {
            ck_assert(!found);
            found = entry->d_ino;
            snprintf(path, 512, "%s/%s", folder, entry->d_name);
        }
    closedir(listing);
    return found;
}

START_TEST(a_module_is_rewritten_once_unless_its_entry_is_damaged)
{
    char path[512], folder[256];
    snprintf(folder, sizeof folder, "%s/modules", scratch_path("cache"));
    setenv("CONCORDIA_CACHE", scratch_path("cache"), 1);
    start();
    ino_t first = only_entry(folder, path);
    expect_run(load(PTX), NULL);
    ck_assert(first && only_entry(folder, path) == first);
    ck_assert_int_eq(truncate(path, 2000), 0);
    expect_run(load(PTX), NULL);
    ck_assert(only_entry(folder, path) != first);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("loading");
    TCase *tests = test_case(suite, "loading");
    tcase_add_test(tests, every_module_load_is_rewritten);
    tcase_add_loop_test(tests, a_library_is_traced_by_each_of_its_handles, 0, 3);
    tcase_add_test(tests, enumerated_functions_are_known);
    tcase_add_loop_test(tests, a_link_is_traced_if_it_has_one_input, 0, 3);
    tcase_add_loop_test(tests, a_cubin_is_replaced_only_on_request, 0, COUNT_OF(choices));
    tcase_add_test(tests, the_original_runs_if_its_replacement_does_not_load);
    tcase_add_loop_test(tests, a_kernel_keeps_its_block_size, 0, 2);
    tcase_add_test(tests, a_kernel_that_was_loaded_unseen_is_opaque);
    tcase_add_test(tests, a_handle_that_is_used_again_has_its_new_meaning);
    tcase_add_test(tests, bad_input_gets_the_drivers_own_answer);
    tcase_add_test(tests, a_module_is_rewritten_once_unless_its_entry_is_damaged);
    return suite;
}
