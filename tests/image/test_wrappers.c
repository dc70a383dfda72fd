/* The wrappers that nvcc really registers. This program stands in for the CUDA runtime. */
#include <dlfcn.h>

#include "tests/image/harness.h"

#define NVCC_OPTIONS "-arch=sm_80", "-Xcompiler=-fPIC", "-cudadevrt=none"

static const struct fatbin_wrapper *registered;

void *__cudaRegisterFatBinary(const void *wrapper);
void *__cudaRegisterFatBinary(const void *wrapper)
{
    registered = wrapper;
    return &registered;
}

#define IGNORE(name) \
    void name(void); \
    void name(void)  \
    {                \
    }
IGNORE(__cudaRegisterFatBinaryEnd)
IGNORE(__cudaRegisterFunction)
IGNORE(__cudaRegisterVar)
IGNORE(__cudaUnregisterFatBinary)

START_TEST(a_wrapper_leads_to_the_code_that_runs)
{
    const char *nvcc = getenv("NVCC"), *library = scratch_path("kernels.so");
    if (!nvcc || !*nvcc) {
        test_skip("nvcc or g++ is missing, so real wrappers were not read");
        return;
    }
    bool linked = _i == 2;
    const char *object = scratch_path("kernels.o"), *link = scratch_path("link.o");
    assert_code(command(nvcc, NVCC_OPTIONS, linked ? "-dc" : "-c", KERNELS_SOURCE, "-o", object),
                0);
    if (linked)
        assert_code(command(nvcc, NVCC_OPTIONS, "-dlink", object, "-o", link), 0);
    assert_code(command(nvcc, NVCC_OPTIONS, "-shared", "-cudart=none", "-o", library, object,
                        linked ? link : NULL),
                0);
    ck_assert_msg(dlopen(library, RTLD_LAZY), "%s", dlerror());
    ck_assert_int_eq(registered->version, _i);

    struct image image;
    assert_ok(image_read(registered, IMAGE_LENGTH_UNKNOWN, &image));
    ck_assert_int_eq(image_choose(&image, 80)->kind, CODE_CUBIN);
    ck_assert_int_eq(image_choose_ptx(&image, 80) != NULL, !linked);
    image_free(&image);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("wrappers");
    tcase_add_loop_test(test_case(suite, "wrappers"), a_wrapper_leads_to_the_code_that_runs, 1, 3);
    return suite;
}
