#include "interpose/ptx/tables.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/util.h"
#include "interpose/ptx/ptx.h"

bool list_make_room(struct lexer *lexer, void *items_address, size_t *capacity, uint32_t count,
                    size_t item_bytes)
{
    if (count == PTX_ITEMS_MAX)
        lexer_exceeded(lexer, PTX_ITEMS_MAX, "names or statements of one kind");
    else if (!lexer->status && !array_reserve(items_address, capacity, count + 1, item_bytes))
        lexer_stop(lexer, fail_memory());
    return !lexer->status;
}

static uint32_t *bucket_of(const struct names *names, uint32_t hash)
{
    return &names->buckets[hash & (names->bucket_count - 1)];
}

static void link_name(struct names *names, uint32_t number)
{
    struct name *name = &names->list.items[number];
    name->next = *bucket_of(names, name->hash);
    *bucket_of(names, name->hash) = number;
}

static bool add_buckets(struct names *names)
{
    uint32_t count = names->bucket_count ? 2 * names->bucket_count : 256;
    uint32_t *buckets = malloc(count * sizeof *buckets);
    if (!buckets)
        return false;
    free(names->buckets);
    names->buckets = memset(buckets, 0xff, count * sizeof *buckets);
    names->bucket_count = count;
    for (uint32_t number = 0; number < names->list.count; number++)
        link_name(names, number);
    return true;
}

static struct name name_of(uint32_t space, struct excerpt text)
{
    return (struct name){text, space, (uint32_t)hash64(text.start, text.length, space), NONE};
}

static uint32_t find(const struct names *names, const struct name *wanted)
{
    uint32_t number = names->bucket_count ? *bucket_of(names, wanted->hash) : NONE;
    while (number != NONE) {
        const struct name *name = &names->list.items[number];
        if (name->hash == wanted->hash && name->space == wanted->space &&
            excerpts_equal(name->text, wanted->text))
            break;
        number = name->next;
    }
    return number;
}

uint32_t names_find(const struct names *names, uint32_t space, struct excerpt text)
{
    struct name wanted = name_of(space, text);
    return find(names, &wanted);
}

uint32_t names_enter(struct names *names, struct lexer *lexer, uint32_t space, struct excerpt text)
{
    if (lexer->status)
        return NONE;
    struct name name = name_of(space, text);
    uint32_t number = find(names, &name);
    if (number != NONE)
        return number;
    number = names->list.count;
    if (number == names->bucket_count && !add_buckets(names))
        lexer_stop(lexer, fail_memory());
    if (!LIST_ADD(lexer, names->list, name))
        return NONE;
    link_name(names, number);
    return number;
}

void names_clear(struct names *names)
{
    while (names->list.count)
        *bucket_of(names, names->list.items[--names->list.count].hash) = NONE;
}

void names_free(struct names *names)
{
    free(names->list.items);
    free(names->buckets);
}
