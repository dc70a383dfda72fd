/* What records mean: turning the journal into a catalog. */
#ifndef STORE_REPLAY_H
#define STORE_REPLAY_H

#include "store/catalog.h"
#include "store/journal.h"

/* Applies every sealed epoch and notes the room in use. `tail` is where the last epoch ends. */
int replay_all(const struct journal *journal, const struct anchor *anchor, struct catalog *catalog,
               struct journal_cursor *tail);

/* Applies the records that the writer has just added, so that it sees what a reader would. */
int replay_appended(const struct journal *journal, struct journal_cursor from,
                    const struct journal_cursor *to, struct catalog *catalog);

#endif
