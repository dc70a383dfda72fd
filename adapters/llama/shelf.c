#include "shelf.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launch.h"
#include "layout.h"
#include "report.h"

/* The number goes up with any change to a heading, an entry or a digest. */
#define STORE_IDENTITY "llama-server conversations, layout 1"
#define NAME_PREFIX "conversation-"
#define PIECE_BYTES (8 << 20)

_Static_assert(sizeof(struct heading) == 112, "layout 1");

struct shelf shelf;

struct object_name shelf_name(uint64_t serial)
{
    struct object_name name;
    snprintf(name.text, sizeof name.text, NAME_PREFIX "%" PRIu64, serial);
    return name;
}

uint64_t shelf_entry_offset(uint32_t position)
{
    return sizeof(struct heading) + (uint64_t)position * layout.entry_bytes;
}

uint32_t shelf_piece_entries(void)
{
    return (uint32_t)(PIECE_BYTES / layout.entry_bytes) + 1;
}

static void mention_damage(void)
{
    if (!shelf.was_damaged)
        say("%s; what was damaged starts cold", concordia_error());
    shelf.was_damaged = true;
}

static int open_at(const char *path)
{
    struct concordia_options options = {
        .struct_size = sizeof options, .path = path, .identity = STORE_IDENTITY};
    int status = concordia_open(&options, &shelf.store);
    if (status != CONCORDIA_DAMAGED)
        return status;
    mention_damage();
    options.flags = CONCORDIA_OPEN_FRESH;
    return concordia_open(&options, &shelf.store);
}

/* A router's servers keep their stores beside the path, and so does one that finds it taken. */
static int open_store(void)
{
    const char *given = getenv("CONCORDIA_STORE");
    if (!given || !*given)
        return open_at(NULL);
    struct stat file;
    bool exists = stat(given, &file) == 0, is_folder = exists && S_ISDIR(file.st_mode);
    struct digest ours = {0};
    DIGEST_ADD(&ours, identity);
    char path[PATH_MAX + 16], beside[sizeof path + 20];
    snprintf(path, sizeof path, "%s%s", given, is_folder ? "/llama-server" : "");
    snprintf(beside, sizeof beside, "%s.%016" PRIx64, path, ours.low);

    bool is_device = exists && S_ISCHR(file.st_mode);
    bool has_own = !is_device && (getenv(ROUTER_VARIABLE) || access(beside, F_OK) == 0);
    int status = open_at(has_own ? beside : path);
    if (status != CONCORDIA_LOCKED || has_own || is_device)
        return status;
    say("%s, so this server's is %s", concordia_error(), beside);
    return open_at(beside);
}

bool shelf_read(struct leftover *leftover, uint64_t offset, void *bytes, size_t length)
{
    int status =
        concordia_read(shelf.store, shelf_name(leftover->serial).text, offset, bytes, length);
    if (status && status != CONCORDIA_NOT_FOUND) { /* or else it has just been evicted */
        mention_damage();
        leftover->is_damaged = true;
    }
    return status == CONCORDIA_OK;
}

static int add_leftover(void *context, const char *name, uint64_t size)
{
    (void)context;
    if (strncmp(name, NAME_PREFIX, strlen(NAME_PREFIX)) != 0)
        return 0;
    struct leftover leftover = {.serial = strtoull(name + strlen(NAME_PREFIX), NULL, 10)};
    if (leftover.serial > shelf.last_serial)
        shelf.last_serial = leftover.serial;
    if (shelf_read(&leftover, 0, &leftover.heading, sizeof leftover.heading))
        leftover.bytes = size - sizeof leftover.heading;
    else if (!leftover.is_damaged)
        return 0;
    struct leftover *list =
        allocated(reallocarray(shelf.leftovers, shelf.leftover_count + 1, sizeof *list));
    if (!list)
        return 1;
    shelf.leftovers = list;
    list[shelf.leftover_count++] = leftover;
    return 0;
}

static int by_priority(const void *left, const void *right)
{
    const struct heading *a = &((const struct leftover *)left)->heading;
    const struct heading *b = &((const struct leftover *)right)->heading;
    if ((a->slot < 0) != (b->slot < 0))
        return a->slot < 0 ? 1 : -1;
    return (a->step < b->step) - (a->step > b->step);
}

bool shelf_open(void)
{
    struct concordia_point sealed;
    if (open_store() || concordia_sealed(shelf.store, &sealed) ||
        concordia_list(shelf.store, add_leftover, NULL))
        return give_up("%s", concordia_error());
    shelf.step = sealed.step;
    if (shelf.leftovers)
        qsort(shelf.leftovers, shelf.leftover_count, sizeof *shelf.leftovers, by_priority);
    return protecting;
}

void shelf_close(void)
{
    concordia_close(shelf.store);
    free(shelf.leftovers);
    shelf = (struct shelf){0};
}
