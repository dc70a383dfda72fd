#include "store/replica/s3.h"

#include <ctype.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/util.h"

#define FIRST_PAUSE_NS (50 * NS_PER_MS)
#define LONGEST_PAUSE_NS (4 * NS_PER_S)
#define NAP_NS (10 * NS_PER_MS)
#define LISTING_BYTES_MAX (16 * MIB)
#define TOKEN_BYTES 2048
#define TARGET_BYTES (3 * (REPLICA_URL_BYTES + TOKEN_BYTES) + 256)

/* A server may echo credentials in any part of an answer, so only these words are passed on. */
static const struct refusal {
    const char *code;
    int status;
    const char *advice;
} refusals[] = {
    {"NoSuchKey", CONCORDIA_NOT_FOUND, ""},
    {"NoSuchBucket", CONCORDIA_SYSTEM, "; create the bucket first"},
    {"AccessDenied", CONCORDIA_SYSTEM, "; these credentials must list, get, put and delete there"},
    {"InvalidAccessKeyId", CONCORDIA_SYSTEM, "; check AWS_ACCESS_KEY_ID"},
    {"SignatureDoesNotMatch", CONCORDIA_SYSTEM, "; check AWS_SECRET_ACCESS_KEY"},
    {"InvalidToken", CONCORDIA_SYSTEM, "; check AWS_SESSION_TOKEN"},
    {"ExpiredToken", CONCORDIA_SYSTEM, "; AWS_SESSION_TOKEN is read only at the start"},
    {"AuthorizationHeaderMalformed", CONCORDIA_SYSTEM, "; check AWS_REGION"},
    {"PermanentRedirect", CONCORDIA_SYSTEM, "; check AWS_REGION"},
    {"RequestTimeTooSkewed", CONCORDIA_SYSTEM, "; check this machine's clock"},
    {"RequestTimeout", CONCORDIA_BUSY, ""},
    {"IncompleteBody", CONCORDIA_BUSY, ""},
    {"BadDigest", CONCORDIA_BUSY, ""},
    {"SlowDown", CONCORDIA_BUSY, ""},
    {"ConditionalRequestConflict", CONCORDIA_BUSY, ""},
    {"OperationAborted", CONCORDIA_BUSY, ""},
};

struct span {
    const char *start, *end;
};

/* The contents of the first element of that name. False: there is none. */
static bool find_element(struct span within, const char *name, struct span *contents)
{
    char tag[64];
    size_t length = (size_t)snprintf(tag, sizeof tag, "<%s>", name);
    const char *start = memmem(within.start, (size_t)(within.end - within.start), tag, length);
    if (!start)
        return false;
    start += length;
    length = (size_t)snprintf(tag, sizeof tag, "</%s>", name);
    *contents = (struct span){start, memmem(start, (size_t)(within.end - start), tag, length)};
    return contents->end != NULL;
}

static bool element_is(struct span within, const char *name, const char *text)
{
    struct span contents;
    return find_element(within, name, &contents) &&
           (size_t)(contents.end - contents.start) == strlen(text) &&
           memcmp(contents.start, text, strlen(text)) == 0;
}

static struct span span_of(const struct http_answer *answer)
{
    return (struct span){answer->bytes, answer->bytes + answer->length};
}

static int judge(const struct http_answer *answer)
{
    long code = answer->code;
    if (code == 200 || code == 204)
        return CONCORDIA_OK;
    for (const struct refusal *known = refusals; known < refusals + COUNT_OF(refusals); known++)
        if (element_is(span_of(answer), "Code", known->code))
            return fail(known->status, "the server answers %ld, %s%s", code, known->code,
                        known->advice);
    int status = code == 412                                 ? CONCORDIA_LOCKED
                 : code == 501                               ? CONCORDIA_UNSUPPORTED
                 : code >= 500 || code == 408 || code == 429 ? CONCORDIA_BUSY
                                                             : CONCORDIA_SYSTEM;
    return fail(status, "the server answers %ld%s", code,
                code / 100 == 3 ? ", a redirect, which is not followed" : "");
}

