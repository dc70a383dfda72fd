#include "identity.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "library.h"
#include "report.h"

#define SHARD_SUFFIX "-%05u-of-%05u.gguf"
#define FIRST_SHARD "-00001-of-"
#define SHARD_SUFFIX_LENGTH (sizeof "-00001-of-00002.gguf" - 1)

struct identity identity;
struct digest active_loras;

static struct {
    struct lora {
        const struct llama_adapter_lora *handle;
        struct digest content;
    } * list;
    size_t count;
    bool applied, default_is_known;
    struct digest by_default;
} loras;

static struct {
    int *files; /* that are mapped; one that is renamed or removed stays as it is */
    size_t count;
    struct digest as_loaded;
    bool has_overrides;
} weights;

static void add_text(struct digest *digest, const char *text)
{
    digest_add(digest, text, strlen(text));
}

/* A split model is named by the first of its files. */
static bool add_shards(struct digest *digest, const char *path,
                       bool (*add)(struct digest *, const char *))
{
    size_t length = strlen(path);
    const char *suffix = length >= SHARD_SUFFIX_LENGTH ? path + length - SHARD_SUFFIX_LENGTH : "";
    unsigned count = strncmp(suffix, FIRST_SHARD, strlen(FIRST_SHARD)) == 0
                         ? (unsigned)strtoul(suffix + strlen(FIRST_SHARD), NULL, 10)
                         : 1;
    bool added = add(digest, path);
    for (unsigned i = 2; added && i <= count; i++) {
        char shard[PATH_MAX];
        snprintf(shard, sizeof shard, "%.*s" SHARD_SUFFIX, (int)(suffix - path), path, i, count);
        added = add(digest, shard);
    }
    return added;
}

static void add_last_write(struct digest *digest, int fd)
{
    struct stat file = {0};
    fstat(fd, &file);
    int64_t facts[] = {file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec};
    DIGEST_ADD(digest, facts);
}

static bool watch(struct digest *last_writes, const char *path)
{
    int *files = allocated(reallocarray(weights.files, weights.count + 1, sizeof *files));
    if (!files)
        return false;
    weights.files = files;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return give_up("cannot read %s: %s", path, strerror(errno));
    files[weights.count++] = fd;
    add_last_write(last_writes, fd);
    return true;
}

bool identity_holds(void)
{
    struct digest now = {0};
    for (size_t i = 0; i < weights.count; i++)
        add_last_write(&now, weights.files[i]);
    return digest_equal(now, weights.as_loaded) || give_up("its model's file has been written to");
}

/* The digest must be of the very bytes that were loaded, whoever replaces the file meanwhile. */
static void add_loaded(struct digest *digest, const char *path, struct digest stamp_before)
{
    struct digest stamp = {0};
    if (protecting && add_shards(digest, path, digest_add_file) &&
        !(add_shards(&stamp, path, digest_add_stamp) && digest_equal(stamp, stamp_before)))
        give_up("%s changed while it was loaded", path);
}

static void add_overrides(struct digest *digest, const struct llama_model_kv_override *override)
{
    for (; override && override->key[0]; override++) {
        add_text(digest, override->key);
        DIGEST_ADD(digest, override->tag);
        if (override->tag == LLAMA_KV_OVERRIDE_TYPE_STR)
            add_text(digest, override->val_str);
        else if (override->tag == LLAMA_KV_OVERRIDE_TYPE_BOOL)
            DIGEST_ADD(digest, override->val_bool);
        else
            DIGEST_ADD(digest, override->val_i64);
    }
}

struct llama_model *identity_load_model(const char *path, const struct llama_model_params *params)
{
    identity = (struct identity){0};
    active_loras = (struct digest){0};
    loras.count = 0;
    loras.applied = false;
    while (weights.count)
        close(weights.files[--weights.count]);
    weights.as_loaded = (struct digest){0};
    weights.has_overrides = params->kv_overrides && params->kv_overrides->key[0];

    struct digest stamp = {0};
    add_shards(&stamp, path, digest_add_stamp);
    struct llama_model *model = REAL(llama_model_load_from_file)(path, *params);
    if (model && params->use_mmap)
        add_shards(&weights.as_loaded, path, watch);
    if (model)
        add_loaded(&identity.aspects[ASPECT_WEIGHTS], path, stamp);
    add_overrides(&identity.aspects[ASPECT_WEIGHTS], params->kv_overrides);
    return model;
}

