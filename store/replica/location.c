#include "store/replica/location.h"

#include <stdio.h>
#include <unistd.h>

#include "base/error.h"
#include "base/util.h"

#define SCHEME "s3://"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
#define BUCKET_MAX 63
#define REGION_MAX 63
#define URL_MAX 700
#define ENDPOINT_MAX 400
#define TELLING_LENGTH 16 /* a shorter credential may be part of a name by chance */

struct variable {
    const char *name, *value;
};

static struct variable first_set(const char *name, const char *other)
{
    const char *value = secure_getenv(name);
    if ((!value || !*value) && other)
        value = secure_getenv(name = other);
    return (struct variable){name, value && *value ? value : NULL};
}

static bool has_controls(const char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == '\x7f')
            return true;
    return false;
}

static bool consists_of(const char *text, const char *characters)
{
    return text[strspn(text, characters)] == '\0';
}

static int read_credential(const char *name, bool is_required, const char **value)
{
    *value = first_set(name, NULL).value;
    if (!*value && is_required)
        return fail(CONCORDIA_INVALID, "%s is not set, and a replica needs it", name);
    if (*value && has_controls(*value))
        return fail(CONCORDIA_INVALID, "%s holds a line break or another control character", name);
    return CONCORDIA_OK;
}

static bool holds_credential(const char *text, const struct location *location)
{
    const char *credentials[] = {location->key, location->secret, location->token};
    for (size_t i = 0; i < COUNT_OF(credentials); i++)
        if (credentials[i] && strlen(credentials[i]) >= TELLING_LENGTH &&
            strstr(text, credentials[i]))
            return true;
    return strpbrk(text, "@?") != NULL;
}

static int fail_credential(const char *what)
{
    return fail(CONCORDIA_INVALID,
                "%s must hold no credentials, \"@\" or \"?\"; give credentials in "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
                what);
}

/* Servers and proxies fold these away, each in its own manner. */
static bool has_odd_part(const char *prefix)
{
    for (const char *part = prefix; *part; part = strchr(part, '/') + 1)
        if (part[strspn(part, ".")] == '/' && strspn(part, ".") <= 2)
            return true;
    return false;
}

static int read_url(const char *url, struct location *location, char bucket[BUCKET_MAX + 1])
{
    if (holds_credential(url, location))
        return fail_credential("a replica's URL");
    size_t length = strlen(url);
    if (length > URL_MAX)
        return fail(CONCORDIA_INVALID, "a replica's URL must be at most %d bytes long", URL_MAX);
    bool has_scheme = strncmp(url, SCHEME, strlen(SCHEME)) == 0;
    const char *name = has_scheme ? url + strlen(SCHEME) : "";
    size_t name_length = strspn(name, NAME_CHARACTERS ".");
    if (name_length == 0 || name_length > BUCKET_MAX || name[0] == '.' ||
        (name[name_length] && name[name_length] != '/') || has_controls(url))
        return fail(CONCORDIA_INVALID, "a replica's URL must be of the form s3://BUCKET/PREFIX; a "
                                       "server's address goes in AWS_ENDPOINT_URL");
    snprintf(bucket, BUCKET_MAX + 1, "%.*s", (int)name_length, name);
    while (url[length - 1] == '/')
        length--;
    snprintf(location->url, sizeof location->url, "%.*s", (int)length, url);
    const char *prefix = name + name_length + 1;
    if (prefix < url + length)
        snprintf(location->prefix, sizeof location->prefix, "%.*s/", (int)(url + length - prefix),
                 prefix);
    if (has_odd_part(location->prefix))
        return fail(CONCORDIA_INVALID, "no part of a replica's URL may be empty, \".\" or \"..\"");
    return CONCORDIA_OK;
}

static int use_endpoint(struct location *location, struct variable endpoint, const char *bucket)
{
    const char *address = endpoint.value;
    if (holds_credential(address, location))
        return fail_credential(endpoint.name);
    size_t length = strlen(address);
    size_t scheme = strncmp(address, "https://", 8) == 0  ? 8
                    : strncmp(address, "http://", 7) == 0 ? 7
                                                          : 0;
    while (length > scheme && address[length - 1] == '/')
        length--;
    if (scheme == 0 || length == scheme || length > ENDPOINT_MAX ||
        !consists_of(address, NAME_CHARACTERS ".:/[]"))
        return fail(CONCORDIA_INVALID, "%s must be of the form https://HOST:PORT", endpoint.name);
    snprintf(location->bucket, sizeof location->bucket, "%.*s/%s", (int)length, address, bucket);
    return CONCORDIA_OK;
}

static void use_aws(struct location *location, const char *region, const char *bucket)
{
    const char *domain = strncmp(region, "cn-", 3) == 0 ? "amazonaws.com.cn" : "amazonaws.com";
    if (strchr(bucket, '.')) /* as a host's name, it would match no certificate */
        snprintf(location->bucket, sizeof location->bucket, "https://s3.%s.%s/%s", region, domain,
                 bucket);
    else
        snprintf(location->bucket, sizeof location->bucket, "https://%s.s3.%s.%s", bucket, region,
                 domain);
}

static int read_server(struct location *location, const char *bucket)
{
    struct variable region = first_set("AWS_REGION", "AWS_DEFAULT_REGION");
    struct variable endpoint = first_set("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");
    if (!region.value)
        region.value = "us-east-1";
    if (strlen(region.value) > REGION_MAX || !consists_of(region.value, NAME_CHARACTERS) ||
        holds_credential(region.value, location))
        return fail(CONCORDIA_INVALID, "%s must be a region, such as us-east-1", region.name);
    snprintf(location->signing, sizeof location->signing, "aws:amz:%s:s3", region.value);
    location->authorities = first_set("AWS_CA_BUNDLE", NULL).value;
    if (location->authorities && access(location->authorities, R_OK) != 0)
        return fail(CONCORDIA_INVALID, "AWS_CA_BUNDLE names no file that can be read");
    if (endpoint.value)
        return use_endpoint(location, endpoint, bucket);
    use_aws(location, region.value, bucket);
    return CONCORDIA_OK;
}

int location_read(const char *url, struct location *location)
{
    *location = (struct location){0};
    char bucket[BUCKET_MAX + 1];
    int status = read_url(url, location, bucket); /* a wrong one is the likelier mistake */
    if (!status)
        status = read_credential("AWS_ACCESS_KEY_ID", true, &location->key);
    if (!status)
        status = read_credential("AWS_SECRET_ACCESS_KEY", true, &location->secret);
    if (!status)
        status = read_credential("AWS_SESSION_TOKEN", false, &location->token);
    if (!status && holds_credential(url, location))
        status = fail_credential("a replica's URL");
    return status ? status : read_server(location, bucket);
}

struct location location_of_rank(const struct location *group, uint32_t rank)
{
    struct location location = *group;
    size_t url = strlen(location.url), prefix = strlen(location.prefix);
    snprintf(location.url + url, sizeof location.url - url, "/rank-%u", rank);
    snprintf(location.prefix + prefix, sizeof location.prefix - prefix, "rank-%u/", rank);
    return location;
}