/* For a random part of `pause`, so that machines that failed together come back apart. */
static void back_off(const struct patience *patience, uint64_t pause, uint64_t latest)
{
    uint64_t now = clock_now(), end = now + pause / 2 + hash64(&now, sizeof now, 0) % (pause / 2);
    while (clock_now() < min_u64(end, latest) && !(patience->cancelled && *patience->cancelled))
        clock_sleep(NAP_NS);
}

static int insist(struct s3 *s3, const struct http_request *request, struct http_answer *answer)
{
    const struct patience *patience = &s3->http.patience;
    uint64_t give_up_at = min_u64(clock_now() + patience->retry_ns, patience->deadline);
    for (uint64_t pause = FIRST_PAUSE_NS;; pause = min_u64(2 * pause, LONGEST_PAUSE_NS)) {
        int status = patience_check(patience);
        if (!status)
            status = http_perform(&s3->http, request, answer);
        if (!status)
            status = judge(answer);
        if (status != CONCORDIA_BUSY)
            return status;
        back_off(patience, pause, give_up_at);
        if (clock_now() >= give_up_at)
            return CONCORDIA_SYSTEM;
    }
}

static int ask(struct s3 *s3, const char *verb, const char *name,
               const struct http_request *request, struct http_answer *answer)
{
    struct http_answer unwanted = {0};
    int status = insist(s3, request, answer ? answer : &unwanted);
    free(unwanted.bytes);
    if (status)
        return fail(status, "cannot %s %s/%s: %s", verb, s3_url(s3), name, error_message());
    s3->sent_bytes += request->length;
    s3->received_bytes += answer ? answer->length : 0;
    return CONCORDIA_OK;
}

/* As a signature wants it. Returns the new end. */
static char *encode(char *to, const char *text, bool keeps_slashes)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if ((*at < 0x80 && isalnum(*at)) || strchr("-._~", *at) || (*at == '/' && keeps_slashes))
            *to++ = (char)*at;
        else
            to += sprintf(to, "%%%02X", *at);
    *to = '\0';
    return to;
}

static const char *target_of(const struct s3 *s3, const char *name, char target[TARGET_BYTES])
{
    encode(encode(stpcpy(target, "/"), s3->http.location.prefix, true), name, true);
    return target;
}

int s3_get(struct s3 *s3, const char *name, size_t most, struct http_answer *answer)
{
    char target[TARGET_BYTES];
    struct http_request request = {"GET", target_of(s3, name, target), .answer_max = most};
    return ask(s3, "get", name, &request, answer);
}

static int put_if(struct s3 *s3, const char *name, const char *condition, const void *bytes,
                  size_t length)
{
    char target[TARGET_BYTES];
    struct http_request request = {"PUT", target_of(s3, name, target), condition, bytes,
                                   .length = length};
    return ask(s3, "put", name, &request, NULL);
}

int s3_put(struct s3 *s3, const char *name, const void *bytes, size_t length)
{
    return put_if(s3, name, NULL, bytes, length);
}

int s3_replace(struct s3 *s3, const char *name, const char *etag, const void *bytes, size_t length)
{
    char condition[ETAG_BYTES + 16] = "If-None-Match: *";
    if (etag)
        snprintf(condition, sizeof condition, "If-Match: %s", etag);
    int status = CONCORDIA_UNSUPPORTED;
    if (!s3->lacks_conditions && (!etag || *etag))
        status = put_if(s3, name, condition, bytes, length);
    if (status != CONCORDIA_UNSUPPORTED)
        return status == CONCORDIA_NOT_FOUND ? CONCORDIA_LOCKED : status;
    s3->lacks_conditions = true;
    return s3_put(s3, name, bytes, length);
}

