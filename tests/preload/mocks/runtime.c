/* A libconcordia.so.0 that notes each call that it is asked to route, and hooks none. */
#include <string.h>

#include "tests/preload/mocks/mocks.h"

struct interpose_preload *mock_preload;
void (*mock_while_attaching)(void);

static void *route(enum entry entry, void *target)
{
    static const char *const symbols[] = {
#define ROW(name, suffix, version, stream, ...) "cu" #name #suffix #stream,
#include "interpose/table/entry_points.def"
    };
    trail_add("hook", symbols[entry]);
    return target;
}

interpose_router *concordia_interpose_attach(const char *contract,
                                             struct interpose_preload *preload)
{
    mock_preload = preload;
    if (mock_while_attaching)
        mock_while_attaching();
    return strcmp(contract, interpose_contract) == 0 && !REFUSES ? route : NULL;
}
