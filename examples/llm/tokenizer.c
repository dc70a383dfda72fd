#include "tokenizer.h"

#include <stdlib.h>
#include <string.h>

#include "allocation.h"
#include "arithmetic.h"
#include "json.h"
#include "messages.h"
#include "splitter.h"

#define FILE_NAME "tokenizer.json"
#define ALPHABET_END 324 /* past the last character that stands for a byte */

/* jansson's objects serve as hash tables. */
struct tokenizer {
    json_t *json;  /* NULL when bytes are tokens */
    json_t *ids;   /* spelling: id */
    json_t *ranks; /* "left right": the place of that merge in the list */
    const json_t *added;
    const char **spellings; /* [id] */
    const json_t **added_by_id;
    struct splitter *splitter;
    struct tokens prefix;
    bool whole_words; /* a word of the vocabulary needs no merging */
    int vocabulary;

    /* The vocabulary spells each byte as a printable character. */
    char letters[256][3];
    unsigned char bytes[ALPHABET_END];
};

static void make_alphabet(struct tokenizer *t)
{
    for (int byte = 0, spare = 256; byte < 256; byte++) {
        bool printable = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
        int code = printable ? byte : spare++;
        t->bytes[code] = (unsigned char)byte;
        t->letters[byte][0] = (char)(code < 0x80 ? code : 0xc0 | code >> 6);
        t->letters[byte][1] = (char)(code < 0x80 ? 0 : 0x80 | (code & 0x3f));
    }
}

static int read_id(const struct tokenizer *t, const json_t *value, const char *token)
{
    int id;
    if (!read_integer(value, 0, t->vocabulary - 1, &id))
        die(FILE_NAME ": the token \"%s\" has no id below the model's vocab_size of %d", token,
            t->vocabulary);
    return id;
}

static void read_vocabulary(struct tokenizer *t, const json_t *model)
{
    const char *spelling;
    json_t *id;
    t->ids = member(model, "vocab");
    if (json_object_size(t->ids) == 0)
        die(FILE_NAME " has no vocab");
    t->spellings = allocate(t->vocabulary, sizeof *t->spellings);
    json_object_foreach(t->ids, spelling, id) t->spellings[read_id(t, id, spelling)] = spelling;
}

/* A merge is written as "left right", or as ["left", "right"]. */
static void read_merges(struct tokenizer *t, const json_t *merges)
{
    t->ranks = json_object();
    for (size_t rank = 0; rank < json_array_size(merges); rank++) {
        json_t *merge = json_array_get(merges, rank);
        const char *left = json_string_value(merge), *right = NULL;
        if (!left && json_unpack(merge, "[ss!]", &left, &right) != 0)
            die(FILE_NAME ": merge %zu is not a pair of tokens", rank + 1);
        char *key = right ? format_text("%s %s", left, right) : format_text("%s", left);
        if (json_object_set_new(t->ranks, key, json_integer((json_int_t)rank)) != 0)
            die("out of memory");
        free(key);
    }
}

static void read_added_tokens(struct tokenizer *t)
{
    t->added = member(t->json, "added_tokens");
    t->added_by_id = allocate(t->vocabulary, sizeof(json_t *));
    for (size_t i = 0; i < json_array_size(t->added); i++) {
        const json_t *token = json_array_get(t->added, i);
        require_unset(FILE_NAME ": added_tokens", token, "single_word");
        require_unset(FILE_NAME ": added_tokens", token, "lstrip");
        require_unset(FILE_NAME ": added_tokens", token, "rstrip");
        t->added_by_id[read_id(t, member(token, "id"), member_text(token, "content"))] = token;
    }
}

/* Of all that a post-processor can do, only putting tokens before the text changes the ids. */
static void read_post_processor(struct tokenizer *t, const json_t *processor)
{
    const json_t *steps = member(processor, "processors"), *pieces = member(processor, "single");
    for (size_t i = 0; i < json_array_size(steps); i++)
        read_post_processor(t, json_array_get(steps, i));
    if (!processor || steps || strcmp(member_text(processor, "type"), "ByteLevel") == 0)
        return;
    require_text(FILE_NAME ": post_processor", processor, "type", "TemplateProcessing");
    for (size_t i = 0; i < json_array_size(pieces); i++) {
        const json_t *special = member(json_array_get(pieces, i), "SpecialToken");
        if ((special == NULL) != (i + 1 == json_array_size(pieces)))
            die(FILE_NAME ": a post_processor that adds tokens after the text is not supported");
        const char *name = member_text(special, "id");
        const json_t *ids = member(member(member(processor, "special_tokens"), name), "ids");
        for (size_t k = 0; k < json_array_size(ids); k++)
            tokens_add(&t->prefix, read_id(t, json_array_get(ids, k), name));
    }
}

