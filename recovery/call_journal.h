/*
 * The call journal: what a program asked of the device, and what it was told, as an object of its
 * store. docs/format.md specifies the bytes. Neither side takes a lock.
 */
#ifndef RECOVERY_CALL_JOURNAL_H
#define RECOVERY_CALL_JOURNAL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct checkpoint;
struct store;

#define CALL_JOURNAL_NAME "replay/calls"

/* Part of the format. */
enum call_kind {
    CALL_NONE = 0,
    CALL_START = 1, /* the first entry, which stands for the command line */
    CALL_ALLOCATION = 2,
    CALL_MEMORY_CHANGE = 3, /* allocations or variables came or went */
    CALL_LAUNCH = 4,
    CALL_GRAPH_LAUNCH = 5,
    CALL_GRAPH_CHANGE = 6,
    CALL_UPLOAD = 7,
    CALL_DEVICE_WRITE = 8, /* a copy within the device, a memset or a stream's write */
    CALL_READ_BACK = 9,
    CALL_QUESTION = 10,
    CALL_KINDS
};

struct call_entry {
    uint64_t digest;
    uint64_t literal; /* of an upload that seems to hold device addresses, taken as data; or 0 */
    uint64_t structs; /* a digest of the arguments that may hold padding, or 0 */
    uint32_t result;
    uint16_t subject; /* a short digest of the kernel or the target, to explain a difference by */
    uint8_t kind;
    bool by_another_thread; /* than the entry before */
    bool may_name_host;     /* it uploads what seems to be the address of pinned memory */
};

/* Bytes that the device gave the host. A call's answers follow its entry. */
struct call_answer {
    const void *bytes;
    uint64_t length;
    uint64_t meaning; /* if they hold device addresses, a digest of what those point to; or 0 */
};

/* ---- Writing. Zeroed, a writer starts a journal. ---- */

struct call_writer {
    unsigned char *unsealed;
    size_t length, capacity;
    uint64_t sealed_bytes;
    size_t offered; /* of the unsealed bytes, to the commit that is under way */

    /* A poll that keeps failing is one entry, with a count. */
    struct call_entry last;
    size_t repeats_at; /* 0: the last entry cannot be repeated */
};

int call_writer_add(struct call_writer *writer, const struct call_entry *entry);

/* Makes room for an answer, to be filled in before the next offer. */
int call_writer_reserve(struct call_writer *writer, uint64_t length, size_t *place);
void *call_writer_bytes_at(const struct call_writer *writer, size_t place);
void call_writer_set_meaning(struct call_writer *writer, size_t place, uint64_t meaning);

/* Adds all that is not sealed to the next commit. After one that fails, it is offered again. */
int call_writer_offer(struct call_writer *writer, struct checkpoint *checkpoint);
void call_writer_sealed(struct call_writer *writer);

void call_writer_free(struct call_writer *writer);

/* ---- Reading ---- */

struct call_reader {
    struct store *store;
    uint64_t size, fetched;
    unsigned char *window;
    size_t at, length, capacity;
    struct call_entry last;
    uint32_t repeats_left;
};

/* CONCORDIA_NOT_FOUND: the store has no journal. Free the reader whatever the outcome. */
int call_reader_open(struct call_reader *reader, struct store *store);
void call_reader_free(struct call_reader *reader);

static inline bool call_reader_is_done(const struct call_reader *reader)
{
    return !reader->repeats_left && reader->at == reader->length && reader->fetched == reader->size;
}

int call_reader_next(struct call_reader *reader, struct call_entry *entry);

/* The caller sets the length that it expects. The bytes last until the next call. */
int call_reader_answer(struct call_reader *reader, struct call_answer *answer);

#endif