int s3_delete(struct s3 *s3, const char *name)
{
    char target[TARGET_BYTES];
    struct http_request request = {"DELETE", .target = target_of(s3, name, target)};
    int status = ask(s3, "delete", name, &request, NULL);
    return status == CONCORDIA_NOT_FOUND ? CONCORDIA_OK : status;
}

/* Undoes the escapes that XML has for ASCII. False: it does not fit. */
static bool copy_text(struct span text, char *to, size_t size)
{
    static const char *const escapes[][2] = {{"&amp;", "&"},   {"&lt;", "<"},   {"&gt;", ">"},
                                             {"&quot;", "\""}, {"&#34;", "\""}, {"&apos;", "'"},
                                             {"&#39;", "'"}};
    if ((size_t)(text.end - text.start) >= size)
        return false;
    while (text.start < text.end) {
        size_t i = 0;
        while (i < COUNT_OF(escapes) &&
               strncmp(text.start, escapes[i][0], strlen(escapes[i][0])) != 0)
            i++;
        *to++ = *(i < COUNT_OF(escapes) ? escapes[i][1] : text.start);
        text.start += i < COUNT_OF(escapes) ? strlen(escapes[i][0]) : 1;
    }
    *to = '\0';
    return true;
}

static int visit_entries(struct span page, const char *kind, const char *field, s3_visitor *visit,
                         void *context)
{
    int status = CONCORDIA_OK;
    for (struct span entry, key, size; !status && find_element(page, kind, &entry);
         page.start = entry.end) {
        if (!find_element(entry, field, &key) || key.start == key.end)
            continue;
        /* The listing stops at slashes, so the last part is the name, however the rest is spelt. */
        const char *slash = memrchr(key.start, '/', (size_t)(key.end - key.start - 1));
        char name[64];
        if (copy_text((struct span){slash ? slash + 1 : key.start, key.end}, name, sizeof name))
            status = visit(context, name,
                           find_element(entry, "Size", &size) ? strtoull(size.start, NULL, 10) : 0);
    }
    return status;
}

/* Leaves in `token` that of the next page, or nothing. */
static int list_page(struct s3 *s3, const char *start, char token[TOKEN_BYTES],
                     struct http_answer *answer)
{
    /* In the order of their names, since older libcurls sign them as they stand. */
    char target[TARGET_BYTES], *end = stpcpy(target, "/?"), next[TOKEN_BYTES] = "";
    if (*token)
        end = stpcpy(encode(stpcpy(end, "continuation-token="), token, false), "&");
    end = stpcpy(end, "delimiter=%2F&list-type=2&prefix=");
    encode(encode(end, s3->http.location.prefix, false), start, false);
    struct http_request request = {"GET", target, .answer_max = LISTING_BYTES_MAX};
    int status = ask(s3, "list", "", &request, answer);
    if (status)
        return status == CONCORDIA_TIMEOUT ? status : CONCORDIA_SYSTEM;
    struct span text;
    if (!strstr(answer->bytes, "ListBucketResult") ||
        (element_is(span_of(answer), "IsTruncated", "true") &&
         (!find_element(span_of(answer), "NextContinuationToken", &text) ||
          !copy_text(text, next, sizeof next) || strcmp(next, token) == 0)))
        return fail(CONCORDIA_SYSTEM, "cannot list %s: the answer is no listing", s3_url(s3));
    memcpy(token, next, sizeof next);
    return CONCORDIA_OK;
}

int s3_list(struct s3 *s3, const char *start, s3_visitor *visit, void *context)
{
    struct http_answer answer = {0};
    char token[TOKEN_BYTES] = "";
    int status;
    do {
        status = list_page(s3, start, token, &answer);
        if (!status)
            status = visit_entries(span_of(&answer), "Contents", "Key", visit, context);
        if (!status)
            status = visit_entries(span_of(&answer), "CommonPrefixes", "Prefix", visit, context);
    } while (!status && *token);
    free(answer.bytes);
    return status;
}
