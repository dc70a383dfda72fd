#include "store/replica/note.h"

#include "base/hash.h"
#include "store/header.h"

#define NOTE offsetof(struct header, replica_note)

/* A reader may catch its pusher in mid-write. */
#define READ_TRIES 100

static_assert(sizeof(struct replica_note) <= FORMAT_PAGE, "format");

static uint64_t checksum_of(const struct replica_note *note, uint64_t store_id)
{
    return hash64(&note->version, sizeof *note - sizeof note->checksum, store_id);
}

int replica_note_read(struct medium *medium, uint64_t store_id, struct replica_note *note)
{
    int status = CONCORDIA_OK;
    for (int try = 0; try < READ_TRIES && !status; try++) {
        status = medium_read(medium, NOTE, note, sizeof *note);
        if (status || note->version != REPLICA_NOTE_VERSION)
            break;
        if (note->checksum == checksum_of(note, store_id)) {
            note->url[sizeof note->url - 1] = note->error[sizeof note->error - 1] = '\0';
            return CONCORDIA_OK;
        }
    }
    *note = (struct replica_note){0};
    return status == CONCORDIA_DAMAGED ? CONCORDIA_OK : status;
}

int replica_note_write(const char *path, uint64_t store_id, const struct replica_note *note)
{
    struct medium medium;
    struct superblock superblock;
    struct replica_note stored = *note;
    stored.version = REPLICA_NOTE_VERSION;
    stored.checksum = checksum_of(&stored, store_id);
    int status = header_peek(path, MEDIUM_POST, &medium, &superblock);
    if (!status && superblock.store_id == store_id) {
        header_write_page(&medium, NOTE, &stored, sizeof stored);
        status = medium_settle(&medium);
    }
    medium_close(&medium, false);
    return status;
}
