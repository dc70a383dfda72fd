#include "tests/store/model.h"

#include "base/error.h"
#include "base/hash.h"
#include "tests/core/fixture.h"

#define GROUP_MAX 3

static uint64_t below(struct model *model, uint64_t limit)
{
    return test_random(&model->seed) % limit;
}

struct model *model_create(uint64_t seed)
{
    struct model *model = calloc(1, sizeof *model);
    ck_assert_ptr_nonnull(model);
    model->seed = seed;
    return model;
}

/* Long names fill the journal sooner. */
const char *model_name(size_t object)
{
#define LONG "a name that goes on and on, so that its records take up some room in the journal; "
    static const char *const names[MODEL_OBJECTS] = {
        "a", "kv", "eight ch", "\xe2\x98\x83", "4", LONG, LONG "6", LONG LONG, LONG LONG LONG, "9"};
    return names[object];
}

size_t model_epoch_length(struct model *model)
{
    return below(model, 8) == 0 ? MODEL_CHANGES_MAX : below(model, 5);
}

static void resize(struct state *state, size_t which, uint64_t size)
{
    struct object_digest *object = &state->digest.objects[which];
    if (size < object->size)
        memset(state->bytes[which] + size, 0, object->size - size);
    *object = (struct object_digest){.exists = true, .size = size};
}

static void forget(struct state *state, size_t which)
{
    resize(state, which, 0);
    state->digest.objects[which].exists = false;
}

struct model_change model_change(struct model *model, size_t epoch_length)
{
    size_t which = below(model, MODEL_OBJECTS);
    struct object_digest *object = &model->next.digest.objects[which];
    struct model_change change = {.name = model_name(which)};
    bool tiny = epoch_length == MODEL_CHANGES_MAX;
    uint64_t kind = below(model, tiny ? 600 : 40);
    if (kind == 0 || (object->is_cache && kind % 4 == 0)) {
        change.type = RECORD_DROP;
        forget(&model->next, which);
    } else if (object->is_cache || (object->exists && kind < 6)) {
        change.type = RECORD_CACHE;
        change.value = object->is_cache = !object->is_cache;
    } else if (kind == 6) {
        change.type = RECORD_TRUNCATE;
        change.value = below(model, MODEL_OBJECT_BYTES);
        resize(&model->next, which, change.value);
    } else {
        change.type = RECORD_WRITE;
        change.length = 1 + below(model, tiny ? 40 : kind == 7 ? 90 * KIB : 24 * KIB);
        change.value = below(model, MODEL_OBJECT_BYTES - change.length);
        resize(&model->next, which, max_u64(object->size, change.value + change.length));
        fill_random(model->next.bytes[which] + change.value, change.length, &model->seed);
        change.bytes = model->next.bytes[which] + change.value;
    }
    return change;
}

void model_note_eviction(struct model *model, const char *name)
{
    for (size_t which = 0; which < MODEL_OBJECTS; which++)
        if (strcmp(name, model_name(which)) == 0)
            forget(&model->next, which);
}

void model_submit(struct model *model)
{
    for (size_t which = 0; which < MODEL_OBJECTS; which++) {
        struct object_digest *object = &model->next.digest.objects[which];
        if (object->hash == 0)
            object->hash = hash64(model->next.bytes[which], object->size, 0);
    }
    model->history[++model->submitted % MODEL_EPOCHS] = model->next.digest;
}

void model_resolve(struct model *model, bool sealed)
{
    struct state *from = sealed ? &model->next : &model->sealed;
    struct state *to = sealed ? &model->sealed : &model->next;
    for (size_t which = 0; which < MODEL_OBJECTS; which++)
        if (to->digest.objects[which].hash != from->digest.objects[which].hash)
            memcpy(to->bytes[which], from->bytes[which], MODEL_OBJECT_BYTES);
    to->digest = from->digest;
    model->acknowledged = model->submitted = sealed ? model->submitted : model->acknowledged;
}

static int take_bytes(void *buffer, uint64_t offset, const void *bytes, uint64_t length)
{
    memcpy((char *)buffer + offset, bytes, length);
    return CONCORDIA_OK;
}

