#include "tools/softgpu/nccl/faults.h"

#include "base/text.h"
#include "tools/softgpu/support.h"

static bool parse_fault(char *item, struct faults *faults)
{
    const char *name = strsep(&item, ":");

    if (!item) {
        faults->silent = true;
        return strcmp(name, "silent") == 0;
    }
    uint64_t *due = strcmp(name, "error") == 0   ? &faults->error_at
                    : strcmp(name, "stick") == 0 ? &faults->stick_at
                                                 : NULL;
    return due && parse_count(item, due) && *due > 0;
}

bool faults_read(struct faults *faults)
{
    const char *list = getenv("SOFTGPU_NCCL_FAULT");

    *faults = (struct faults){0};
    if (!list || !*list)
        return true;
    char *copy = must_have(strdup(list));
    bool valid = true;
    for (char *rest = copy; rest && valid;)
        valid = parse_fault(strsep(&rest, ","), faults);
    free(copy);
    if (!valid)
        complain("SOFTGPU_NCCL_FAULT is '%s'; it takes error:N, stick:N or silent, with N from 1, "
                 "joined by commas",
                 list);
    return valid;
}
