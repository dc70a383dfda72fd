/* A library that is linked against the driver, as Python's extension modules are. See mocks.h. */
#include <dlfcn.h>

#include "tests/preload/mocks/mocks.h"

#define ROW(name, suffix, version, stream, ...) \
    type_##name##suffix##stream import_##name##suffix##stream __asm__("cu" #name #suffix #stream);
#include "interpose/table/entry_points.def"

void *const plugin_imports[ENTRY_COUNT] = {
#define ROW(name, suffix, version, stream, ...) import_##name##suffix##stream,
#include "interpose/table/entry_points.def"
};

/* The store keeps this from becoming a tail call, which would be the program's lookup. */
void plugin_dlsym(void *handle, const char *symbol, void **found)
{
    *found = dlsym(handle, symbol);
}

void plugin_dlopen(const char *path, void **library)
{
    *library = dlopen(path, RTLD_NOW);
}
