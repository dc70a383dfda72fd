/* A library beside the driver, whose functions merely start with "cu". See mocks.h. */
#include "tests/preload/mocks/mocks.h"

#define X(name)     \
    int name(void); \
    int name(void)  \
    {               \
        return 0;   \
    }
MOCK_LOOKALIKES(X)

/* The program may want to act under the loader's lock. */
#pragma weak mock_while_loading

__attribute__((constructor)) static void load(void)
{
    if (mock_while_loading)
        mock_while_loading();
}
