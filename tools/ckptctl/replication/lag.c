#include "tools/ckptctl/replication/lag.h"

#include <inttypes.h>

#include "store/replica/format.h"
#include "tools/ckptctl/common/output.h"

int replica_lag_read(struct store *store, struct replica_lag *lag)
{
    *lag = (struct replica_lag){0};
    int status = replica_note_read(&store->medium, store->superblock.store_id, &lag->note);
    const struct seal *newest = &store->catalog.sealed, *held = &lag->note.held;
    if (status || same_commit(newest, held))
        return status;
    /* The pusher may have got further than our own reading of the journal. */
    if (newest->epoch == 0 || lag->note.held_sequence > newest->sequence)
        return CONCORDIA_OK;
    /* After a roll-back, the replica holds another commit whatever its number. */
    lag->epochs = newest->epoch > held->epoch ? newest->epoch - held->epoch : 1;
    uint64_t since = held->epoch ? held->wall_ns : store->superblock.created_wall_ns;
    lag->ns = newest->wall_ns - min_u64(newest->wall_ns, since);
    return CONCORDIA_OK;
}

json_t *json_commit(const struct seal *seal)
{
    if (seal->epoch == 0)
        return json_null();
    return json_pack("{so so so}", "epoch", json_count(seal->epoch), "step", json_count(seal->step),
                     "history", json_count(seal->history));
}

json_t *replica_lag_json(const struct replica_lag *lag)
{
    const struct replica_note *note = &lag->note;
    if (!note->version)
        return json_null();
    return json_pack("{so so so so so so so}", "url", json_text(note->url), "held",
                     json_commit(&note->held), "lag_epochs", json_count(lag->epochs), "lag_seconds",
                     json_seconds(lag->ns), "sent_bytes", json_count(note->sent_bytes), "failures",
                     json_count(note->failures), "error",
                     json_text(note->failures ? note->error : NULL));
}

void replica_lag_print(const struct replica_lag *lag)
{
    const struct replica_note *note = &lag->note;
    if (!note->version)
        return;
    if (note->held.epoch)
        print_field("replica", "%s holds epoch %" PRIu64 ", step %" PRIu64, note->url,
                    note->held.epoch, note->held.step);
    else
        print_field("replica", "%s is not known to hold anything of this store", note->url);
    if (lag->epochs)
        print_field("replica lag", "%s, or %s of work", count_text(lag->epochs, "epoch").text,
                    duration_text(lag->ns).text);
    if (note->failures)
        print_field("replica error", "%s (%s in a row)", note->error,
                    count_text(note->failures, "failure").text);
}
