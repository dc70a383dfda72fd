/* Libraries and modules: their variables, their kernels, and what those say about themselves. */
#include <cudaTypedefs.h>
#include <stdio.h>

#include "base/files.h"
#include "tests/softgpu/harness.h"

static const char counter[] =
    PTX_HEADER ".visible .global .u32 count = 40;\n"
               ".visible .const .align 8 .u32 step[3] = {1, 0, 0};\n"
               ".visible .entry k() {\n"
               "  .reg .b32 %r<2>; ld.global.u32 %r0, [count]; ld.const.u32 %r1, [step];\n"
               "  add.u32 %r0, %r0, %r1; st.global.u32 [count], %r0; ret;\n}\n"
               ".func helper() { ret; }\n"
               ".visible .entry other(.param .u8 a, .param .align 8 .b8 b[24]) { ret; }\n";

static CUlibrary load_counter(void)
{
    CUlibrary library;

    OK(private_file_write(scratch_path("counter.ptx"), counter, strlen(counter)));
    OK(cuLibraryLoadFromFile(&library, scratch_path("counter.ptx"), NULL, NULL, 0, NULL, NULL, 0));
    return library;
}

static CUcontext new_context(void)
{
    PFN_cuCtxCreate_v3020 create;
    CUcontext context;

    OK(cuGetProcAddress("cuCtxCreate", (void **)&create, 3020, 0, NULL));
    OK(create(&context, 0, 0));
    return context;
}

static int attribute_of(CUfunction function, CUfunction_attribute attribute)
{
    int value;

    OK(cuFuncGetAttribute(&value, attribute, function));
    return value;
}

START_TEST(each_context_has_its_own_variables)
{
    CUkernel handle;
    CUdeviceptr first, second, step, base;
    CUcontext owner;
    size_t bytes;

    OK(cuInit(0));
    CUlibrary library = load_counter();
    OK(cuLibraryGetKernel(&handle, library, "k"));
    FAILS(cuLibraryGetGlobal(&first, NULL, library, "count"), INVALID_CONTEXT);
    CUcontext primary = start_context();
    CUstream stream = new_stream();
    OK(cuLibraryGetGlobal(&first, NULL, library, "count"));

    new_context();
    OK(cuLibraryGetGlobal(&step, &bytes, library, "step"));
    OK(cuMemGetAddressRange(&base, &bytes, step + 11));
    ck_assert(base == step && bytes == 12);
    OK(cuMemcpyHtoD(step, &(uint32_t){100}, 4));
    OK(launch((CUfunction)handle, 1, 1, NULL, NULL));
    OK(cuLibraryGetGlobal(&second, NULL, library, "count"));
    ck_assert_uint_eq(read_word(second), 140);

    /* It is the stream that chooses the context. */
    OK(cuStreamGetCtx(stream, &owner));
    ck_assert_ptr_eq(owner, primary);
    OK(launch((CUfunction)handle, 1, 1, stream, NULL));
    ck_assert_uint_eq(read_word(first), 41);
    ck_assert_uint_eq(read_word(second), 140);

    OK(cuLibraryUnload(library));
    FAILS(cuMemGetAddressRange(&base, &bytes, first), NOT_FOUND);
}
END_TEST

START_TEST(kernels_can_be_listed_and_described_without_cc)
{
    CUkernel kernels[3] = {0}, other;
    CUfunction functions[3] = {0}, function;
    CUlibrary parent;
    CUmodule module, owner;
    const char *name;
    unsigned count;
    size_t offset, bytes;

    setenv("PATH", "", 1);
    setenv("XDG_CACHE_HOME", scratch_path("cache"), 1);
    start_context();
    CUlibrary library = load_counter();
    OK(cuLibraryGetKernelCount(&count, library));
    OK(cuLibraryEnumerateKernels(kernels, 3, library));
    OK(cuLibraryGetKernel(&other, library, "other"));
    ck_assert(count == 2 && !kernels[2] && (kernels[0] == other) != (kernels[1] == other));
    FAILS(cuLibraryGetKernel(kernels, library, "helper"), NOT_FOUND);
    OK(cuKernelGetName(&name, other));
    ck_assert_str_eq(name, "other");
    OK(cuKernelGetLibrary(&parent, other));
    ck_assert_ptr_eq(parent, library);
    OK(cuKernelGetParamInfo(other, 1, &offset, &bytes));
    ck_assert(offset == 8 && bytes == 24);

    OK(cuLibraryGetModule(&module, library));
    OK(cuModuleGetFunctionCount(&count, module));
    OK(cuModuleEnumerateFunctions(functions, 3, module));
    OK(cuKernelGetFunction(&function, other));
    ck_assert(count == 2 && !functions[2] &&
              (functions[0] == function) != (functions[1] == function));
    OK(cuFuncGetName(&name, function));
    ck_assert_str_eq(name, "other");
    OK(cuFuncGetModule(&owner, function));
    ck_assert_ptr_eq(owner, module);
    OK(cuFuncGetParamInfo(function, 0, &offset, &bytes));
    ck_assert(offset == 0 && bytes == 1);
    FAILS(cuFuncGetParamInfo(function, 2, &offset, &bytes), INVALID_VALUE);
    ck_assert_int_eq(attribute_of(function, CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES), 12);
    FAILS(cuModuleUnload(module), NOT_PERMITTED);
    FAILS(cuFuncLoad(function), JIT_COMPILER_NOT_FOUND);
}
END_TEST

