#include "store/replica/removal.h"

#include "base/clock.h"
#include "base/error.h"

void file_list_free(struct file_list *list)
{
    free(list->files);
    *list = (struct file_list){0};
}

static int add_file(struct file_list *list, struct replica_file file)
{
    if (!array_reserve(&list->files, &list->capacity, list->count + 1, sizeof file))
        return fail_memory();
    list->files[list->count++] = file;
    return CONCORDIA_OK;
}

int retire_files(struct file_list *retired, struct index *index, const struct manifest *before,
                 const struct manifest *now)
{
    int status = CONCORDIA_OK;
    for (size_t i = 0; i < before->part_count && !status; i++)
        if (before->parts[i].id != now->parts[i].id)
            status = add_file(retired, (struct replica_file){before->parts[i].id, FILE_INDEX,
                                                             .retired_at = clock_now()});
    for (size_t slot = 0; slot < index->pack_count && !status; slot++) {
        struct pack *pack = &index->packs[slot];
        if (pack->id == 0 || index_needs(index, slot, now->oldest.sequence))
            continue;
        status = add_file(retired,
                          (struct replica_file){pack->id, FILE_PACK, .retired_at = clock_now()});
        *pack = (struct pack){0};
    }
    return status;
}

int remove_retired(struct s3 *s3, struct file_list *retired, uint64_t until)
{
    int status = CONCORDIA_OK;
    size_t kept = 0;
    for (size_t i = 0; i < retired->count; i++) {
        struct replica_file file = retired->files[i];
        bool is_due = !status && file.retired_at <= until;
        if (is_due)
            status = s3_delete(s3, file_name(file.kind, file.id).text);
        if (!is_due || status)
            retired->files[kept++] = file;
    }
    retired->count = kept;
    return status;
}

static int note_listed(void *context, const char *name, uint64_t size)
{
    struct replica_file file = {.length = size};
    return file_name_parse(name, &file.kind, &file.id) ? add_file(context, file) : CONCORDIA_OK;
}

int file_list_read(struct s3 *s3, struct file_list *list)
{
    return s3_list(s3, FILE_NAME_START, note_listed, list);
}

static int compare_files(const void *a, const void *b)
{
    const struct replica_file *first = a, *second = b;
    if (first->id != second->id)
        return first->id > second->id ? 1 : -1;
    return (int)first->kind - (int)second->kind;
}

/* Takes it off the listing, by giving it a time. False: it is not there, or too short. */
static bool spare(struct file_list *listed, enum file_kind kind, uint64_t id, uint64_t length)
{
    struct replica_file key = {id, .kind = kind};
    struct replica_file *file =
        listed->count ? bsearch(&key, listed->files, listed->count, sizeof key, compare_files)
                      : NULL;
    if (file)
        file->retired_at = NEVER;
    return file && file->length >= length;
}

static bool spare_needed(struct file_list *listed, const struct index *index,
                         const struct manifest *manifest)
{
    bool is_whole = true;
    for (size_t i = 0; i < manifest->part_count; i++)
        is_whole &= spare(listed, FILE_INDEX, manifest->parts[i].id, manifest->parts[i].length);
    for (size_t slot = 0; slot < index->pack_count; slot++)
        if (index->packs[slot].id)
            is_whole &= spare(listed, FILE_PACK, index->packs[slot].id, index->packs[slot].length);
    return is_whole;
}

int retire_orphans(struct s3 *s3, struct file_list *retired, const struct index *index,
                   const struct manifest *manifest)
{
    struct file_list listed = {0};
    int status = file_list_read(s3, &listed);
    /* A later pusher claims before it uploads. If none has by now, nothing listed is its. */
    if (!status)
        status = manifest_confirm(s3, manifest);
    if (!status && listed.count > 0)
        qsort(listed.files, listed.count, sizeof *listed.files, compare_files);
    if (!status && !spare_needed(&listed, index, manifest))
        status =
            fail(CONCORDIA_DAMAGED,
                 "the replica %s is damaged: a file of it is missing or cut short", s3_url(s3));
    for (size_t i = 0; i < retired->count && !status; i++)
        spare(&listed, retired->files[i].kind, retired->files[i].id, 0);
    for (size_t i = 0; i < listed.count && !status; i++)
        if (listed.files[i].retired_at != NEVER)
            status = add_file(retired, listed.files[i]);
    file_list_free(&listed);
    return status;
}

int replica_erase(struct s3 *s3)
{
    struct found_manifest found;
    int status = manifest_get(s3, &found);
    if ((status && status != CONCORDIA_DAMAGED) || !found.exists)
        return status;
    struct manifest empty = {0};
    struct file_list files = {0};
    status = manifest_claim(s3, &found, &empty);
    if (!status)
        status = retire_orphans(s3, &files, &(struct index){0}, &empty);
    if (!status)
        status = remove_retired(s3, &files, NEVER);
    if (!status)
        status = manifest_confirm(s3, &empty);
    file_list_free(&files);
    return status ? status : s3_delete(s3, MANIFEST_NAME);
}
