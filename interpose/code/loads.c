#include "interpose/code/loads.h"

#include <stdio.h>

#include "base/driver.h"
#include "base/error.h"
#include "base/util.h"
#include "interpose/code/identity.h"
#include "interpose/code/links.h"
#include "interpose/code/registry.h"
#include "interpose/code/replace.h"
#include "interpose/code/variables.h"
#include "interpose/program/mode.h"
#include "pkernel/parking.h"

#define TRACING_IS_OFF "CONCORDIA_TRACE is off"
#define CODE_UNREAD "a kernel is in an image that cannot be read"

/* The driver's own variable makes it run PTX in place of any cubin. */
static bool ptx_is_forced(void)
{
    const char *by_driver = getenv("CUDA_FORCE_PTX_JIT");
    return hook_settings()->trace == TRACE_FORCE || (by_driver && strcmp(by_driver, "1") == 0);
}

static int rewrite(struct code *code, const struct load *load, const struct image *image,
                   const struct gpus *gpus)
{
    if (hook_settings()->trace == TRACE_OFF)
        return fail(CONCORDIA_UNSUPPORTED, TRACING_IS_OFF);
    struct source source = {0};
    bool is_linked;
    int status = links_find(image, &is_linked, &source);
    if (!status && !is_linked)
        status = source_choose(image, gpus, ptx_is_forced(), load->jit, &source);
    if (!status)
        status = library_options_check(load->options, load->option_count);
    if (!status)
        status = code_replace(code, &source, gpus);
    if (!status && automatic_is_on) {
        code_look_for_doubts(code, source.text, source.length);
        code_find_structs(code, &source);
    }
    free(source.text);
    return status;
}

static int read_image(const struct load *load, char **file, struct image *image)
{
    size_t length = IMAGE_LENGTH_UNKNOWN;
    int status = load->path ? source_read_file(load->path, file, &length) : CONCORDIA_OK;
    if (!status)
        status = image_read(load->path ? *file : load->image, length, image);
    return status ? fail(status, "its image cannot be read: %s", error_message()) : status;
}

static void complain_of_variables(struct code *code)
{
    static atomic_flag said = ATOMIC_FLAG_INIT;
    code->doubt = CODE_UNREAD;
    if (!atomic_flag_test_and_set(&said))
        notice("a module's variables will be logged only if the program looks them up: %s",
               error_message());
}

static void examine(struct code *code, const struct load *load)
{
    char *file = NULL;
    struct image image = {0};
    struct gpus gpus;
    int status = read_image(load, &file, &image);
    if (!status)
        status = gpus_find(code->loaded.is_library, &gpus);
    if (!status && automatic_is_on)
        code_identify(code, &image, &gpus, load->jit);

    if (status || rewrite(code, load, &image, &gpus)) {
        snprintf(code->opaque, sizeof code->opaque, "%s", error_message());
        if (automatic_is_on && (status || variables_find(code, &image, &gpus)))
            complain_of_variables(code);
    } else {
        parking_count_module_rewritten();
    }
    image_free(&image);
    free(file);
}

/* Returns the handle that the program is to have. Without a record, its kernels are opaque. */
static void *follow(struct loaded loaded, const struct load *load)
{
    struct context *home = loaded.is_library ? NULL : context_current();
    struct code *code = home || loaded.is_library ? calloc(1, sizeof *code) : NULL;
    if (!code)
        return loaded.handle;
    *code = (struct code){
        .loaded = loaded, .home = home, .opaque = TRACING_IS_OFF, .doubt = CODE_UNREAD};

    if (hook_settings()->trace != TRACE_OFF || automatic_is_on) {
        /* What we add to the program's call must not ruin a capture. */
        struct context_visit visit;
        driver_enter(NULL, &visit);
        examine(code, load);
        driver_leave(&visit);
    }
    registry_add(code);
    if (home)
        registry_enter(code, home);
    return code->loaded.handle;
}

void module_loaded(CUmodule *module, const struct load *load)
{
    *module = follow((struct loaded){.handle = *module}, load);
}

void library_loaded(CUlibrary *library, const struct load *load)
{
    *library = follow((struct loaded){.handle = *library, .is_library = true}, load);
}
