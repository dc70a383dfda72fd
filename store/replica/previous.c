#include "store/replica/previous.h"

#include <stdio.h>

#include "base/error.h"
#include "base/util.h"
#include "store/replica/members.h"
#include "store/replica/removal.h"

int previous_location(const struct location *location, struct location *previous)
{
    static const char folder[] = "previous";
    if (strlen(location->url) + sizeof folder >= sizeof location->url)
        return fail(CONCORDIA_INVALID, "the replica's URL is too long to keep an earlier state");
    const char *last = strrchr(location->url, '/') + 1;
    bool is_rank = *location->prefix && rank_of_name(last, &(uint32_t){0});
    size_t moved = is_rank ? strlen(last) + 1 : 0;
    size_t url = strlen(location->url) - moved, prefix = strlen(location->prefix) - moved;
    *previous = *location;
    snprintf(previous->url + url, sizeof previous->url - url, "/%s%s", folder, location->url + url);
    snprintf(previous->prefix + prefix, sizeof previous->prefix - prefix, "%s/%s", folder,
             location->prefix + prefix);
    return CONCORDIA_OK;
}

bool previous_is_due(const struct manifest *held, const struct manifest *next)
{
    uint64_t history = next->oldest.history;
    return next->newest.epoch < held->newest.epoch && history != held->oldest.history &&
           history != held->newest.history;
}

/* One that has gone since it was listed was not needed. */
static int copy_file(struct s3 *from, struct s3 *to, const struct replica_file *file)
{
    struct file_name name = file_name(file->kind, file->id);
    struct http_answer answer = {0};
    int status = s3_get(from, name.text, file->length, &answer);
    if (!status)
        status = s3_put(to, name.text, answer.bytes, answer.length);
    free(answer.bytes);
    return status == CONCORDIA_NOT_FOUND ? CONCORDIA_OK : status;
}

static int copy_replica(struct s3 *from, struct s3 *to, const struct manifest *held)
{
    struct file_list files = {0};
    struct found_manifest found;
    struct manifest copy = {0};
    int status = replica_erase(to);
    if (!status)
        status = manifest_get(to, &found);
    /* An empty manifest first, so that what a killed copy leaves is erased with it. */
    if (!status)
        status = manifest_claim(to, &found, &copy);
    if (!status)
        status = file_list_read(from, &files);
    for (size_t i = 0; i < files.count && !status; i++)
        status = copy_file(from, to, &files.files[i]);
    file_list_free(&files);
    uint64_t pusher = copy.pusher;
    copy = *held;
    copy.pusher = pusher;
    return status ? status : manifest_update(to, &copy);
}

int previous_keep(struct s3 *s3, const struct manifest *held)
{
    struct s3 previous = {.http.patience = s3->http.patience};
    struct found_manifest found = {0};
    int status = previous_location(&s3->http.location, &previous.http.location);
    if (!status)
        status = manifest_get(&previous, &found);
    const struct manifest *there = &found.manifest;
    bool stays =
        same_commit(&there->newest, &held->newest) ||
        (there->newest.step > held->newest.step && strcmp(there->identity, held->identity) == 0);
    if ((!status || status == CONCORDIA_DAMAGED) && !stays) {
        status = copy_replica(s3, &previous, held);
        if (!status)
            notice("what the replica held before this cold start is kept as %s", s3_url(&previous));
    }
    http_close(&previous.http);
    return status;
}
