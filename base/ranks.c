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

static const char *variable(const char *name)
{
    const char *text = secure_getenv(name);
    return text && *text ? text : NULL;
}

int ranks_read(struct ranks *ranks)
{
    /* Batch scripts often set WORLD_SIZE, and leave the rank to Slurm. */
    const struct launcher *lacks_rank = NULL;
    for (const struct launcher *names = launchers; names < launchers + COUNT_OF(launchers);
         names++) {
        const char *rank = variable(names->rank), *size = variable(names->size);
        if (rank && size)
            return read_pair(names, rank, size, ranks);
        if (size && !lacks_rank)
            lacks_rank = names;
    }
    *ranks = (struct ranks){.rank = 0, .size = 1};
    return lacks_rank ? fail(CONCORDIA_INVALID, "%s is set, but %s is not", lacks_rank->size,
                             lacks_rank->rank)
                      : CONCORDIA_OK;
}

int rank_store_path(const char *folder, uint32_t rank, char **path)
{
    if (asprintf(path, "%s/rank-%u", folder, rank) >= 0)
        return CONCORDIA_OK;
    *path = NULL;
    return fail_memory();
}
