/* ckptctl ls: a store's objects. */
#include <inttypes.h>

#include "base/text.h"
#include "tools/ckptctl/common/command.h"
#include "tools/ckptctl/common/output.h"
#include "tools/ckptctl/common/stores.h"

static bool as_json;
static uint64_t epoch;

static json_t *listing_json(struct store *store, const struct store_listing *listing, size_t count)
{
    json_t *objects = json_array();
    for (const struct store_listing *object = listing; object < listing + count; object++)
        json_array_append_new(objects, json_pack("{so so so sb}", "name", json_text(object->name),
                                                 "size_bytes", json_count(object->facts.size),
                                                 "live_bytes", json_count(object->facts.live_bytes),
                                                 "cache", object->facts.is_cache));
    struct concordia_point point = store_sealed(store);
    return json_pack("{so so so}", "epoch", json_count(point.epoch), "step", json_count(point.step),
                     "objects", objects);
}

/* The name comes last, so that no name can pass for another column or push one aside. */
static void print_listing(const struct store_listing *listing, size_t count)
{
    printf("%10s %10s  %-5s  %s\n", "size", "live", "kind", "name");
    for (const struct store_listing *object = listing; object < listing + count; object++) {
        printf("%10s %10s  %-5s  ", size_text(object->facts.size).text,
               size_text(object->facts.live_bytes).text, object->facts.is_cache ? "cache" : "kept");
        print_plain(stdout, object->name, strlen(object->name));
        putchar('\n');
    }
}

static int list_objects(struct store *store, char **names)
{
    (void)names;
    struct store_listing *listing;
    size_t count;
    int status = store_list(store, &listing, &count);
    hold_drop(&store->medium); /* a pager may keep us here */
    if (!status && as_json)
        status = print_json(listing_json(store, listing, count));
    else if (!status)
        print_listing(listing, count);
    store_listing_free(listing, count);
    return status;
}

static int run_ls(char **operands)
{
    return exit_code(with_reader(operands[0], epoch, list_objects, NULL));
}

const struct command ls_command = {
    .name = "ls",
    .summary = "list a store's objects",
    .description =
        "Prints each object's size, its live bytes (the size, less its holes), whether it\n"
        "may be evicted, and its name. It is safe beside a running writer.",
    .options = (const struct command_option[]){EPOCH_OPTION(&epoch), JSON_OPTION(&as_json), {0}},
    .operands = OPERANDS_STORE,
    .run = run_ls,
};
