#include "store/replica/http.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <md5.h>
#include <stdio.h>
#include <strings.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/library.h"
#include "base/util.h"

/* The first whose signatures take in a payload hash that the caller gives. */
#define OLDEST_VERSION 0x075700
#define OLDEST_VERSION_TEXT "7.87"
#define REFUSAL_BYTES_MAX (64 * KIB)

/* The header wraps these to count their arguments. */
#undef curl_easy_setopt
#undef curl_easy_getinfo

#define ENTRY_POINTS(X)   \
    X(curl_global_init)   \
    X(curl_version_info)  \
    X(curl_easy_init)     \
    X(curl_easy_reset)    \
    X(curl_easy_setopt)   \
    X(curl_easy_perform)  \
    X(curl_easy_getinfo)  \
    X(curl_easy_strerror) \
    X(curl_easy_cleanup)  \
    X(curl_slist_append)  \
    X(curl_slist_free_all)

static struct {
    ENTRY_POINTS(LIBRARY_POINTER)
} lib;

struct transfer {
    const struct patience *patience;
    const struct http_request *request;
    struct http_answer *answer;
    size_t sent;
    bool overflowed;
    uint64_t moved, moved_at;
};

static void start(void)
{
    lib.curl_global_init(CURL_GLOBAL_DEFAULT);
}

static struct library library = {
    "libcurl.so.4", "for replicas", {ENTRY_POINTS(LIBRARY_ENTRY)}, .start = start};

int http_check(void)
{
    int status = library_load(&library);
    if (status)
        return status;
    const curl_version_info_data *version = lib.curl_version_info(CURLVERSION_FIRST);
    if (version->version_num < OLDEST_VERSION)
        return fail(CONCORDIA_UNSUPPORTED,
                    "replicas need libcurl " OLDEST_VERSION_TEXT " or later, and this is %s",
                    version->version);
    return CONCORDIA_OK;
}

static bool has_ended(const struct patience *patience)
{
    return (patience->cancelled && *patience->cancelled) ||
           (patience->is_interrupted && patience->is_interrupted()) ||
           clock_now() >= patience->deadline;
}

int patience_check(const struct patience *patience)
{
    return has_ended(patience) ? fail(CONCORDIA_TIMEOUT, "the time ran out, or it was interrupted")
                               : CONCORDIA_OK;
}

static size_t give_body(char *bytes, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    size_t length = min_u64(size * count, transfer->request->length - transfer->sent);
    memcpy(bytes, (const char *)transfer->request->body + transfer->sent, length);
    transfer->sent += length;
    return length;
}

/* For when a kept connection turns out to be closed. */
static int rewind_body(void *context, curl_off_t offset, int origin)
{
    ((struct transfer *)context)->sent = (size_t)offset;
    return origin == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_CANTSEEK;
}

static size_t take_body(char *bytes, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    struct http_answer *answer = transfer->answer;
    size_t length = size * count, total = answer->length + length;
    transfer->overflowed = total > max_u64(transfer->request->answer_max, REFUSAL_BYTES_MAX);
    if (transfer->overflowed || !array_reserve(&answer->bytes, &answer->capacity, total + 1, 1))
        return 0;
    memcpy(answer->bytes + answer->length, bytes, length);
    answer->bytes[answer->length = total] = '\0';
    return length;
}

static size_t take_header(char *line, size_t size, size_t count, void *context)
{
    static const char name[] = "etag:";
    char *etag = ((struct transfer *)context)->answer->etag;
    size_t length = size * count, kept = 0;
    if (length < sizeof name || length >= ETAG_BYTES || strncasecmp(line, name, strlen(name)) != 0)
        return length;
    for (size_t i = strlen(name); i < length; i++)
        if (line[i] > ' ')
            etag[kept++] = line[i];
    etag[kept] = '\0';
    return length;
}

/* libcurl calls this at least once a second. */
static int watch(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_put,
                 curl_off_t put)
{
    (void)to_get, (void)to_put;
    struct transfer *transfer = context;
    if ((uint64_t)(got + put) != transfer->moved) {
        transfer->moved = (uint64_t)(got + put);
        transfer->moved_at = clock_now();
    }
    return has_ended(transfer->patience) ||
           clock_now() - transfer->moved_at > transfer->patience->stall_ns;
}

/* A supervisor starts programs meanwhile, which must not inherit the connection. */
static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
    (void)context, (void)purpose;
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

static bool add_header(struct curl_slist **headers, const char *name, const char *value)
{
    char *line;
    if (!value)
        return true;
    if (asprintf(&line, "%s%s", name, value) < 0)
        return false;
    struct curl_slist *longer = lib.curl_slist_append(*headers, line);
    free(line);
    if (longer)
        *headers = longer;
    return longer != NULL;
}

#define DIGEST_TEXT_BYTES 25

/*
 * The body's MD5 in base 64, or NULL if there is no body. Without it a server may store what has
 * arrived of an upload that is cut off: SeaweedFS puts nothing in place of the old manifest.
 */
