/* Which part of an image a GPU runs. */
#include "interpose/image/image.h"

#include "base/util.h"

/* GPUs, Tegra's for the most part, that share no machine code with others of their generation. */
static bool stands_alone(unsigned architecture)
{
    static const unsigned alone[] = {32, 53, 62, 72, 87, 88, 101};
    for (size_t i = 0; i < COUNT_OF(alone); i++)
        if (architecture == alone[i])
            return true;
    return false;
}

static bool runs_on(const struct image_part *part, unsigned capability)
{
    if (part->architecture >= capability || part->variant == 'a')
        return part->architecture == capability;
    if (part->kind == CODE_PTX && !part->variant)
        return true;
    return part->architecture / 10 == capability / 10 && !stands_alone(part->architecture) &&
           !stands_alone(capability);
}

/* The newest architecture wins, and then the most specific variant. */
static unsigned rank(const struct image_part *part)
{
    return part->architecture * 3 + (part->variant == 'a' ? 2 : part->variant == 'f');
}

static const struct image_part *best(const struct image *image, enum code_kind kind,
                                     unsigned capability)
{
    const struct image_part *chosen = NULL;
    for (size_t i = 0; i < image->part_count; i++) {
        const struct image_part *part = &image->parts[i];
        if (part->kind == kind && runs_on(part, capability) &&
            (!chosen || rank(part) > rank(chosen)))
            chosen = part;
    }
    return chosen;
}

const struct image_part *image_choose(const struct image *image, unsigned capability)
{
    const struct image_part *cubin = best(image, CODE_CUBIN, capability);
    return cubin ? cubin : image_choose_ptx(image, capability);
}

const struct image_part *image_choose_ptx(const struct image *image, unsigned capability)
{
    return best(image, CODE_PTX, capability);
}
