#include "store/run_note.h"

#include <stdio.h>

#include "store/header.h"

#define NOTE offsetof(struct header, run_note)

int run_note_read(struct medium *medium, struct run_note *note)
{
    int status = medium_read(medium, NOTE, note, sizeof *note);
    /* It has no checksum, so anything may be there. */
    note->why[RUN_NOTE_WHY_BYTES - 1] = '\0';
    if (note->ending > ENDING_ABANDONED)
        note->ending = ENDING_ABANDONED;
    return status;
}

int run_note_write(const char *path, enum ending ending, const char *why)
{
    struct medium medium;
    struct superblock superblock;
    struct run_note note = {0};
    int status = header_peek(path, MEDIUM_POST, &medium, &superblock);
    if (!status && !why)
        status = run_note_read(&medium, &note);
    if (!status) {
        note.ending = ending;
        if (why)
            snprintf(note.why, sizeof note.why, "%s", why);
        header_write_page(&medium, NOTE, &note, sizeof note);
        status = medium_settle(&medium);
    }
    medium_close(&medium, false);
    return status;
}
