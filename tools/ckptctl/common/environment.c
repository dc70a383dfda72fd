#include "tools/ckptctl/common/environment.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/hash.h"
#include "store/inspect.h"
#include "tools/ckptctl/common/config.h"

/* The loader splits its variables at these or expands them, and has no way to quote. */
#define LOADER_SPECIALS " :;$"

int environment_set(const char *name, const char *value)
{
    if (value ? setenv(name, value, 1) : unsetenv(name))
        return fail_errno("cannot set %s", name);
    return CONCORDIA_OK;
}

/* Joins `item` to a colon-separated list. An empty item in one would mean the current folder. */
static int add_to_list(const char *name, const char *item, bool in_front)
{
    const char *old = getenv(name);
    if (!old || !*old)
        return environment_set(name, item);
    char *list;
    if (asprintf(&list, "%s:%s", in_front ? item : old, in_front ? old : item) < 0)
        return fail_memory();
    int status = environment_set(name, list);
    free(list);
    return status;
}

/*
 * Replaces a folder's path by that of a link to it. The link is named after its target and stays,
 * since programs that inherit the path may outlive ckptctl.
 */
static int link_folder(char folder[PATH_MAX])
{
    char links[DEFAULT_FOLDER_BYTES], link[128];
    int status = store_default_folder(links);
    if (status)
        return status;
    snprintf(link, sizeof link, "%s/folder-%016" PRIx64, links, hash64(folder, strlen(folder), 0));
    if (symlink(folder, link) != 0 && errno != EEXIST)
        return fail_errno("cannot link %s to %s", link, folder);
    snprintf(folder, PATH_MAX, "%s", link);
    return CONCORDIA_OK;
}

int environment_find_library(enum part part, char path[PATH_MAX])
{
    int status = part_find(part, path);
    if (status || !strpbrk(path, LOADER_SPECIALS))
        return status;
    char file[NAME_MAX + 2], *slash = strrchr(path, '/');
    snprintf(file, sizeof file, "%s", slash);
    *slash = '\0';
    status = link_folder(path);
    if (!status)
        snprintf(path + strlen(path), PATH_MAX - strlen(path), "%s", file);
    return status;
}

int environment_preload(enum part part)
{
    char path[PATH_MAX];
    int status = environment_find_library(part, path);
    if (!status)
        status = add_to_list("LD_PRELOAD", path, false);
#if SANITIZED_BUILD
    /* AddressSanitizer otherwise aborts when a preloaded library comes before its own. */
    if (!status)
        status = add_to_list("ASAN_OPTIONS", "verify_asan_link_order=0", false);
#endif
    return status;
}

static int add_softgpu(void)
{
    char path[PATH_MAX];
    int status = environment_find_library(PART_SOFTGPU, path);
    if (status)
        return status;
    *strrchr(path, '/') = '\0';
    return add_to_list("LD_LIBRARY_PATH", path, true);
}

static int set_count(const char *name, uint64_t value)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, value);
    return value ? environment_set(name, text) : CONCORDIA_OK;
}

int environment_prepare(uint64_t size, uint64_t every, bool softgpu)
{
    int status = environment_preload(PART_PRELOAD);
    if (!status && softgpu)
        status = add_softgpu();
    if (!status)
        status = set_count("CONCORDIA_SIZE", size);
    return status ? status : set_count("CONCORDIA_EVERY", every);
}
