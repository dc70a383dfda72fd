#include "interpose/image/libraries.h"

struct image_libraries libs;

static void start_libelf(void)
{
    libs.elf_version(EV_CURRENT);
}

#define X(name) {#name, &libs.name},
static struct library elf = {
    "libelf.so.1", "to read cubins", {LIBELF_ENTRY_POINTS(X)}, .start = start_libelf};
static struct library lz4 = {"liblz4.so.1", "to unpack this code",
                             .entry_points = {LIBLZ4_ENTRY_POINTS(X)}};
static struct library zstd = {"libzstd.so.1", "to unpack this code",
                              .entry_points = {LIBZSTD_ENTRY_POINTS(X)}};
#undef X

int libelf_load(void)
{
    return library_load(&elf);
}

int liblz4_load(void)
{
    return library_load(&lz4);
}

int libzstd_load(void)
{
    return library_load(&zstd);
}
