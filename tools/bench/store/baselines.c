/* What the same writes cost without Concordia. */
#include <fcntl.h>
#include <lmdb.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/library.h"
#include "tools/bench/store/benchmarks.h"

#define ENTRY_POINTS(X)    \
    X(mdb_strerror)        \
    X(mdb_env_create)      \
    X(mdb_env_set_mapsize) \
    X(mdb_env_open)        \
    X(mdb_env_close)       \
    X(mdb_txn_begin)       \
    X(mdb_txn_commit)      \
    X(mdb_txn_abort)       \
    X(mdb_dbi_open)        \
    X(mdb_put)

LIBRARY_DEFINE("liblmdb.so.0", "as a baseline", ENTRY_POINTS);

double baseline_memcpy(unsigned char *target, uint64_t span, const void *source, uint64_t count)
{
    uint64_t start = clock_now(), places = span / COMMIT_BYTES;
    for (uint64_t i = 0; i < count; i++)
        memcpy(target + i % places * COMMIT_BYTES, source, COMMIT_BYTES);
    return gb_per_s_since(start, count * COMMIT_BYTES);
}

static int put_in_turn(MDB_env *environment, uint64_t keys, const void *source, uint64_t count)
{
    int error = 0;
    for (uint64_t i = 0; i < count && !error; i++) {
        MDB_txn *transaction;
        MDB_dbi database;
        size_t key = i % keys;
        if ((error = lib.mdb_txn_begin(environment, NULL, 0, &transaction)))
            break;
        error = lib.mdb_dbi_open(transaction, NULL, MDB_INTEGERKEY, &database);
        if (!error)
            error = lib.mdb_put(transaction, database, &(MDB_val){sizeof key, &key},
                                &(MDB_val){COMMIT_BYTES, (void *)source}, 0);
        if (error)
            lib.mdb_txn_abort(transaction);
        else
            error = lib.mdb_txn_commit(transaction);
    }
    return error;
}

double baseline_lmdb(uint64_t keys, const void *source, uint64_t count)
{
    if (library_load(&library)) {
        skip("%s", error_message());
        return 0;
    }
    const char *path = store_path();
    MDB_env *environment = NULL;
    must(medium_remove(path));
    int error = lib.mdb_env_create(&environment);
    if (!error)
        error = lib.mdb_env_set_mapsize(environment, (4 * keys + 64) * COMMIT_BYTES);
    if (!error)
        error = lib.mdb_env_open(environment, path, MDB_NOSUBDIR | MDB_NOLOCK, 0600);
    if (!error)
        error = put_in_turn(environment, keys, source, 2 * keys); /* until the file stops growing */
    uint64_t start = clock_now();
    if (!error)
        error = put_in_turn(environment, keys, source, count);
    double rate = gb_per_s_since(start, count * COMMIT_BYTES);
    lib.mdb_env_close(environment);
    medium_remove(path);
    if (error)
        give_up("LMDB: %s", lib.mdb_strerror(error));
    return rate;
}

static bool write_next(int fd, const void *source, size_t length)
{
    return write(fd, source, length) == (ssize_t)length;
}

static bool write_with_syncs(int fd, const void *source, uint64_t count, uint64_t pairs)
{
    bool written = true;
    for (uint64_t i = 0; i < count && written; i++) {
        written = write_next(fd, source, COMMIT_BYTES);
        if (written && (i + 1) * pairs / count > i * pairs / count)
            written = !fdatasync(fd) && write_next(fd, source, FORMAT_PAGE) && !fdatasync(fd);
    }
    return written;
}

double baseline_disk(const void *source, uint64_t count, uint64_t syncs)
{
    const char *path = store_path();
    must(medium_remove(path));
    must(medium_create(path, count * (COMMIT_BYTES + FORMAT_PAGE), source, 0));
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    fcntl(fd, F_SETFL, O_DIRECT);
    uint64_t start = clock_now();
    if (fd < 0 || !write_with_syncs(fd, source, count, max_u64(syncs / 2, 1)))
        give_up("cannot write %s: %m", path);
    double rate = gb_per_s_since(start, count * COMMIT_BYTES);
    close(fd);
    medium_remove(path);
    return rate;
}
