/* The mock driver's functions that have parameters. See mocks.h. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "tests/preload/mocks/mocks.h"

/* The assembler names keep clear of cuda.h's prototypes and macros. */
type_GetProcAddress mock_GetProcAddress __asm__("cuGetProcAddress");
type_GetProcAddress_v2 mock_GetProcAddress_v2 __asm__("cuGetProcAddress_v2");

int cuMockVariable = 1;

CUresult mock_GetProcAddress_v2(const char *name, void **function, int version, cuuint64_t flags,
                                CUdriverProcAddressQueryResult *status)
{
    if (!name || !function)
        return CUDA_ERROR_INVALID_VALUE;
    if (strcmp(name, "cuGetProcAddress") == 0)
        *function = version >= 12000 ? (void *)mock_GetProcAddress_v2 : (void *)mock_GetProcAddress;
    else if (strcmp(name, "cuMockEndless") == 0)
        *function = (char *)&cuMockVariable + version;
    else
        *function = mock_find(name, version, flags);
    if (status)
        *status = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}

CUresult mock_GetProcAddress(const char *name, void **function, int version, cuuint64_t flags)
{
    CUresult result = mock_GetProcAddress_v2(name, function, version, flags, NULL);
    return result == CUDA_SUCCESS && !*function ? CUDA_ERROR_NOT_FOUND : result;
}

struct mock_text cuMockPrint(const char *format, ...)
{
    struct mock_text printed;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(printed.text, sizeof printed.text, format, arguments);
    va_end(arguments);
    return printed;
}
