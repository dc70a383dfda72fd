/* The reader's lists and its table of names. When one cannot grow, the reading fails. */
#ifndef INTERPOSE_PTX_TABLES_H
#define INTERPOSE_PTX_TABLES_H

#include <stddef.h>

#include "interpose/ptx/lexer.h"

#define NONE UINT32_MAX

#define LIST_OF(type)    \
    struct {             \
        type *items;     \
        size_t capacity; \
        uint32_t count;  \
    }

/* Appends the item. False: the reading has failed. */
#define LIST_ADD(lexer, list, ...)                                                              \
    (list_make_room(lexer, &(list).items, &(list).capacity, (list).count, sizeof *(list).items) \
         ? ((list).items[(list).count] = (__VA_ARGS__), (list).count++, true)                   \
         : false)

bool list_make_room(struct lexer *lexer, void *items_address, size_t *capacity, uint32_t count,
                    size_t item_bytes);

struct name {
    struct excerpt text;
    uint32_t space, hash, next;
};

/* Numbers names from 0, in the order of their arrival. Each `space` has its own. Zeroed: empty. */
struct names {
    LIST_OF(struct name) list;
    uint32_t *buckets;
    uint32_t bucket_count;
};

/* The name's number, or NONE. */
uint32_t names_find(const struct names *names, uint32_t space, struct excerpt text);

/* The name's number, which is the former count if it is new. NONE: the reading has failed. */
uint32_t names_enter(struct names *names, struct lexer *lexer, uint32_t space, struct excerpt text);

/* Keeps the memory, for the next function. */
void names_clear(struct names *names);
void names_free(struct names *names);

#endif
