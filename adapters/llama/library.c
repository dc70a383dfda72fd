#include "library.h"

#include <dlfcn.h>
#include <link.h>

#include "report.h"

#define FUNCTION(result, name, ...) void *_Atomic found_##name;
#include "functions.def"
#undef FUNCTION

#define KNOWN_RELEASE "the adapter is made for b9222"

static bool is_ours(const void *address)
{
    Dl_info theirs, ours;
    return dladdr(address, &theirs) && dladdr(&found_llama_decode, &ours) &&
           theirs.dli_fbase == ours.dli_fbase;
}

/* A program that opens llama.cpp for itself, as Python does, hides it from RTLD_NEXT. */
static void *find_in_private_libraries(const char *name)
{
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next) {
        void *handle = dlopen(map->l_name, RTLD_LAZY | RTLD_NOLOAD);
        void *function = handle ? dlsym(handle, name) : NULL;
        if (function && !is_ours(function))
            return function; /* the open handle keeps it loaded */
        if (handle)
            dlclose(handle);
    }
    return NULL;
}

void *library_find(const char *name, void *_Atomic *found)
{
    void *function = *found;
    if (function)
        return function;
    function = dlsym(RTLD_NEXT, name);
    if (!function)
        function = find_in_private_libraries(name);
    *found = function;
    return function;
}

/* Builds do not reliably know their number, but a field that has moved shows in the defaults. */
static bool has_known_defaults(void)
{
    struct llama_model_params model = REAL(llama_model_default_params)();
    struct llama_context_params context = REAL(llama_context_default_params)();
    return model.n_gpu_layers == -1 && model.split_mode == 1 && !model.kv_overrides &&
           !model.vocab_only && model.use_mmap && model.use_extra_bufts && !model.no_alloc &&
           context.n_seq_max == 1 && context.ctx_type == 0 && context.rope_scaling_type == -1 &&
           context.flash_attn_type == -1 && context.rope_freq_base == 0 &&
           context.yarn_ext_factor == -1 && context.yarn_beta_slow == -1 &&
           context.yarn_orig_ctx == 0 && context.defrag_thold == -1 && context.type_k == 1 &&
           context.type_v == 1 && !context.embeddings && context.offload_kqv && context.swa_full &&
           !context.kv_unified;
}

bool library_check(void)
{
    static const struct {
        const char *name;
        void *_Atomic *found;
    } functions[] = {
#define FUNCTION(result, name, ...) {#name, &found_##name},
#include "functions.def"
#undef FUNCTION
    };
    if (!REAL(llama_decode))
        return give_up("it does not use a shared libllama; build it with -DBUILD_SHARED_LIBS=ON");
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
        if (!library_find(functions[i].name, functions[i].found))
            return give_up("its llama.cpp has no %s; " KNOWN_RELEASE, functions[i].name);
    return has_known_defaults() ||
           give_up("its llama.cpp lays out its parameters in another way; " KNOWN_RELEASE);
}

const char *library_path(void)
{
    Dl_info library;
    return dladdr(found_llama_decode, &library) ? library.dli_fname : NULL;
}