struct tokenizer *tokenizer_create(const char *folder, int vocabulary)
{
    struct tokenizer *t = allocate(1, sizeof *t);
    t->vocabulary = vocabulary;
    if (!folder)
        return t;
    t->json = read_json(folder, FILE_NAME);
    const json_t *model = member(t->json, "model");
    require_text(FILE_NAME ": model", model, "type", "BPE");
    const char *const unsupported[] = {"byte_fallback", "dropout", "unk_token",
                                       "continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < COUNT_OF(unsupported); i++)
        require_unset(FILE_NAME, model, unsupported[i]);
    require_unset(FILE_NAME, t->json, "normalizer");

    t->splitter = splitter_create(member(t->json, "pre_tokenizer"));
    t->whole_words = json_is_true(member(model, "ignore_merges"));
    make_alphabet(t);
    read_vocabulary(t, model);
    read_merges(t, member(model, "merges"));
    read_added_tokens(t);
    read_post_processor(t, member(t->json, "post_processor"));
    return t;
}

void tokenizer_destroy(struct tokenizer *t)
{
    splitter_destroy(t->splitter);
    json_decref(t->ranks);
    json_decref(t->json);
    free(t->spellings);
    free(t->added_by_id);
    free(t->prefix.ids);
    free(t);
}

/* -1 if the vocabulary lacks it. */
static int find_id(const struct tokenizer *t, const char *spelling)
{
    const json_t *id = json_object_get(t->ids, spelling);
    return id ? (int)json_number_value(id) : -1;
}

/* A token within a word, and what would come of merging it with the next. */
struct part {
    int id, merged_id;
    json_int_t rank; /* -1: they do not merge */
};

static void find_merge(const struct tokenizer *t, struct part *part, const struct part *end)
{
    part->rank = -1;
    if (part + 1 >= end)
        return;
    const char *left = t->spellings[part[0].id], *right = t->spellings[part[1].id];
    char *pair = format_text("%s %s", left, right), *merged = format_text("%s%s", left, right);
    const json_t *rank = json_object_get(t->ranks, pair);
    if (rank && (part->merged_id = find_id(t, merged)) < 0)
        die(FILE_NAME ": the merge \"%s\" makes a token that is not in the vocab", pair);
    if (rank)
        part->rank = json_integer_value(rank);
    free(pair);
    free(merged);
}

/* Applies the earliest merge of the list, leftmost first, until none fits. Returns the new end. */
static struct part *merge_parts(const struct tokenizer *t, struct part *parts, struct part *end)
{
    for (struct part *part = parts; part < end; part++)
        find_merge(t, part, end);
    for (;;) {
        struct part *best = NULL;
        for (struct part *part = parts; part < end; part++)
            if (part->rank >= 0 && (!best || part->rank < best->rank))
                best = part;
        if (!best)
            return end;
        best->id = best->merged_id;
        memmove(best + 1, best + 2, (size_t)(end - best - 2) * sizeof *best);
        end--;
        find_merge(t, best, end);
        if (best > parts)
            find_merge(t, best - 1, end);
    }
}

struct encoding {
    const struct tokenizer *tokenizer;
    struct tokens *out;
};

static void add_word(void *context, const char *word, size_t length)
{
    const struct encoding *encoding = context;
    const struct tokenizer *t = encoding->tokenizer;
    char *spelling = allocate(2 * length + 1, 1), *next = spelling;
    struct part *parts = allocate(length, sizeof *parts), *end = parts;
    for (size_t i = 0; i < length; i++) {
        const char *letter = t->letters[(unsigned char)word[i]];
        next = stpcpy(next, letter);
        /* Like Hugging Face's tokenizers, drop a byte that the vocabulary lacks. */
        if ((end->id = find_id(t, letter)) >= 0)
            end++;
    }
    if (t->whole_words && find_id(t, spelling) >= 0) {
        tokens_add(encoding->out, find_id(t, spelling));
    } else {
        end = merge_parts(t, parts, end);
        for (const struct part *part = parts; part < end; part++)
            tokens_add(encoding->out, part->id);
    }
    free(parts);
    free(spelling);
}

/* The length of the longest added token that `text` starts with, or 0. */
static size_t match_added_token(const struct tokenizer *t, const char *text, bool specials, int *id)
{
    size_t longest = 0;
    for (size_t i = 0; i < json_array_size(t->added); i++) {
        const json_t *token = json_array_get(t->added, i);
        const char *content = member_text(token, "content");
        size_t length = strlen(content);
        if (length > longest && strncmp(text, content, length) == 0 &&
            (specials || !json_is_true(member(token, "special")))) {
            longest = length;
            *id = read_id(t, member(token, "id"), content);
        }
    }
    return longest;
}

void tokenizer_add_text(const struct tokenizer *t, const char *text, bool specials,
                        struct tokens *out)
{
    while (*text && !t->json)
        tokens_add(out, (unsigned char)*text++);
    while (*text) {
        size_t plain = 0, added = 0;
        int id = 0;
        while (text[plain] && !(added = match_added_token(t, text + plain, specials, &id)))
            plain++;
        splitter_run(t->splitter, text, plain, add_word, &(struct encoding){t, out});
        if (added)
            tokens_add(out, id);
        text += plain + added;
    }
}

void tokenizer_add_prompt(const struct tokenizer *t, const char *text, struct tokens *out)
{
    for (int i = 0; i < t->prefix.count; i++)
        tokens_add(out, t->prefix.ids[i]);
    tokenizer_add_text(t, text, true, out);
}

static void print_spelling(const struct tokenizer *t, const char *spelling, FILE *file)
{
    for (const unsigned char *at = (const unsigned char *)spelling; *at; at++) {
        /* Letters take one or two bytes of UTF-8. Anything else stands for itself. */
        int code = (*at & 0xe0) == 0xc0 ? (at[0] & 0x1f) << 6 | (at[1] & 0x3f) : ALPHABET_END;
        if (code < ALPHABET_END) {
            fputc(t->bytes[code], file);
            at++;
        } else {
            fputc(*at, file);
        }
    }
}

void tokenizer_print(const struct tokenizer *t, int id, FILE *file)
{
    static const char stand_ins[] = "abcdefghijklmnopqrstuvwxyz      ";
    if (!t->json)
        fputc(id >= ' ' && id <= '~' ? id : stand_ins[id % (sizeof stand_ins - 1)], file);
    else if (t->added_by_id[id] && !json_is_true(member(t->added_by_id[id], "special")))
        fputs(member_text(t->added_by_id[id], "content"), file);
    else if (!t->added_by_id[id] && t->spellings[id])
        print_spelling(t, t->spellings[id], file);
}
