#include "tools/ckptctl/common/stores.h"

#include <ftw.h>

#include "base/settings.h"
#include "tools/ckptctl/common/output.h"

int with_reader(const char *path, uint64_t epoch, int (*work)(struct store *store, char **names),
                char **names)
{
    struct store *store;
    int status = store_open(&(struct store_request){path, STORE_READ, .epoch = epoch}, &store);
    if (status)
        return status;
    status = work(store, names);
    store_close(store, true);
    return status;
}

int maintenance_request(const char *path, struct store_request *request)
{
    struct settings settings;
    int status = settings_read(&settings);
    *request = (struct store_request){path, STORE_MAINTAIN, .hold_ms = settings.hold_ms};
    return status;
}

int scratch_folder_make(const char *parent, const char *purpose, char folder[PATH_MAX])
{
    char path[PATH_MAX];
    size_t length = realpath(parent, path) ? strlen(path) : 0;
    if (length)
        snprintf(path + length, sizeof path - length, "/concordia-%s-XXXXXX", purpose);
    if (!length || !mkdtemp(path))
        return fail_errno("cannot create a folder in %s", parent);
    memcpy(folder, path, sizeof path);
    return CONCORDIA_OK;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *place)
{
    (void)info, (void)type, (void)place;
    if (remove(path) != 0)
        say("cannot remove %s", path);
    return 0;
}

void scratch_folder_remove(const char *folder)
{
    nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}
