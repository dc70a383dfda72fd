/* The ranks of a group as threads of a test, so that it can move each at its own pace. */
#ifndef TESTS_GROUP_PARTY_H
#define TESTS_GROUP_PARTY_H

#include <pthread.h>

#include "base/error.h"
#include "tests/core/fixture.h"

#define PARTY_MAX 4
#define STATE_WORDS 2048

enum way {
    BY_FOLDER,
    BY_GATHER, /* and each rank has a folder of its own */
    WAY_COUNT
};

struct member {
    struct party *party;
    uint32_t rank;
    bool stays_away;
    const char *identity; /* NULL: the usual */
    uint64_t flags;

    concordia_store *store;
    int status;
    char message[ERROR_MESSAGE_MAX];
    struct concordia_point point; /* as restored, or as last found */
    uint64_t state[STATE_WORDS];
};

struct party {
    enum way way;
    uint32_t size;
    uint64_t timeout_ms, capacity;
    bool on_disk;
    bool by_last_name; /* its folder is named as from the current one */
    uint64_t salt;     /* of the states that it commits from now on */
    struct member members[PARTY_MAX];

    pthread_barrier_t barrier;
    unsigned char gathered[PARTY_MAX * 64];
    unsigned gathers;
};

#define EACH_MEMBER(member, party)                                                                 \
    for (struct member * (member) = (party)->members; (member) < (party)->members + (party)->size; \
         (member)++)

const char *member_folder(const struct member *member);
const char *member_path(const struct member *member);

/* These leave each rank's outcome in its member. */
void member_open(struct member *member);
void party_try_open(struct party *party);
void party_find_cut(struct party *party);

void party_close(struct party *party);

/* Closes what is open, and expects every rank to restore exactly this step; 0 is a cold start. */
void party_expect_resume(struct party *party, uint64_t step, uint64_t salt);

int member_try_step(struct member *member, uint64_t step);
void member_steps(struct member *member, uint64_t first, uint64_t last);
void party_steps(struct party *party, uint64_t first, uint64_t last);

void member_expect_state(const struct member *member, uint64_t step, uint64_t salt);

#endif
