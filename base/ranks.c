#include "base/ranks.h"

#include <stdio.h>

#include "base/error.h"
#include "base/text.h"
#include "base/util.h"

/* Innermost first: Slurm may start mpirun or torchrun, whose ranks then inherit its variables. */
static const struct launcher {
    const char *rank, *size;
} launchers[] = {
    {"RANK", "WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    /* SLURM_NTASKS is also set for a batch script, which is no rank of anything. */
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
};

static int read_pair(const struct launcher *names, const char *rank_text, const char *size_text,
                     struct ranks *ranks)
{
    uint64_t rank, size;
    if (!parse_count(size_text, &size) || size == 0 || size > RANKS_MAX)
        return fail(CONCORDIA_INVALID, "%s is \"%s\", but must be a number from 1 to %d",
                    names->size, size_text, RANKS_MAX);
    if (!parse_count(rank_text, &rank) || rank >= size)
        return fail(CONCORDIA_INVALID, "%s is \"%s\", but must be a number below %s, which is %s",
                    names->rank, rank_text, names->size, size_text);
    *ranks = (struct ranks){(uint32_t)rank, (uint32_t)size};
    return CONCORDIA_OK;
}

int ranks_read(struct ranks *ranks)
{
    *ranks = (struct ranks){.rank = 0, .size = 1};
    for (const struct launcher *names = launchers; names < launchers + COUNT_OF(launchers);
         names++) {
        const char *rank = secure_getenv(names->rank), *size = secure_getenv(names->size);
        if (size && *size)
            return read_pair(names, rank ? rank : "", size, ranks);
    }
    return CONCORDIA_OK;
}

int rank_store_path(const char *folder, uint32_t rank, char **path)
{
    if (asprintf(path, "%s/rank-%u", folder, rank) >= 0)
        return CONCORDIA_OK;
    *path = NULL;
    return fail_memory();
}
