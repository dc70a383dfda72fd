#include "store/replica/members.h"

#include <ctype.h>
#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/util.h"
#include "store/inspect.h"
#include "store/replica/aside.h"
#include "store/replica/manifest.h"

#define RANK_NAME_START "rank-"

/* Moves past a rank's number. */
static bool read_rank(const char **text, uint32_t *rank)
{
    char *end;
    if (!isdigit((unsigned char)**text))
        return false;
    unsigned long value = strtoul(*text, &end, 10);
    bool is_padded = **text == '0' && end > *text + 1;
    *text = end;
    *rank = (uint32_t)value;
    return value < RANKS_MAX && !is_padded;
}

static bool names_rank(const char *name, const char *ending, uint32_t *rank)
{
    if (strncmp(name, RANK_NAME_START, strlen(RANK_NAME_START)) != 0)
        return false;
    name += strlen(RANK_NAME_START);
    return read_rank(&name, rank) && strcmp(name, ending) == 0;
}

bool rank_of_name(const char *name, uint32_t *rank)
{
    return names_rank(name, "", rank);
}

/* False: it is no list. */
static bool search_list(const char *list, uint32_t rank, bool *found)
{
    *found = false;
    do {
        uint32_t first, last;
        if (!read_rank(&list, &first))
            return false;
        last = first;
        if (*list == '-' && (list++, !read_rank(&list, &last) || last < first))
            return false;
        *found |= first <= rank && rank <= last;
    } while (*list++ == ',');
    return list[-1] == '\0';
}

/* A launcher of another size has started something else than ranks: perhaps more launchers. */
static bool is_ours(const struct replica_set *set, uint32_t rank, uint64_t size)
{
    bool found;
    if (set->listed)
        return search_list(set->listed, rank, &found) && found;
    return set->launched.size == 1 || set->launched.size != size || set->launched.rank == rank;
}

int replica_set_init(struct replica_set *set, const char *path, const char *url, const char *listed)
{
    *set = (struct replica_set){path, .listed = listed};
    bool found;
    int status = location_read(url, &set->location);
    if (!status && strstr(path, "://"))
        status = fail(CONCORDIA_INVALID, "a store's path must not be a URL");
    if (!status && listed && !search_list(listed, 0, &found))
        status = fail(CONCORDIA_INVALID, "ranks must be listed as in 0-3,8");
    if (!status)
        status = ranks_read(&set->launched);
    return status ? status : http_check();
}

static int add_member(struct members *members, const struct replica_set *set, const uint32_t *rank)
{
    if (!array_reserve(&members->items, &members->capacity, members->count + 1,
                       sizeof *members->items))
        return fail_memory();
    struct member *member = &members->items[members->count++];
    *member = (struct member){.location = set->location, .is_rank = rank != NULL};
    if (!rank)
        return (member->path = strdup(set->path)) ? CONCORDIA_OK : fail_memory();
    member->rank = *rank;
    member->location = location_of_rank(&set->location, *rank);
    return rank_store_path(set->path, *rank, &member->path);
}

static void drop_last(struct members *members)
{
    free(members->items[--members->count].path);
}

void members_free(struct members *members)
{
    while (members->count > 0)
        drop_last(members);
    free(members->items);
    *members = (struct members){0};
}

static int compare_ranks(const void *a, const void *b)
{
    return (int)((const struct member *)a)->rank - (int)((const struct member *)b)->rank;
}

static void sort(struct members *members)
{
    if (members->count > 1)
        qsort(members->items, members->count, sizeof *members->items, compare_ranks);
}

/* 0 if its last writer was in no group, or if it is no store. */
static uint64_t group_size_of(const char *path)
{
    struct store_activity activity;
    return store_peek(path, &activity) ? 0 : activity.counters[COUNTER_RANKS];
}

static bool is_store(const char *folder, const char *name)
{
    char path[PATH_MAX];
    struct store_activity activity;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return store_peek(path, &activity) == CONCORDIA_OK;
}

static int read_folder(const struct replica_set *set, DIR *folder, struct members *members)
{
    bool has_others = false;
    int status = CONCORDIA_OK;
    for (const struct dirent *entry; !status && (entry = readdir(folder));) {
        uint32_t rank;
        if (!rank_of_name(entry->d_name, &rank)) {
            has_others = has_others ||
                         (strncmp(entry->d_name, RANK_NAME_START, strlen(RANK_NAME_START)) != 0 &&
                          is_store(set->path, entry->d_name));
            continue;
        }
        status = add_member(members, set, &rank);
        if (!status && !is_ours(set, rank, group_size_of(members->items[members->count - 1].path)))
            drop_last(members);
    }
    sort(members);
    if (status || members->count > 0)
        return status;
    if (has_others)
        return fail(CONCORDIA_UNSUPPORTED,
                    "%s is a folder of stores, as an adapter keeps, and not a group's; push each "
                    "store in it to a URL of its own",
                    set->path);
    return fail(CONCORDIA_NOT_FOUND, "the folder %s has no store of any rank of ours", set->path);
}

