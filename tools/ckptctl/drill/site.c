#include "tools/ckptctl/drill/site.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/ranks.h"
#include "tools/ckptctl/common/environment.h"
#include "tools/ckptctl/common/stores.h"

int site_open(struct drill *drill, const char *parent)
{
    int status = scratch_folder_make(parent, "drill", drill->folder);
    if (status)
        return status;
    snprintf(drill->path, sizeof drill->path, "%s/store", drill->folder);
    if (!drill_is_of_group(drill) && !(drill->stores[0] = strdup(drill->path)))
        return fail_memory();
    for (unsigned rank = 0; !status && drill_is_of_group(drill) && rank < drill->ranks; rank++)
        status = rank_store_path(drill->path, rank, &drill->stores[rank]);
    return status ? status : environment_set("CONCORDIA_STORE", drill->path);
}

void site_close(struct drill *drill)
{
    if (drill->folder[0])
        scratch_folder_remove(drill->folder);
    for (unsigned rank = 0; rank < drill->ranks; rank++) {
        free(drill->stores[rank]);
        drill->stores[rank] = NULL;
    }
}

int site_clear(const struct drill *drill)
{
    scratch_folder_remove(drill->path);
    return access(drill->path, F_OK) != 0 ? CONCORDIA_OK
                                          : fail(CONCORDIA_SYSTEM, "cannot remove %s", drill->path);
}
