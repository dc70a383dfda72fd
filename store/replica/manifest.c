#include "store/replica/manifest.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/util.h"

#define UPDATE_TRIES 3

static size_t stored_length(const struct manifest *manifest)
{
    return offsetof(struct manifest, identity) + strlen(manifest->identity) + 1;
}

static uint64_t checksum_of(const void *bytes, size_t length)
{
    size_t skipped = offsetof(struct manifest, version);
    return hash64((const char *)bytes + skipped, length - skipped, 0);
}

static int decode(const struct s3 *s3, const struct http_answer *answer, struct manifest *manifest)
{
    struct manifest read = {0};
    memcpy(&read, answer->bytes, min_u64(answer->length, sizeof read - 1));
    bool is_whole = answer->length >= offsetof(struct manifest, ranks) &&
                    memcmp(read.magic, MANIFEST_MAGIC, sizeof read.magic) == 0 &&
                    read.checksum == checksum_of(answer->bytes, answer->length);
    if (is_whole && read.version != MANIFEST_VERSION)
        return fail(CONCORDIA_UNSUPPORTED, "the replica %s needs a later Concordia (format %u)",
                    s3_url(s3), read.version);
    if (!is_whole || answer->length != stored_length(&read) || read.part_count > MANIFEST_PARTS_MAX)
        return fail(CONCORDIA_DAMAGED, "the replica %s is damaged: its manifest is not sound",
                    s3_url(s3));
    *manifest = read;
    return CONCORDIA_OK;
}

int manifest_get(struct s3 *s3, struct found_manifest *found)
{
    struct http_answer answer = {0};
    int status = s3_get(s3, MANIFEST_NAME, sizeof found->manifest, &answer);
    *found = (struct found_manifest){.exists = status != CONCORDIA_NOT_FOUND};
    memcpy(found->etag, answer.etag, sizeof found->etag);
    if (!status)
        status = decode(s3, &answer, &found->manifest);
    free(answer.bytes);
    return found->exists ? status : CONCORDIA_OK;
}

static int get_own(struct s3 *s3, const struct manifest *manifest, struct found_manifest *found)
{
    int status = manifest_get(s3, found);
    if (status || found->manifest.pusher == manifest->pusher)
        return status;
    return fail(CONCORDIA_LOCKED, "another pusher has taken over the replica %s", s3_url(s3));
}

static int put_over(struct s3 *s3, const struct found_manifest *found, struct manifest *manifest)
{
    memcpy(manifest->magic, MANIFEST_MAGIC, sizeof manifest->magic);
    manifest->version = MANIFEST_VERSION;
    manifest->checksum = checksum_of(manifest, stored_length(manifest));
    return s3_replace(s3, MANIFEST_NAME, found->exists ? found->etag : NULL, manifest,
                      stored_length(manifest));
}

/* A refusal may be of our own repetition, after an answer was lost. */
int manifest_claim(struct s3 *s3, const struct found_manifest *found, struct manifest *manifest)
{
    int status = file_id_make(&manifest->pusher);
    if (!status)
        status = put_over(s3, found, manifest);
    return status == CONCORDIA_LOCKED ? manifest_confirm(s3, manifest) : status;
}

int manifest_confirm(struct s3 *s3, const struct manifest *manifest)
{
    struct found_manifest found;
    return get_own(s3, manifest, &found);
}

/* Looking first also keeps pushers apart, for the most part, where conditions are ignored. */
int manifest_update(struct s3 *s3, struct manifest *manifest)
{
    for (int try = 1;; try++) {
        struct found_manifest found;
        int status = get_own(s3, manifest, &found);
        if (status)
            return status;
        status = put_over(s3, &found, manifest);
        if (status != CONCORDIA_LOCKED)
            return status;
        if (try == UPDATE_TRIES)
            return CONCORDIA_SYSTEM;
    }
}

struct file_name file_name(enum file_kind kind, uint64_t id)
{
    struct file_name name;
    snprintf(name.text, sizeof name.text, FILE_NAME_START "%016" PRIx64 ".%s", id,
             kind == FILE_PACK ? "pack" : "index");
    return name;
}

bool file_name_parse(const char *name, enum file_kind *kind, uint64_t *id)
{
    if (strncmp(name, FILE_NAME_START, strlen(FILE_NAME_START)) != 0)
        return false;
    *id = strtoull(name + strlen(FILE_NAME_START), NULL, 16);
    *kind = strstr(name, ".pack") ? FILE_PACK : FILE_INDEX;
    return strcmp(name, file_name(*kind, *id).text) == 0;
}

int file_id_make(uint64_t *id)
{
    int status = random_fill(id, sizeof *id);
    *id |= *id == 0;
    return status;
}