struct llama_adapter_lora *identity_load_lora(struct llama_model *model, const char *path)
{
    struct digest stamp = {0}, content = {0};
    add_shards(&stamp, path, digest_add_stamp);
    struct llama_adapter_lora *handle = REAL(llama_adapter_lora_init)(model, path);
    if (!handle)
        return NULL;
    if (REAL(llama_adapter_get_alora_n_invocation_tokens)(handle) > 0)
        give_up("%s is an activated LoRA, which applies to only a part of each prompt", path);
    add_loaded(&content, path, stamp);
    DIGEST_ADD(&identity.aspects[ASPECT_ADAPTERS], content);

    struct lora *list = allocated(reallocarray(loras.list, loras.count + 1, sizeof *list));
    if (list) {
        loras.list = list;
        list[loras.count++] = (struct lora){handle, content};
    }
    return handle;
}

/* LongRoPE has other factors for a slot that is longer than the model's original context. */
static int64_t length_class(const struct llama_model *model, uint32_t length)
{
    char architecture[64], key[128], original[32];
    if (weights.has_overrides) /* which the model's metadata does not show */
        return length;
    REAL(llama_model_meta_val_str)
    (model, "general.architecture", architecture, sizeof architecture);
    snprintf(key, sizeof key, "%s.rope.scaling.original_context_length", architecture);
    return length > (REAL(llama_model_meta_val_str)(model, key, original, sizeof original) > 0
                         ? strtoll(original, NULL, 10)
                         : REAL(llama_model_n_ctx_train)(model));
}

void identity_add_context(const struct llama_model *model, const struct llama_context *context,
                          const struct llama_context_params *params)
{
    float factors[] = {params->rope_freq_base,   params->rope_freq_scale, params->yarn_ext_factor,
                       params->yarn_attn_factor, params->yarn_beta_fast,  params->yarn_beta_slow};
    int64_t choices[] = {params->rope_scaling_type, params->yarn_orig_ctx, params->attention_type,
                         length_class(model, REAL(llama_n_ctx_seq)(context))};
    DIGEST_ADD(&identity.aspects[ASPECT_ROPE], factors);
    DIGEST_ADD(&identity.aspects[ASPECT_ROPE], choices);
}

void identity_apply_loras(struct llama_adapter_lora *const *applied, size_t count,
                          const float *scales)
{
    active_loras = (struct digest){0};
    loras.applied = true;
    for (size_t i = 0; i < count; i++)
        for (const struct lora *lora = loras.list; lora < loras.list + loras.count; lora++)
            if (lora->handle == applied[i] && scales[i] != 0) {
                DIGEST_ADD(&active_loras, lora->content);
                DIGEST_ADD(&active_loras, scales[i]);
            }
}

void identity_finish(struct digest cache_layout)
{
    loras.default_is_known = loras.applied || loras.count == 0;
    loras.by_default = active_loras;
    DIGEST_ADD(&identity.aspects[ASPECT_ADAPTERS], active_loras);

    /* Whether a quantised cache is kept rotated shows nowhere in its layout. */
    const char *unrotated = getenv("LLAMA_ATTN_ROT_DISABLE");
    identity.aspects[ASPECT_CACHE] = cache_layout;
    add_text(&identity.aspects[ASPECT_CACHE], unrotated ? unrotated : "");

    const char *library = library_path();
    digest_add_file(&identity.aspects[ASPECT_BUILD], library ? library : "libllama");
}

const struct digest *identity_default_loras(void)
{
    return loras.default_is_known ? &loras.by_default : NULL;
}

const char *identity_difference(const struct identity *other)
{
    static const char *const phrases[ASPECT_COUNT] = {
        [ASPECT_WEIGHTS] = "other weights",
        [ASPECT_CACHE] = "another KV cache type or layout",
        [ASPECT_ROPE] = "other RoPE settings",
        [ASPECT_ADAPTERS] = "other adapters",
        [ASPECT_BUILD] = "another build of llama.cpp"};
    for (size_t i = 0; i < ASPECT_COUNT; i++)
        if (!digest_equal(identity.aspects[i], other->aspects[i]))
            return phrases[i];
    return NULL;
}
