#include "interpose/replay/digest.h"

#include "base/util.h"
#include "interpose/memory/referents.h"

#define WORD sizeof(uint64_t)
#define PIECE_WORDS 512

static uint64_t word_at(const char *words, size_t index)
{
    uint64_t word;
    memcpy(&word, words + index * WORD, WORD);
    return word;
}

static size_t find_suspect(const struct referent_bounds *bounds, const char *words, size_t count)
{
    size_t index = 0;
    while (index < count && !may_have_referent(bounds, word_at(words, index)))
        index++;
    return index;
}

/* The same in every run, and unlike any data but by chance. */
static uint64_t translate(uint64_t word, struct findings *found)
{
    struct referent referent = referent_of(word);
    found->host_address |= referent.kind == REFERENT_PINNED;
    if (referent.kind != REFERENT_ALLOCATION && referent.kind != REFERENT_RESERVED)
        return word;
    found->device_address = true;
    return hash64(&referent.offset, sizeof referent.offset, referent.id);
}

static void digest_piece(uint64_t *digest, const char *words, size_t count,
                         const struct referent_bounds *bounds, struct findings *found)
{
    uint64_t translated[PIECE_WORDS];
    size_t first = find_suspect(bounds, words, count);
    if (first < count) {
        memcpy(translated, words, count * WORD);
        for (size_t i = first; i < count; i++)
            if (may_have_referent(bounds, translated[i]))
                translated[i] = translate(translated[i], found);
        words = (const char *)translated;
    }
    *digest = hash64(words, count * WORD, *digest);
}

static struct findings digest_within(struct referent_bounds bounds, uint64_t *digest,
                                     const void *bytes, size_t length, uint64_t address)
{
    struct findings found = {0};
    const char *at = bytes, *end = at + length;
    size_t head = min_u64(length, -address % WORD);
    if (head)
        *digest = hash64(at, head, *digest);
    at += head;
    for (size_t count; (count = min_u64((size_t)(end - at) / WORD, PIECE_WORDS));
         at += count * WORD)
        digest_piece(digest, at, count, &bounds, &found);
    if (at < end)
        *digest = hash64(at, (size_t)(end - at), *digest);
    return found;
}

struct findings digest_bytes(uint64_t *digest, const void *bytes, size_t length, uint64_t address)
{
    return digest_within(referent_bounds(), digest, bytes, length, address);
}

void digest_literally(uint64_t *digest, const void *bytes, size_t length, uint64_t address)
{
    digest_within((struct referent_bounds){0}, digest, bytes, length, address);
}

uint64_t digest_meaning(const void *bytes, size_t length)
{
    struct referent_bounds bounds = referent_bounds();
    uint64_t digest = 0;
    if (find_suspect(&bounds, bytes, length / WORD) == length / WORD)
        return 0;
    return digest_bytes(&digest, bytes, length, 0).device_address ? digest : 0;
}
