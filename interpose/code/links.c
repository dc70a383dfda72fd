#include "interpose/code/links.h"

#include <pthread.h>
#include <stdio.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/util.h"
#include "interpose/code/code.h"
#include "interpose/program/mode.h"

/* A program may copy the cubin and destroy the link before it loads, so this many outlast that. */
#define ENDED_LINKS_MAX 32

struct link {
    struct link *next;
    CUlinkState state; /* NULL once it has been destroyed */
    unsigned inputs;
    struct source source;
    char opaque[REASON_BYTES]; /* why there is no source, or empty */
    bool is_complete;
    struct hash128 output;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct link *links; /* the latest first */

static struct link *find(CUlinkState state)
{
    struct link *link = state ? links : NULL;
    while (link && link->state != state)
        link = link->next;
    return link;
}

static void give_up(struct link *link, const char *why)
{
    snprintf(link->opaque, sizeof link->opaque, "%s", why);
    free(link->source.text);
    link->source.text = NULL;
}

static bool digest(const struct image *image, struct hash128 *digest)
{
    if (image->part_count == 1)
        *digest = hash128(image->parts[0].stored, image->parts[0].stored_bytes, 0);
    return image->part_count == 1;
}

void link_created(CUlinkState state, struct jit_arguments given)
{
    struct link *link = hook_settings()->trace == TRACE_OFF ? NULL : calloc(1, sizeof *link);
    if (!link)
        return;
    link->state = state;
    if (jit_options_add(&link->source.options, given))
        give_up(link, error_message());
    pthread_mutex_lock(&lock);
    link->next = links;
    links = link;
    pthread_mutex_unlock(&lock);
}

/* Of `path` and `data`, one is NULL. */
static int take_input(struct link *link, CUjitInputType type, const char *path, const char *data,
                      size_t bytes)
{
    struct source *source = &link->source;
    if (++link->inputs > 1)
        return fail(CONCORDIA_UNSUPPORTED, "it was linked from %u inputs", link->inputs);
    if (type != CU_JIT_INPUT_PTX)
        return fail(CONCORDIA_UNSUPPORTED, "it was linked from an input that is not PTX");
    if (link->opaque[0])
        return fail(CONCORDIA_UNSUPPORTED, "%s", link->opaque);
    if (path) {
        int status = source_read_file(path, &source->text, &bytes);
        if (status)
            return status;
    } else if (!data || !(source->text = strndup(data, bytes))) {
        return fail_memory();
    }
    source->length = strlen(source->text);
    return CONCORDIA_OK;
}

static void add(CUlinkState state, CUjitInputType type, const char *path, const char *data,
                size_t bytes, struct jit_arguments given)
{
    pthread_mutex_lock(&lock);
    struct link *link = find(state);
    if (link) {
        link->is_complete = false;
        if (take_input(link, type, path, data, bytes) ||
            jit_options_add(&link->source.options, given))
            give_up(link, error_message());
    }
    pthread_mutex_unlock(&lock);
}

void link_added_data(CUlinkState state, CUjitInputType type, const void *data, size_t bytes,
                     struct jit_arguments given)
{
    add(state, type, NULL, data, bytes, given);
}

void link_added_file(CUlinkState state, CUjitInputType type, const char *path,
                     struct jit_arguments given)
{
    add(state, type, path, NULL, 0, given);
}

void link_completed(CUlinkState state, void *const *cubin)
{
    struct image image;
    pthread_mutex_lock(&lock);
    struct link *link = find(state);
    /* Read as its load will be, which has no length to go by. */
    if (link && link->inputs && cubin && !image_read(*cubin, IMAGE_LENGTH_UNKNOWN, &image)) {
        link->is_complete = digest(&image, &link->output);
        image_free(&image);
    }
    pthread_mutex_unlock(&lock);
}

void link_will_end(CUlinkState state)
{
    pthread_mutex_lock(&lock);
    struct link *ending = find(state);
    if (ending)
        ending->state = NULL;
    unsigned ended = 0;
    for (struct link **at = &links, *link; (link = *at);) {
        if (link->state || (link->is_complete && ++ended <= ENDED_LINKS_MAX)) {
            at = &link->next;
            continue;
        }
        *at = link->next;
        free(link->source.text);
        free(link);
    }
    pthread_mutex_unlock(&lock);
}

static int copy_source(const struct link *link, struct source *source)
{
    if (link->opaque[0])
        return fail(CONCORDIA_UNSUPPORTED, "%s", link->opaque);
    *source = link->source;
    source->text = strdup(link->source.text);
    return source->text ? CONCORDIA_OK : fail_memory();
}

int links_find(const struct image *image, bool *is_linked, struct source *source)
{
    struct hash128 output;
    pthread_mutex_lock(&lock);
    const struct link *link = links && digest(image, &output) ? links : NULL;
    while (link && !(link->is_complete && memcmp(&link->output, &output, sizeof output) == 0))
        link = link->next;
    *is_linked = link != NULL;
    int status = link ? copy_source(link, source) : CONCORDIA_OK;
    pthread_mutex_unlock(&lock);
    return status;
}
