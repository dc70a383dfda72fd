#include "share.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>

#include "arithmetic.h"
#include "messages.h"

/* Innermost first: Slurm may start mpirun or torchrun, whose ranks then inherit its variables. */
static const struct launcher {
    const char *rank, *ranks, *local_rank;
} launchers[] = {
    {"RANK", "WORLD_SIZE", "LOCAL_RANK"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"},
};

static bool is_set(const char *name)
{
    const char *text = getenv(name);
    return text && *text;
}

static int read_number(const char *name, int least, int most)
{
    const char *text = getenv(name);
    char *end;
    long value = text && isdigit((unsigned char)*text) ? strtol(text, &end, 10) : -1;
    if (value < 0 || *end || value < least || value > most)
        die("%s is \"%s\", but must be a whole number from %d to %d", name, text ? text : "", least,
            most);
    return (int)value;
}

/* A batch script may set WORLD_SIZE for srun. If nothing else has a rank, that is the mistake. */
static const struct launcher *find_launcher(void)
{
    const struct launcher *without_rank = NULL;
    for (const struct launcher *l = launchers; l < launchers + COUNT_OF(launchers); l++) {
        if (is_set(l->ranks) && is_set(l->rank))
            return l;
        if (is_set(l->ranks) && !without_rank)
            without_rank = l;
    }
    return without_rank;
}

struct share share_read(int model_layers)
{
    const struct launcher *names = find_launcher();
    if (!names)
        return (struct share){.ranks = 1, .layers = model_layers};

    struct share share = {.ranks = read_number(names->ranks, 1, INT_MAX)};
    if (share.ranks > model_layers)
        die("%s is %d, but the model has only %d layers to share", names->ranks, share.ranks,
            model_layers);
    share.rank = read_number(names->rank, 0, share.ranks - 1);
    share.local_rank =
        is_set(names->local_rank) ? read_number(names->local_rank, 0, INT_MAX) : share.rank;
    /* Rounding up spares the last rank, which also makes the logits. */
    share.first_layer = divide_up(model_layers * share.rank, share.ranks);
    share.layers = divide_up(model_layers * (share.rank + 1), share.ranks) - share.first_layer;
    return share;
}