int members_here(const struct replica_set *set, struct members *members)
{
    struct stat info;
    if (stat(set->path, &info) != 0)
        return fail(CONCORDIA_NOT_FOUND, "there is no store at %s", set->path);
    if (!S_ISDIR(info.st_mode))
        return add_member(members, set, NULL);
    DIR *folder = opendir(set->path);
    if (!folder)
        return fail_errno("cannot read the folder %s", set->path);
    int status = read_folder(set, folder, members);
    closedir(folder);
    return status;
}

bool member_is_missing(const struct member *member)
{
    struct store_summary summary;
    if (access(member->path, F_OK) != 0)
        return true;
    /* The counter spares most stores a reading of their journal. */
    return store_peek(member->path, &summary.activity) == CONCORDIA_OK &&
           !summary.activity.writer_alive && summary.activity.counters[COUNTER_SEALED_EPOCH] == 0 &&
           store_inspect(member->path, &summary) == CONCORDIA_OK && summary.sealed.epoch == 0;
}

bool members_are_all_here(const struct replica_set *set)
{
    struct members members = {0};
    bool are_all = members_here(set, &members) == CONCORDIA_OK && members.count > 0;
    for (size_t i = 0; i < members.count; i++)
        are_all = are_all && !member_is_missing(&members.items[i]);
    if (are_all && members.items[0].is_rank) {
        uint64_t size = group_size_of(members.items[0].path), ours = 0;
        for (uint32_t rank = 0; rank < min_u64(size, RANKS_MAX); rank++)
            ours += is_ours(set, rank, size);
        are_all = size > 0 && members.count >= ours;
    }
    members_free(&members);
    return are_all;
}

/* Drops the last member unless it is wanted. A damaged one stays, for its pull to report. */
static int examine_last(const struct replica_set *set, struct s3 *s3, bool every,
                        struct members *members)
{
    struct member *member = &members->items[members->count - 1];
    struct found_manifest found;
    s3->http.location = member->location;
    int status = manifest_get(s3, &found);
    const struct seal *newest = &found.manifest.newest;
    member->held = (struct concordia_point){newest->epoch, newest->step, newest->history};
    member->sealed_wall_ns = newest->wall_ns;
    member->is_set_aside = replica_is_set_aside(member->path, &found.manifest);
    bool is_wanted = (newest->epoch > 0 || status == CONCORDIA_DAMAGED) &&
                     (!member->is_rank || is_ours(set, member->rank, found.manifest.ranks));
    if (!(every ? found.exists : is_wanted))
        drop_last(members);
    return status == CONCORDIA_DAMAGED ? CONCORDIA_OK : status;
}

static int note_rank(void *context, const char *name, uint64_t size)
{
    (void)size;
    uint32_t rank;
    if (names_rank(name, "/", &rank))
        ((bool *)context)[rank] = true;
    return CONCORDIA_OK;
}

static int find_ranks(const struct replica_set *set, struct s3 *s3, bool every,
                      struct members *members)
{
    bool *is_listed = calloc(RANKS_MAX, sizeof *is_listed);
    s3->http.location = set->location;
    int status = is_listed ? s3_list(s3, RANK_NAME_START, note_rank, is_listed) : fail_memory();
    for (uint32_t rank = 0; rank < RANKS_MAX && !status; rank++) {
        if (!is_listed[rank] || (!every && set->listed && !is_ours(set, rank, 0)))
            continue;
        status = add_member(members, set, &rank);
        if (!status)
            status = examine_last(set, s3, every, members);
    }
    free(is_listed);
    return status;
}

/* A URL may have served a single store and a group in turn. */
static void keep_later_shape(struct members *members)
{
    struct member *items = members->items;
    if (members->count < 2 || items[0].is_rank)
        return;
    if (items[1].sealed_wall_ns > items[0].sealed_wall_ns) {
        free(items[0].path);
        memmove(items, items + 1, --members->count * sizeof *items);
        return;
    }
    while (members->count > 1)
        drop_last(members);
}

int members_there(const struct replica_set *set, const struct patience *patience, bool every,
                  struct members *members)
{
    struct s3 s3 = {.http.patience = *patience};
    int status = add_member(members, set, NULL);
    if (!status)
        status = examine_last(set, &s3, every, members);
    bool is_damaged = members->count > 0 && members->items[0].held.epoch == 0;
    if (!status && (every || !is_damaged))
        status = find_ranks(set, &s3, every, members);
    if (!status && !every)
        keep_later_shape(members);
    http_close(&s3.http);
    return status;
}