static const char *digest_of(const struct http_request *request, char text[DIGEST_TEXT_BYTES])
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    if (!request->body)
        return NULL;
    uint8_t digest[MD5_DIGEST_LENGTH + 1] = {0};
    MD5_CTX context;
    MD5Init(&context);
    MD5Update(&context, request->body, request->length);
    MD5Final(digest, &context);
    char *end = text;
    for (size_t bit = 0; bit / 8 < MD5_DIGEST_LENGTH; bit += 6)
        *end++ = digits[(digest[bit / 8] << 8 | digest[bit / 8 + 1]) >> (10 - bit % 8) & 63];
    memcpy(end, "==", sizeof "==");
    return text;
}

/* Certificates are verified and redirects are not followed, as libcurl has it by default. */
static bool configure(CURL *handle, const struct location *location, const char *url,
                      struct curl_slist *headers, struct transfer *transfer)
{
    const struct http_request *request = transfer->request;
#define SET(option, value) (lib.curl_easy_setopt(handle, CURLOPT_##option, value) == CURLE_OK)
    if (location->authorities && SET(CAINFO, location->authorities))
        (void)SET(CAPATH, NULL); /* the bundle is all that is trusted */
    return SET(URL, url) && SET(CUSTOMREQUEST, request->method) && SET(HTTPHEADER, headers) &&
           SET(AWS_SIGV4, location->signing) && SET(USERNAME, location->key) &&
           SET(PASSWORD, location->secret) && SET(NOSIGNAL, 1L) &&
           SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) && SET(OPENSOCKETFUNCTION, open_socket) &&
           SET(WRITEFUNCTION, take_body) && SET(WRITEDATA, transfer) &&
           SET(HEADERFUNCTION, take_header) && SET(HEADERDATA, transfer) && SET(NOPROGRESS, 0L) &&
           SET(XFERINFOFUNCTION, watch) && SET(XFERINFODATA, transfer) &&
           (!request->body ||
            (SET(UPLOAD, 1L) && SET(INFILESIZE_LARGE, (curl_off_t)request->length) &&
             SET(READFUNCTION, give_body) && SET(READDATA, transfer) &&
             SET(SEEKFUNCTION, rewind_body) && SET(SEEKDATA, transfer)));
#undef SET
}

static int judge(CURLcode result, const struct transfer *transfer)
{
    switch (result) {
    case CURLE_OK:
        return CONCORDIA_OK;
    case CURLE_ABORTED_BY_CALLBACK:
        return has_ended(transfer->patience) ? patience_check(transfer->patience)
                                             : fail(CONCORDIA_BUSY, "the server does not answer");
    case CURLE_WRITE_ERROR:
        return transfer->overflowed ? fail(CONCORDIA_DAMAGED, "it is longer than it can be")
                                    : fail_memory();
    case CURLE_PEER_FAILED_VERIFICATION:
        return fail(CONCORDIA_SYSTEM, "the server's certificate cannot be verified; AWS_CA_BUNDLE "
                                      "can name the authority that signed it");
    case CURLE_SSL_CACERT_BADFILE:
        return fail(CONCORDIA_SYSTEM, "the authorities' certificates cannot be read; AWS_CA_BUNDLE "
                                      "can name a file of them");
    default:
        return fail(CONCORDIA_BUSY, "%s", lib.curl_easy_strerror(result));
    }
}

int http_perform(struct http *http, const struct http_request *request, struct http_answer *answer)
{
    int status = http_check();
    if (status)
        return status;
    if (!array_reserve(&answer->bytes, &answer->capacity, 1, 1) ||
        (!http->handle && !(http->handle = lib.curl_easy_init())))
        return fail_memory();
    *answer = (struct http_answer){.bytes = answer->bytes, .capacity = answer->capacity};
    answer->bytes[0] = '\0';

    char *url, digest[DIGEST_TEXT_BYTES];
    if (asprintf(&url, "%s%s", http->location.bucket, request->target) < 0)
        return fail_memory();
    struct transfer transfer = {&http->patience, request, answer, .moved_at = clock_now()};
    struct curl_slist *headers = NULL;
    if (!add_header(&headers, "x-amz-content-sha256: ", "UNSIGNED-PAYLOAD") ||
        !add_header(&headers, "x-amz-security-token: ", http->location.token) ||
        !add_header(&headers, "Content-MD5: ", digest_of(request, digest)) ||
        !add_header(&headers, "", request->condition))
        status = fail_memory();
    else if (!configure(http->handle, &http->location, url, headers, &transfer))
        status = fail(CONCORDIA_UNSUPPORTED, "this libcurl cannot make signed requests");
    else
        status = judge(lib.curl_easy_perform(http->handle), &transfer);
    lib.curl_easy_getinfo(http->handle, CURLINFO_RESPONSE_CODE, &answer->code);
    lib.curl_easy_reset(http->handle);
    lib.curl_slist_free_all(headers);
    free(url);
    return status;
}

void http_close(struct http *http)
{
    if (http->handle)
        lib.curl_easy_cleanup(http->handle);
    http->handle = NULL;
}
