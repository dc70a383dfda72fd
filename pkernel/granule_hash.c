#include "pkernel/granule_hash.h"

#include <pthread.h>
#include <string.h>

#include "base/error.h"
#include "pkernel/plan.h"

static struct hash128 key_words[GRANULE_MAX / WORD_BYTES];
static int key_status;

static void draw_key(void)
{
    key_status = random_fill(key_words, sizeof key_words);
}

int granule_hash_key(const void **key)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, draw_key);
    *key = key_words;
    return key_status ? fail(key_status, "cannot get random bytes for the hash key") : CONCORDIA_OK;
}

static unsigned __int128 term(const char *bytes, size_t length, struct hash128 key)
{
    struct hash128 word = {0};
    memcpy(&word, bytes, length);
    return (unsigned __int128)(word.low + key.low) * (word.high + key.high);
}

struct hash128 granule_hash(const void *bytes, size_t length)
{
    const char *words = bytes;
    size_t count = length / WORD_BYTES;
    unsigned __int128 sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += term(words + i * WORD_BYTES, WORD_BYTES, key_words[i]);
    if (length % WORD_BYTES)
        sum += term(words + count * WORD_BYTES, length % WORD_BYTES, key_words[count]);
    return (struct hash128){(uint64_t)sum, (uint64_t)(sum >> 64)};
}