const char *model_compare(const struct digest *digest, struct store *store)
{
    static _Thread_local unsigned char buffer[MODEL_OBJECT_BYTES];
    uint64_t found = 0;
    for (size_t which = 0; which < MODEL_OBJECTS; which++) {
        const struct object_digest *wanted = &digest->objects[which];
        struct object_facts facts;
        int status = store_stat(store, model_name(which), &facts);
        if (status == CONCORDIA_NOT_FOUND && (!wanted->exists || wanted->is_cache))
            continue;
        if (status)
            return error_message();
        if (!wanted->exists || facts.size != wanted->size || facts.is_cache != wanted->is_cache)
            return "WRONG: an object's existence, size or kind";
        memset(buffer, 0, facts.size);
        status = store_read(store, model_name(which), 0, facts.size, take_bytes, buffer);
        if (status == CONCORDIA_NOT_FOUND && wanted->is_cache)
            continue;
        if (status)
            return error_message();
        if (hash64(buffer, facts.size, 0) != wanted->hash)
            return "WRONG: an object's bytes";
        found++;
    }
    return store->writer || found == store_object_count(store) ? NULL : "WRONG: another object";
}

/* What the epochs of one group need until it is sealed. */
struct group {
    struct grant grants[GROUP_MAX * MODEL_CHANGES_MAX];
    size_t grant_count;
};

static int copy_in(struct store *store, const struct model_change *change, struct grant *grant)
{
    int status = store_grant(store, change->length, change->length + 5000, grant);
    if (status)
        return status;
    store_trim(store, grant, change->length);
    for (uint64_t done = 0, piece; done < change->length; done += piece) {
        unsigned char *target = store_payload(store, grant, done, &piece);
        piece = min_u64(piece, change->length - done);
        memcpy(target, change->bytes + done, piece);
    }
    return CONCORDIA_OK;
}

/* As a program's would, only an object that this group has not changed can have been evicted. */
static void take_back(struct model *model, struct store *store, const struct model_change *change,
                      const bool *touched)
{
    size_t which = 0;
    while (model_name(which) != change->name)
        which++;
    if (!touched[which] && store_pin(store, change->name) == CONCORDIA_NOT_FOUND)
        model_note_eviction(model, change->name);
}

static int append_epoch(struct model *model, struct store *store, struct group *group,
                        bool *touched)
{
    struct store_change changes[MODEL_CHANGES_MAX];
    struct store_run runs[MODEL_CHANGES_MAX];
    size_t count = model_epoch_length(model);
    int status = CONCORDIA_OK;
    for (size_t i = 0; i < count && !status; i++) {
        struct model_change change = model_change(model, count);
        struct grant *grant = &group->grants[group->grant_count];
        runs[i] = (struct store_run){change.value, 0, change.length};
        changes[i] = (struct store_change){change.type, change.name, change.value,
                                           grant,       &runs[i],    change.type == RECORD_WRITE};
        if (change.type == RECORD_WRITE && !(status = copy_in(store, &change, grant)))
            group->grant_count++;
        if (change.type == RECORD_CACHE && !change.value)
            take_back(model, store, &change, touched);
        for (size_t which = 0; which < MODEL_OBJECTS; which++)
            touched[which] |= model_name(which) == change.name;
    }
    model_submit(model);
    if (!status)
        status = store_append(store, changes, count);
    if (!status)
        store_end_epoch(store, model->submitted);
    return status;
}

int model_run_epochs(struct model *model, struct store *store, bool cleans)
{
    struct group group = {0};
    bool touched[MODEL_OBJECTS] = {0}, worked;
    int status = CONCORDIA_OK;
    for (uint64_t left = below(model, 4) ? 1 : GROUP_MAX; left > 0 && !status; left--)
        status = append_epoch(model, store, &group, touched);
    int cleaning = cleans ? cleaner_pass(store, &worked) : CONCORDIA_OK;

    /* The model cannot go back to the middle of a group, so it has the store give all of it up. */
    store->batch.records.exhausted |= status != CONCORDIA_OK;
    int sealing = store_seal(store);
    status = status ? status : sealing;
    while (group.grant_count > 0)
        store_release(store, &group.grants[--group.grant_count], true);
    if (status && store->medium.error)
        return status; /* they may be sealed or not */
    model_resolve(model, status == CONCORDIA_OK);
    if (status) {
        store_recover_room(store, true);
        store_unpin_all(store);
    }
    return status ? status : cleaning;
}

int model_run_step(struct model *model, struct store *store)
{
    uint64_t kind = below(model, 60);
    bool worked;
    int status = CONCORDIA_OK;
    if (kind < 2)
        status = store_compact(store, kind, NULL);
    else if (kind < 5)
        store_touch(store, model_name(below(model, MODEL_OBJECTS)));
    else if (kind < 30)
        status = cleaner_pass(store, &worked);
    else
        status = model_run_epochs(model, store, kind < 45);
    return status == CONCORDIA_FULL ? CONCORDIA_OK : status;
}
