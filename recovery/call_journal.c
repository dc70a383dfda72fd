#include "recovery/call_journal.h"

#include "ckpt/checkpoint.h"

#define WINDOW_BYTES MIB

enum entry_flags {
    HAS_STRUCTS = 1,
    HAS_FAILED = 2,
    BY_ANOTHER_THREAD = 4,
    HAS_LITERAL = 8,
    MAY_NAME_HOST = 16,
    KNOWN_FLAGS = 31
};

struct __attribute__((packed)) entry_head {
    uint8_t kind, flags;
    uint16_t subject;
    uint64_t digest;
};

struct failure {
    uint32_t result, repeats;
};

struct answer_head {
    uint64_t length, meaning;
};

static int make_room(struct call_writer *writer, uint64_t bytes)
{
    return array_reserve(&writer->unsealed, &writer->capacity, writer->length + bytes, 1)
               ? CONCORDIA_OK
               : fail_memory();
}

static void put(struct call_writer *writer, const void *bytes, size_t length)
{
    memcpy(writer->unsealed + writer->length, bytes, length);
    writer->length += length;
}

static struct entry_head head_of(const struct call_entry *entry)
{
    return (struct entry_head){
        .kind = entry->kind,
        .flags = (entry->structs ? HAS_STRUCTS : 0) | (entry->result ? HAS_FAILED : 0) |
                 (entry->by_another_thread ? BY_ANOTHER_THREAD : 0) |
                 (entry->literal ? HAS_LITERAL : 0) | (entry->may_name_host ? MAY_NAME_HOST : 0),
        .subject = entry->subject,
        .digest = entry->digest};
}

static bool are_equal(const struct call_entry *a, const struct call_entry *b)
{
    struct entry_head heads[] = {head_of(a), head_of(b)};
    return memcmp(&heads[0], &heads[1], sizeof heads[0]) == 0 && a->literal == b->literal &&
           a->structs == b->structs && a->result == b->result;
}

static bool count_as_repeat(struct call_writer *writer, const struct call_entry *entry)
{
    uint32_t repeats;
    if (!writer->repeats_at || !are_equal(entry, &writer->last))
        return false;
    memcpy(&repeats, writer->unsealed + writer->repeats_at, sizeof repeats);
    if (++repeats == 0)
        return false;
    memcpy(writer->unsealed + writer->repeats_at, &repeats, sizeof repeats);
    return true;
}

int call_writer_add(struct call_writer *writer, const struct call_entry *entry)
{
    if (count_as_repeat(writer, entry))
        return CONCORDIA_OK;
    struct entry_head head = head_of(entry);
    struct failure failure = {.result = entry->result};
    int status = make_room(writer, sizeof head + sizeof entry->literal + sizeof entry->structs +
                                       sizeof failure);
    if (status)
        return status;
    put(writer, &head, sizeof head);
    if (entry->literal)
        put(writer, &entry->literal, sizeof entry->literal);
    if (entry->structs)
        put(writer, &entry->structs, sizeof entry->structs);
    if (entry->result)
        put(writer, &failure, sizeof failure);
    writer->last = *entry;
    writer->repeats_at = entry->result ? writer->length - sizeof failure.repeats : 0;
    return CONCORDIA_OK;
}

int call_writer_reserve(struct call_writer *writer, uint64_t length, size_t *place)
{
    struct answer_head head = {.length = length};
    int status = make_room(writer, sizeof head + length);
    if (status)
        return status;
    *place = writer->length;
    put(writer, &head, sizeof head);
    writer->length += length;
    return CONCORDIA_OK;
}

void *call_writer_bytes_at(const struct call_writer *writer, size_t place)
{
    return writer->unsealed + place + sizeof(struct answer_head);
}

void call_writer_set_meaning(struct call_writer *writer, size_t place, uint64_t meaning)
{
    memcpy(writer->unsealed + place + offsetof(struct answer_head, meaning), &meaning,
           sizeof meaning);
}

int call_writer_offer(struct call_writer *writer, struct checkpoint *checkpoint)
{
    concordia_address start = (uintptr_t)writer->unsealed;
    writer->offered = writer->length;
    writer->repeats_at = 0;
    if (writer->length == 0)
        return CONCORDIA_OK;
    return changes_write(checkpoint, CALL_JOURNAL_NAME, writer->sealed_bytes,
                         CONCORDIA_ROWS(CONCORDIA_MEMORY_HOST, &start, 1, 1, writer->length));
}

