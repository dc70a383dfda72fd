/* Stands in for libFuzzer: runs a target once on each file in the folders that it is given. */
#include <ftw.h>
#include <stdio.h>

#include "tests/fuzz/fuzz.h"

static unsigned replayed;

static int replay(const char *path, const struct stat *info, int type)
{
    if (type != FTW_F)
        return 0;
    printf("%s\n", path);
    fflush(stdout);
    size_t length = (size_t)info->st_size;
    uint8_t *bytes = malloc(length ? length : 1); /* no larger, so that ASan sees an overrun */
    FILE *file = fopen(path, "re");
    require(bytes && file && fread(bytes, 1, length, file) == length);
    fclose(file);
    LLVMFuzzerTestOneInput(bytes, length);
    free(bytes);
    replayed++;
    return 0;
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        require(ftw(argv[i], replay, 8) == 0);
    require(replayed > 0);
    return EXIT_SUCCESS;
}
