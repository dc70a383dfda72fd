/* All that gives a token's KV its meaning, gathered while the server loads. */
#ifndef LLAMA_ADAPTER_IDENTITY_H
#define LLAMA_ADAPTER_IDENTITY_H

#include "digest.h"
#include "types.h"

/* Apart, so that a cold start can name what differs. Stored in this order. */
enum aspect {
    ASPECT_WEIGHTS,
    ASPECT_CACHE,
    ASPECT_ROPE,
    ASPECT_ADAPTERS,
    ASPECT_BUILD,
    ASPECT_COUNT
};

struct identity {
    struct digest aspects[ASPECT_COUNT];
};

extern struct identity identity;

/* Which LoRA adapters the next batch runs under, and at what scales. */
extern struct digest active_loras;

/* These two load as llama.cpp's own do, and take note. A model begins a new identity. */
struct llama_model *identity_load_model(const char *path, const struct llama_model_params *params);
struct llama_adapter_lora *identity_load_lora(struct llama_model *model, const char *path);

void identity_add_context(const struct llama_model *model, const struct llama_context *context,
                          const struct llama_context_params *params);
void identity_apply_loras(struct llama_adapter_lora *const *applied, size_t count,
                          const float *scales);

/* Once the server has set its context up. */
void identity_finish(struct digest cache_layout);

/* Mapped weights change with their file. Gives up once that has been written to. */
bool identity_holds(void);

/* The LoRA adapters of a request that names none, or NULL if the server has not shown them. */
const struct digest *identity_default_loras(void);

/* Completes "computed with ...", or is NULL if `other` is ours. */
const char *identity_difference(const struct identity *other);

#endif
