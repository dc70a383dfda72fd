#include "jit/compile.h"

#include <limits.h>
#include <stdio.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/nvrtc_api.h"
#include "base/util.h"
#include "jit/cache.h"

#define FILES_MAX 32
#define OLDEST_CAPABILITY 70 /* the first with acquire, release and nanosleep */

#define COMMON_OPTIONS "--std=c++17", "-default-device"

static struct cache handlers = {.folder = "handlers",
                                .without = "handlers will be compiled at every start",
                                .bytes_max = 256 * MIB};

static int check(nvrtcResult result, const char *action)
{
    if (result == NVRTC_SUCCESS)
        return CONCORDIA_OK;
    return fail(CONCORDIA_UNSUPPORTED, "NVRTC cannot %s: %s", action, nvrtc.GetErrorString(result));
}

/* The newest architecture that NVRTC knows and the GPU can run, or 0. */
static int nearest_architecture(int capability)
{
    int count = 0, known[256], nearest = 0;
    if (nvrtc.GetNumSupportedArchs(&count) != NVRTC_SUCCESS || count > (int)COUNT_OF(known) ||
        nvrtc.GetSupportedArchs(known) != NVRTC_SUCCESS)
        return 0;
    for (int i = 0; i < count; i++)
        if (known[i] <= capability && known[i] > nearest && known[i] >= OLDEST_CAPABILITY)
            nearest = known[i];
    return nearest;
}

static int fail_with_log(nvrtcProgram program)
{
    size_t size = 0;
    nvrtc.GetProgramLogSize(program, &size);
    char *log = calloc(1, size + 1);
    if (!log)
        return fail_memory();
    nvrtc.GetProgramLog(program, log);
    int status = fail(CONCORDIA_INVALID, "the device code does not compile:\n%s", log);
    free(log);
    return status;
}

static int take_output(nvrtcProgram program, struct jit_image *image)
{
    size_t ptx_size;
    int status = check(nvrtc.GetPTXSize(program, &ptx_size), "return PTX");
    if (!status)
        status = check(nvrtc.GetCUBINSize(program, &image->cubin_length), "return a cubin");
    if (status)
        return status;
    image->ptx = malloc(ptx_size);
    image->cubin = image->cubin_length ? malloc(image->cubin_length) : NULL;
    if (!image->ptx || (image->cubin_length && !image->cubin))
        return fail_memory();
    status = check(nvrtc.GetPTX(program, image->ptx), "return PTX");
    if (!status && image->cubin)
        status = check(nvrtc.GetCUBIN(program, image->cubin), "return a cubin");
    return status;
}

static int run_nvrtc(const struct jit_file *files, size_t count, const char *target,
                     struct jit_image *image)
{
    const char *names[FILES_MAX], *texts[FILES_MAX];
    for (size_t i = 0; i < count; i++) {
        names[i] = files[i].name;
        texts[i] = files[i].text;
    }
    nvrtcProgram program;
    int status = check(
        nvrtc.CreateProgram(&program, texts[0], names[0], (int)count - 1, texts + 1, names + 1),
        "start");
    if (status)
        return status;

    /* From 12.9 on NVRTC has a cache of its own, for which it loads and initialises the driver. */
    const char *options[] = {target, COMMON_OPTIONS, "--no-cache"};
    bool has_cache = nvrtc.major > 12 || nvrtc.minor >= 9;
    nvrtcResult result =
        nvrtc.CompileProgram(program, (int)COUNT_OF(options) - !has_cache, options);
    status = result == NVRTC_ERROR_COMPILATION ? fail_with_log(program) : check(result, "compile");
    if (!status)
        status = take_output(program, image);
    nvrtc.DestroyProgram(&program);
    return status;
}

static struct hash128 add_text(struct hash128 key, const char *text)
{
    return cache_key_add(key, text, strlen(text));
}

/* An entry is the PTX with its NUL, then the cubin. */
static bool load_image(struct hash128 key, struct jit_image *image)
{
    size_t length;
    if (!cache_load(&handlers, key, &image->ptx, &length))
        return false;
    size_t ptx_bytes = min_u64(strlen(image->ptx) + 1, length);
    image->cubin_length = length - ptx_bytes;
    if (image->cubin_length) {
        image->cubin = malloc(image->cubin_length);
        if (!image->cubin) {
            jit_image_free(image);
            return false;
        }
        memcpy(image->cubin, image->ptx + ptx_bytes, image->cubin_length);
    }
    image->cached = true;
    return true;
}

static void save_image(struct hash128 key, const struct jit_image *image)
{
    const struct iovec pieces[] = {{image->ptx, strlen(image->ptx) + 1},
                                   {image->cubin, image->cubin_length}};
    cache_save(&handlers, key, pieces, COUNT_OF(pieces));
}

int jit_compile(const struct jit_file *files, size_t count, int capability, struct jit_image *image)
{
    *image = (struct jit_image){0};
    if (count == 0 || count > FILES_MAX)
        return fail(CONCORDIA_INVALID, "cannot compile %zu files together", count);
    int status = nvrtc_load();
    if (status)
        return status;
    int architecture = nearest_architecture(capability);
    if (architecture == 0)
        return fail(CONCORDIA_UNSUPPORTED,
                    "cannot build for a GPU of compute capability %d.%d with NVRTC %d.%d",
                    capability / 10, capability % 10, nvrtc.major, nvrtc.minor);
    char target[48];
    snprintf(target, sizeof target, "--gpu-architecture=%s_%d",
             architecture == capability ? "sm" : "compute", architecture);

    const char *options[] = {target, COMMON_OPTIONS};
    struct hash128 key = {nvrtc.major, nvrtc.minor};
    for (size_t i = 0; i < COUNT_OF(options); i++)
        key = add_text(key, options[i]);
    for (size_t i = 0; i < count; i++)
        key = add_text(add_text(key, files[i].name), files[i].text);
    if (load_image(key, image))
        return CONCORDIA_OK;

    status = run_nvrtc(files, count, target, image);
    if (status)
        jit_image_free(image);
    else
        save_image(key, image);
    return status;
}

void jit_image_free(struct jit_image *image)
{
    free(image->ptx);
    free(image->cubin);
    *image = (struct jit_image){0};
}

void jit_warm_up(void)
{
    struct jit_image image = {0};
    char target[48];
    if (nvrtc_load() != CONCORDIA_OK)
        return;
    snprintf(target, sizeof target, "--gpu-architecture=compute_%d", nearest_architecture(INT_MAX));
    run_nvrtc(&(struct jit_file){"empty.cu", ""}, 1, target, &image);
    jit_image_free(&image);
}
