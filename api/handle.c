#include "api/handle.h"

#include "base/build_config.h"
#include "base/thread.h"
#include "recovery/board.h"

#define STRUCT_SIZE_MAX 4096

/* When one of these grows, check_struct must go on accepting this size, with zeros for the rest. */
static_assert(sizeof(struct concordia_options) == 64, "the first release's size");
static_assert(sizeof(struct concordia_group) == 40, "the first release's size");
static_assert(sizeof(struct concordia_view) == 120, "the first release's size");

const char *concordia_version(void)
{
    return CONCORDIA_VERSION;
}

const char *concordia_error(void)
{
    return error_message();
}

int handle_check(const concordia_store *store)
{
    if (!store)
        return fail(CONCORDIA_INVALID, "the store is NULL");
    if (store->pid != process_id())
        return fail(CONCORDIA_INVALID, "the store was opened before a fork, and is the parent's");
    return CONCORDIA_OK;
}

int handle_enter(concordia_store *store, enum access access)
{
    int status = handle_check(store);
    if (status)
        return status;
    if (access == WRITING && !store->may_write)
        return fail(CONCORDIA_INVALID, "the store is open for reading only");
    pthread_mutex_lock(&store->lock);
    if (store->standby && access != PREPARING) {
        standby_take_over(store->standby, store->group);
        handle_announce(store);
    }
    return CONCORDIA_OK;
}

int handle_await(concordia_store *store)
{
    int status = handle_check(store);
    if (status || !store->standby)
        return status;
    status = handle_enter(store, READING);
    return status ? status : handle_leave(store, CONCORDIA_OK);
}

void handle_announce(concordia_store *store)
{
    store->standby = NULL;
    board_note_opened();
    if (store->observer)
        store->observer->store_opened(&store->checkpoint);
}

int handle_outcome(const struct settings *settings, int status)
{
    bool loses_protection = status != CONCORDIA_OK && status != CONCORDIA_INVALID &&
                            status != CONCORDIA_NOT_FOUND && status != CONCORDIA_TIMEOUT &&
                            status != CONCORDIA_EXPIRED;
    if (settings->strict && loses_protection)
        die_strictly();
    return status;
}

int handle_leave(concordia_store *store, int status)
{
    if (store->standby && status && status != CONCORDIA_NOT_FOUND)
        board_withdraw();
    /* Until a rank has committed, what it reads is what it resumes from. */
    if (status == CONCORDIA_DAMAGED && store->group && store->checkpoint.sealer.submitted == 0)
        group_abandon(store->group);
    handle_outcome(&store->checkpoint.settings, status);
    pthread_mutex_unlock(&store->lock);
    return status;
}

int check_name(const char *name)
{
    if (!name || !*name)
        return fail(CONCORDIA_INVALID, "the object's name is %s", name ? "empty" : "NULL");
    if (strnlen(name, CONCORDIA_NAME_MAX + 1) > CONCORDIA_NAME_MAX)
        return fail(CONCORDIA_INVALID, "the name \"%.32s...\" is longer than %d bytes", name,
                    CONCORDIA_NAME_MAX);
    return CONCORDIA_OK;
}

int check_struct(const void *given, size_t known_size, const char *what)
{
    if (!given)
        return fail(CONCORDIA_INVALID, "the %s is NULL", what);
    size_t size = *(const size_t *)given;
    if (size < known_size || size > STRUCT_SIZE_MAX)
        return fail(CONCORDIA_INVALID, "the struct_size of the %s is %zu; set it to its sizeof",
                    what, size);
    for (size_t i = known_size; i < size; i++)
        if (((const char *)given)[i] != 0)
            return fail(CONCORDIA_UNSUPPORTED, "the %s uses fields that Concordia %s does not have",
                        what, CONCORDIA_VERSION);
    return CONCORDIA_OK;
}
