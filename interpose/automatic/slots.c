#include "interpose/automatic/slots.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/ranks.h"
#include "ckpt/witness.h"
#include "store/inspect.h"

struct slots slots;

struct slot *slot_of(const struct context *context)
{
    for (size_t i = 0; i < slots.count; i++)
        if (slots.at[i].context == context)
            return &slots.at[i];
    return NULL;
}

static bool is_device(const char *path)
{
    struct stat info;
    return path && stat(path, &info) == 0 && S_ISCHR(info.st_mode);
}

/* A launcher gives all its ranks the same command and variables, and so the same path. */
static int name_first_slot(const char *given, char **path)
{
    struct ranks ranks;
    /* Other programs use these names too, so a bad value only means that there is no launcher. */
    if (ranks_read(&ranks) != CONCORDIA_OK || ranks.size == 1 || is_device(given)) {
        if (!given)
            return store_default_path(NULL, path);
        return (*path = strdup(given)) ? CONCORDIA_OK : fail_memory();
    }
    if (given) {
        /* A run with no launcher may have left its store there, and any rank may remove it. */
        struct store_activity old;
        if (store_peek(given, &old) == CONCORDIA_OK && old.is_automatic && !old.writer_alive)
            medium_remove(given);
        int status = private_folder_make(given);
        return status ? status : rank_store_path(given, ranks.rank, path);
    }
    /* With no folder, which a clean exit would leave behind. */
    char *stem;
    int status = store_default_path(NULL, &stem);
    if (status)
        return status;
    status = asprintf(path, "%s.rank-%u", stem, ranks.rank) < 0 ? fail_memory() : CONCORDIA_OK;
    free(stem);
    return status;
}

static int name_next_slot(const char *first_path, char **path)
{
    if (slots.count > 0)
        return asprintf(path, "%s.%zu", slots.at[0].path, slots.count) < 0 ? fail_memory()
                                                                           : CONCORDIA_OK;
    return name_first_slot(first_path, path);
}

int slot_find_vacant(const char *first_path, struct slot **slot)
{
    if ((*slot = slot_of(NULL)))
        return CONCORDIA_OK;
    if (!array_reserve(&slots.at, &slots.capacity, slots.count + 1, sizeof *slots.at))
        return fail_memory();
    *slot = &slots.at[slots.count];
    **slot = (struct slot){0};
    int status = name_next_slot(first_path, &(*slot)->path);
    slots.count += !status;
    return status;
}

void slot_vacate(struct slot *slot)
{
    if (slot->mirror) {
        witness->store_will_close(&slot->mirror->checkpoint);
        mirror_close(slot->mirror);
    }
    slot->mirror = NULL;
    slot->context = NULL;
}
