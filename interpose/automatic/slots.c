#include "interpose/automatic/slots.h"

#include <stdio.h>

#include "interpose/pause.h"
#include "store/inspect.h"

struct slots slots;

struct slot *slot_of(const struct context *context)
{
    for (size_t i = 0; i < slots.count; i++)
        if (slots.at[i].context == context)
            return &slots.at[i];
    return NULL;
}

static int name_next_slot(const char *first_path, char **path)
{
    if (slots.count > 0)
        return asprintf(path, "%s.%zu", slots.at[0].path, slots.count) < 0 ? fail_memory()
                                                                           : CONCORDIA_OK;
    if (first_path)
        return (*path = strdup(first_path)) ? CONCORDIA_OK : fail_memory();
    return store_default_path(NULL, path);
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
        pause_stop_listening(&slot->mirror->checkpoint);
        mirror_close(slot->mirror);
    }
    slot->mirror = NULL;
    slot->context = NULL;
}
