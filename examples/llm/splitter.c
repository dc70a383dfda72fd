#include "splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <string.h>

#include "allocation.h"
#include "json.h"
#include "messages.h"

#define PLACE "tokenizer.json: pre_tokenizer"
#define MAX_STAGES 8
#define GPT2_WORDS \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

/* Each stage cuts every piece of the one before at the start and end of its pattern's matches. */
struct splitter {
    pcre2_code *stages[MAX_STAGES];
    int stage_count;
};

static _Noreturn void die_of_pcre2(const char *what, int error)
{
    PCRE2_UCHAR message[256];
    pcre2_get_error_message(error, message, sizeof message);
    die("%s: %s", what, (const char *)message);
}

static void add_stage(struct splitter *splitter, const char *pattern)
{
    if (splitter->stage_count == MAX_STAGES)
        die(PLACE ": more than %d stages are not supported", MAX_STAGES);
    int error;
    PCRE2_SIZE offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED,
                                     PCRE2_UTF | PCRE2_UCP, &error, &offset, NULL);
    if (!code)
        die_of_pcre2(PLACE ": its pattern is not supported", error);
    splitter->stages[splitter->stage_count++] = code;
}

static void read_stage(struct splitter *splitter, const json_t *stage)
{
    const char *type = member_text(stage, "type");
    if (strcmp(type, "Digits") == 0) {
        add_stage(splitter,
                  json_is_true(member(stage, "individual_digits")) ? "\\p{N}" : "\\p{N}+");
    } else if (strcmp(type, "Split") == 0) {
        require_text(PLACE, stage, "behavior", "Isolated");
        require_unset(PLACE, stage, "invert");
        const char *pattern = member_text(member(stage, "pattern"), "Regex");
        if (!*pattern)
            die(PLACE ": a Split without a Regex is not supported");
        add_stage(splitter, pattern);
    } else {
        die(PLACE ": type \"%s\" is not supported before ByteLevel", type);
    }
}

struct splitter *splitter_create(const json_t *pre_tokenizer)
{
    struct splitter *splitter = allocate(1, sizeof *splitter);
    const json_t *stages = member(pre_tokenizer, "pretokenizers");
    size_t count = json_array_size(stages);
    const json_t *last = count ? json_array_get(stages, count - 1) : pre_tokenizer;
    require_text(PLACE, last, "type", "ByteLevel");
    require_unset(PLACE, last, "add_prefix_space");
    for (size_t i = 0; i + 1 < count; i++)
        read_stage(splitter, json_array_get(stages, i));
    if (!json_is_false(member(last, "use_regex")))
        add_stage(splitter, GPT2_WORDS);
    return splitter;
}

void splitter_destroy(struct splitter *splitter)
{
    for (int i = 0; splitter && i < splitter->stage_count; i++)
        pcre2_code_free(splitter->stages[i]);
    free(splitter);
}

struct split {
    const struct splitter *splitter;
    const char *text;
    char *subject; /* what the patterns see of it */
    word_visitor *visit;
    void *context;
};

static void run_stage(const struct split *split, int stage, size_t offset, size_t length)
{
    if (length == 0)
        return;
    if (stage == split->splitter->stage_count) {
        split->visit(split->context, split->text + offset, length);
        return;
    }
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    if (!match)
        die("out of memory");
    const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(match);
    for (size_t done = 0; done < length;) {
        /* The first match has checked the whole piece's UTF-8. */
        int found =
            pcre2_match(split->splitter->stages[stage], (PCRE2_SPTR)split->subject + offset, length,
                        done, PCRE2_NOTEMPTY | (done ? PCRE2_NO_UTF_CHECK : 0), match, NULL);
        if (found < PCRE2_ERROR_NOMATCH)
            die_of_pcre2("cannot split a prompt", found);
        size_t start = found < 0 ? length : bounds[0], end = found < 0 ? length : bounds[1];
        run_stage(split, stage + 1, offset + done, start - done);
        run_stage(split, stage + 1, offset + start, end - start);
        done = end;
    }
    pcre2_match_data_free(match);
}

void splitter_run(const struct splitter *splitter, const char *text, size_t length,
                  word_visitor *visit, void *context)
{
    struct split split = {splitter, text, format_text("%.*s", (int)length, text), visit, context};
    /* PCRE2 takes U+180E for a space, and Unicode does not. U+200B is of its class and length. */
    static const unsigned char stand_in[] = {0xe2, 0x80, 0x8b};
    for (char *at = split.subject; (at = strstr(at, "\u180e"));)
        memcpy(at, stand_in, sizeof stand_in);
    run_stage(&split, 0, 0, length);
    free(split.subject);
}
