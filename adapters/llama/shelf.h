/*
 * The store, and what earlier servers left in it. One store serves every model, so that its size is
 * the only quota: each object is a conversation, and starts with the identity that it is good for.
 */
#ifndef LLAMA_ADAPTER_SHELF_H
#define LLAMA_ADAPTER_SHELF_H

#include <concordia.h>

#include "identity.h"

/* Entries (layout.h) follow it, one for each position from 0 on. */
struct heading {
    struct identity identity;
    struct digest loras;
    int64_t slot;  /* or PARKED */
    uint64_t step; /* at which it came there */
};

/* An object that was there when the store was opened. */
struct leftover {
    uint64_t serial, bytes;
    struct heading heading;
    bool is_damaged, is_resumed;
};

extern struct shelf {
    concordia_store *store;     /* NULL until it is open */
    struct leftover *leftovers; /* those in slots first, then the more recent */
    size_t leftover_count;
    uint64_t last_serial, step;
    bool was_damaged;
} shelf;

/* Gives up if it fails. */
bool shelf_open(void);
void shelf_close(void);

/* Reads as concordia_read does. Damage is reported once, and marked for removal. */
bool shelf_read(struct leftover *leftover, uint64_t offset, void *bytes, size_t length);

struct object_name {
    char text[40];
};

struct object_name shelf_name(uint64_t serial);
uint64_t shelf_entry_offset(uint32_t position);

/* How many entries to move at a time, to bound the memory that it takes. */
uint32_t shelf_piece_entries(void);

#endif
