/* Objects as plain arrays, random changes to them, and what each epoch of a store should hold. */
#ifndef TESTS_STORE_MODEL_H
#define TESTS_STORE_MODEL_H

#include "store/store.h"

#define MODEL_OBJECTS 10
#define MODEL_OBJECT_BYTES (100 * KIB)
#define MODEL_EPOCHS 4096 /* that it remembers */
#define MODEL_CHANGES_MAX 160

struct digest {
    struct object_digest {
        bool exists, is_cache;
        uint64_t size, hash;
    } objects[MODEL_OBJECTS];
};

struct state {
    struct digest digest;
    unsigned char bytes[MODEL_OBJECTS][MODEL_OBJECT_BYTES];
};

struct model {
    uint64_t seed;
    uint64_t acknowledged, submitted; /* epochs */
    struct state sealed, next;
    struct digest history[MODEL_EPOCHS];
};

struct model_change {
    enum record_type type;
    const char *name;
    uint64_t value, length; /* a write's offset, or as in a store_change */
    const unsigned char *bytes;
};

struct model *model_create(uint64_t seed);
const char *model_name(size_t object);

/* How many changes the next epoch is to have, and each of them, which it makes in `next`. */
size_t model_epoch_length(struct model *model);
struct model_change model_change(struct model *model, size_t epoch_length);

/* The object that was to be taken back from the cache had been evicted. */
void model_note_eviction(struct model *model, const char *name);

void model_submit(struct model *model);

/* For all that were submitted. */
void model_resolve(struct model *model, bool sealed);

/* NULL if the store holds its epoch exactly, but for evictions; otherwise what is wrong. */
const char *model_compare(const struct digest *digest, struct store *store);

static inline const struct digest *model_at(const struct model *model, uint64_t epoch)
{
    return &model->history[epoch % MODEL_EPOCHS];
}

/* One epoch or a group of them, with a cleaner's pass before the seal if `cleans`. */
int model_run_epochs(struct model *model, struct store *store, bool cleans);

/* Epochs, cleaning, reads and compactions, at random. A full store is no failure. */
int model_run_step(struct model *model, struct store *store);

#endif
