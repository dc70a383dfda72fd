/* Pools, mappings, managed memory, several devices, and copies of rows between them. */
#include "tests/softgpu/harness.h"

#define CHUNK (2 * MIB)

START_TEST(rows_and_slices_land_where_their_pitches_say)
{
    unsigned char source[2][2][3] = {{{1, 2, 3}, {4, 5, 6}}, {{7, 8, 9}, {10, 11, 12}}};
    unsigned char found[3][3][8], expected[3][3][8] = {0};
    start_context();
    CUdeviceptr memory = new_zeros(sizeof found);
    CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_HOST,
                          .srcHost = source,
                          .srcXInBytes = 1,
                          .srcPitch = 3,
                          .srcHeight = 2,
                          .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                          .dstDevice = memory,
                          .dstXInBytes = 5,
                          .dstY = 1,
                          .dstZ = 1,
                          .dstPitch = 8,
                          .dstHeight = 3,
                          .WidthInBytes = 2,
                          .Height = 2,
                          .Depth = 2};
    OK(cuMemcpy3D(&copy));
    OK(cuMemsetD2D16(memory + 2, 8, 0x2221, 1, 2));
    for (int y = 0; y < 2; y++) {
        memcpy(&expected[0][y][2], "\x21\x22", 2);
        for (int z = 0; z < 2; z++)
            memcpy(&expected[z + 1][y + 1][5], &source[z][y][1], 2);
    }
    read_back(found, memory, sizeof found);
    ck_assert_mem_eq(found, expected, sizeof found);
    copy.dstZ = 2;
    FAILS(cuMemcpy3D(&copy), INVALID_VALUE);
}
END_TEST

START_TEST(a_pools_memory_lasts_until_its_stream_has_freed_it)
{
    CUdeviceptr memory, other;
    start_context();
    CUstream stream = new_stream();
    struct words words = new_words();
    OK(cuMemAllocAsync(&memory, 4, stream));
    OK(cuStreamWaitValue32(stream, words.device, 1, CU_STREAM_WAIT_VALUE_GEQ));
    OK(cuMemsetD32Async(memory, 1, 1, stream));
    OK(cuMemFreeAsync(memory, stream));
    FAILS(cuMemFreeAsync(memory, stream), INVALID_VALUE);
    words.host[0] = 1;
    OK(cuStreamSynchronize(stream));
    OK(cuMemAllocAsync(&other, 4, stream));
    FAILS(cuMemGetAddressRange(NULL, NULL, memory), NOT_FOUND);
}
END_TEST

START_TEST(a_mapping_is_out_of_reach_until_access_is_set)
{
    CUdeviceptr base;
    CUmemGenericAllocationHandle backing;
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    start_context();
    OK(cuMemCreate(&backing, CHUNK, &(CUmemAllocationProp){.location = access.location}, 0));
    OK(cuMemAddressReserve(&base, 2 * CHUNK, 0, 0, 0));
    OK(cuMemMap(base, CHUNK, 0, backing, 0));
    FAILS(cuMemMap(base, CHUNK, 0, backing, 0), INVALID_VALUE);
    OK(cuMemMap(base + CHUNK, CHUNK, 0, backing, 0));
    OK(cuMemRelease(backing));
    FAILS(cuMemsetD32(base, 7, 1), INVALID_VALUE);
    OK(cuMemSetAccess(base, 2 * CHUNK, &access, 1));
    OK(cuMemsetD32(base + CHUNK - 4, 7, 2));
    ck_assert_uint_eq(read_word(base), 7);
    FAILS(cuMemAddressFree(base, 2 * CHUNK), INVALID_VALUE);
    OK(cuMemUnmap(base, 2 * CHUNK));
    OK(cuMemAddressFree(base, 2 * CHUNK));
}
END_TEST

static void expect_pointer(CUdeviceptr address, unsigned type, unsigned managed, unsigned ordinal)
{
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    unsigned found[3] = {0};
    OK(cuPointerGetAttributes(3, asked, ARGUMENTS(found, found + 1, found + 2), address));
    ck_assert(found[0] == type && found[1] == managed && found[2] == ordinal);
}

static CUcontext context_of(CUdeviceptr address)
{
    CUcontext found;
    OK(cuPointerGetAttributes(1, &(CUpointer_attribute){CU_POINTER_ATTRIBUTE_CONTEXT},
                              ARGUMENTS(&found), address));
    return found;
}

START_TEST(a_pointer_tells_its_place)
{
    CUdeviceptr managed, pooled;
    CUcontext second;
    setenv("SOFTGPU_DEVICES", "2", 1);
    start_context();
    OK(cuMemAllocManaged(&managed, 4, CU_MEM_ATTACH_GLOBAL));
    expect_pointer(managed, CU_MEMORYTYPE_DEVICE, 1, 0);
    expect_pointer((uintptr_t)new_words().host, CU_MEMORYTYPE_HOST, 0, 0);
    expect_pointer((uintptr_t)&managed, 0, 0, 0);
    FAILS(cuDevicePrimaryCtxRetain(&second, 2), INVALID_DEVICE);
    OK(cuDevicePrimaryCtxRetain(&second, 1));
    OK(cuCtxSetCurrent(second));
    expect_pointer(new_zeros(4), CU_MEMORYTYPE_DEVICE, 0, 1);
    ck_assert_ptr_eq(context_of(new_zeros(4)), second);
    OK(cuMemAllocAsync(&pooled, 4, NULL));
    ck_assert_ptr_null(context_of(pooled));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("allocators");
    TCase *tests = test_case(suite, "allocators");
    tcase_add_test(tests, rows_and_slices_land_where_their_pitches_say);
    tcase_add_test(tests, a_pools_memory_lasts_until_its_stream_has_freed_it);
    tcase_add_test(tests, a_mapping_is_out_of_reach_until_access_is_set);
    tcase_add_test(tests, a_pointer_tells_its_place);
    return suite;
}