START_TEST(a_functions_setting_overrules_its_kernels)
{
    const CUfunction_attribute limit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    CUkernel handle;
    CUfunction function;
    int value;

    start_context();
    OK(cuLibraryGetKernel(&handle, load_counter(), "k"));
    OK(cuKernelGetFunction(&function, handle));
    FAILS(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 70000, NULL, NULL, NULL), INVALID_VALUE);
    OK(cuKernelSetAttribute(limit, 70000, handle, 0));
    OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 70000, NULL, NULL, NULL));
    OK(cuFuncSetAttribute(function, limit, 100));
    OK(cuKernelSetAttribute(limit, 80000, handle, 0));
    ck_assert_int_eq(attribute_of(function, limit), 100);
    OK(cuKernelGetAttribute(&value, limit, handle, 0));
    ck_assert_int_eq(value, 80000);
    FAILS(cuKernelGetAttribute(&value, limit, handle, 1), INVALID_DEVICE);
}
END_TEST

/* Each kernel holds a pointer and `words` more registers at once. */
static const struct {
    unsigned words;
    const char *directive;
    uintptr_t option;
    int registers, threads;
} pressures[] = {
    {54, "", 0, 64, 1024},
    {55, "", 0, 65, 896},
    {300, "", 0, 255, 256},
    {300, "", 128, 128, 512},
    {100, ".maxnreg 72", 32, 72, 896},
    {100, ".maxntid 1024, 1, 1", 0, 64, 1024},
};

START_TEST(registers_bound_the_block)
{
    char text[32768];
    FILE *out = fmemopen(text, sizeof text, "w");
    CUmodule module;
    CUfunction function;

    fprintf(out,
            PTX_HEADER ".entry k(.param .u64 pointer) %s {\n.reg .b64 %%p; .reg .b32 %%r<300>;"
                       "ld.param.u64 %%p, [pointer];\n",
            pressures[_i].directive);
    for (unsigned i = 0; i < pressures[_i].words; i++)
        fprintf(out, "mov.u32 %%r%u, 1;\n", i);
    for (unsigned i = 1; i < pressures[_i].words; i++)
        fprintf(out, "add.u32 %%r0, %%r0, %%r%u;\n", i);
    fputs("st.u32 [%p], %r0; ret; }", out);
    fclose(out);

    start_context();
    CUdeviceptr memory = new_zeros(4);
    OK(cuModuleLoadDataEx(&module, text, pressures[_i].option != 0,
                          &(CUjit_option){CU_JIT_MAX_REGISTERS},
                          ARGUMENTS((void *)pressures[_i].option)));
    OK(cuModuleGetFunction(&function, module, "k"));
    ck_assert_int_eq(attribute_of(function, CU_FUNC_ATTRIBUTE_NUM_REGS), pressures[_i].registers);
    int threads = attribute_of(function, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    ck_assert_int_eq(threads, pressures[_i].threads);
    if (threads < 1024)
        FAILS(launch(function, 1, (unsigned)threads + 1, NULL, ARGUMENTS(&memory)),
              LAUNCH_OUT_OF_RESOURCES);
    OK(launch(function, 1, (unsigned)threads, NULL, ARGUMENTS(&memory)));
    ck_assert_uint_eq(read_word(memory), pressures[_i].words);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("softgpu libraries");
    TCase *tests = test_case(suite, "libraries");

    tcase_add_test(tests, each_context_has_its_own_variables);
    tcase_add_test(tests, kernels_can_be_listed_and_described_without_cc);
    tcase_add_test(tests, a_functions_setting_overrules_its_kernels);
    tcase_add_loop_test(tests, registers_bound_the_block, 0, COUNT_OF(pressures));
    return suite;
}