void call_writer_sealed(struct call_writer *writer)
{
    writer->sealed_bytes += writer->offered;
    writer->length -= writer->offered;
    if (writer->length > 0)
        memmove(writer->unsealed, writer->unsealed + writer->offered, writer->length);
    writer->offered = writer->repeats_at = 0;
    /* One large read-back must not hold its memory for good. */
    if (writer->length == 0 && writer->capacity > WINDOW_BYTES)
        call_writer_free(writer);
}

void call_writer_free(struct call_writer *writer)
{
    free(writer->unsealed);
    *writer = (struct call_writer){.sealed_bytes = writer->sealed_bytes};
}

static int fail_malformed(void)
{
    return fail(CONCORDIA_DAMAGED, "the call journal is malformed");
}

int call_reader_open(struct call_reader *reader, struct store *store)
{
    struct object_facts facts;
    int status = store_stat(store, CALL_JOURNAL_NAME, &facts);
    *reader = (struct call_reader){.store = store, .size = facts.size};
    return status || facts.live_bytes == facts.size ? status : fail_malformed();
}

void call_reader_free(struct call_reader *reader)
{
    free(reader->window);
    *reader = (struct call_reader){0};
}

static int add_to_window(void *context, uint64_t offset, const void *bytes, uint64_t length)
{
    struct call_reader *reader = context;
    memcpy(reader->window + reader->length, bytes, length);
    reader->length += length;
    reader->fetched = offset + length;
    return CONCORDIA_OK;
}

__attribute__((noinline)) static int slide_window(struct call_reader *reader, uint64_t wanted)
{
    size_t kept = reader->length - reader->at;
    uint64_t left = reader->size - reader->fetched;
    if (wanted - kept > left)
        return fail_malformed();
    uint64_t more = min_u64(left, max_u64(wanted - kept, WINDOW_BYTES));
    if (!array_reserve(&reader->window, &reader->capacity, kept + more, 1))
        return fail_memory();
    memmove(reader->window, reader->window + reader->at, kept);
    reader->at = 0;
    reader->length = kept;
    return store_read(reader->store, CALL_JOURNAL_NAME, reader->fetched, more, add_to_window,
                      reader);
}

static int take(struct call_reader *reader, uint64_t length, const void **bytes)
{
    int status = length > reader->length - reader->at ? slide_window(reader, length) : CONCORDIA_OK;
    if (status)
        return status;
    *bytes = reader->window + reader->at;
    reader->at += length;
    return CONCORDIA_OK;
}

static int take_copy(struct call_reader *reader, void *copy, size_t length)
{
    const void *bytes;
    int status = take(reader, length, &bytes);
    if (!status)
        memcpy(copy, bytes, length);
    return status;
}

static int read_entry(struct call_reader *reader)
{
    struct entry_head head;
    struct failure failure = {0};
    uint64_t literal = 0, structs = 0;
    int status = take_copy(reader, &head, sizeof head);
    if (status)
        return status;
    if (head.kind == CALL_NONE || head.kind >= CALL_KINDS || head.flags & ~KNOWN_FLAGS)
        return fail_malformed();
    if (head.flags & HAS_LITERAL)
        status = take_copy(reader, &literal, sizeof literal);
    if (!status && head.flags & HAS_STRUCTS)
        status = take_copy(reader, &structs, sizeof structs);
    if (!status && head.flags & HAS_FAILED)
        status = take_copy(reader, &failure, sizeof failure);
    reader->last = (struct call_entry){.digest = head.digest,
                                       .literal = literal,
                                       .structs = structs,
                                       .result = failure.result,
                                       .subject = head.subject,
                                       .kind = head.kind,
                                       .by_another_thread = head.flags & BY_ANOTHER_THREAD,
                                       .may_name_host = head.flags & MAY_NAME_HOST};
    reader->repeats_left = failure.repeats;
    return status;
}

int call_reader_next(struct call_reader *reader, struct call_entry *entry)
{
    int status = CONCORDIA_OK;
    if (reader->repeats_left > 0)
        reader->repeats_left--;
    else
        status = read_entry(reader);
    *entry = reader->last;
    return status;
}

int call_reader_answer(struct call_reader *reader, struct call_answer *answer)
{
    struct answer_head head;
    int status = take_copy(reader, &head, sizeof head);
    if (status)
        return status;
    answer->meaning = head.meaning;
    return head.length == answer->length ? take(reader, head.length, &answer->bytes)
                                         : fail_malformed();
}
