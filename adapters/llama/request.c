#include "request.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "launch.h"
#include "report.h"

#define HTTP_VERSION "HTTP/1.1 "
#define STATUS_LINE HTTP_VERSION "200"
#define SSL_ERROR_WANT_READ 2
#define SSL_ERROR_WANT_WRITE 3

/* From the OpenSSL that the server has loaded. The peer is ourselves, so nothing is verified. */
static struct {
    const void *(*TLS_client_method)(void);
    void *(*SSL_CTX_new)(const void *method);
    void (*SSL_CTX_free)(void *context);
    void *(*SSL_new)(void *context);
    void (*SSL_free)(void *session);
    int (*SSL_set_fd)(void *session, int fd);
    void (*SSL_set_connect_state)(void *session);
    int (*SSL_read)(void *session, void *bytes, int length);
    int (*SSL_write)(void *session, const void *bytes, int length);
    int (*SSL_get_error)(const void *session, int result);
} openssl;

#define FIND(name) (openssl.name = (__typeof__(openssl.name))dlsym(RTLD_DEFAULT, #name))

struct connection {
    int fd, listener;
    void *tls;
    bool server_is_stopping;
};

static bool start_tls(struct connection *connection)
{
    if (!FIND(TLS_client_method) || !FIND(SSL_CTX_new) || !FIND(SSL_CTX_free) || !FIND(SSL_new) ||
        !FIND(SSL_free) || !FIND(SSL_set_fd) || !FIND(SSL_set_connect_state) || !FIND(SSL_read) ||
        !FIND(SSL_write) || !FIND(SSL_get_error))
        return give_up("it uses TLS, but not through a shared OpenSSL");
    void *context = openssl.SSL_CTX_new(openssl.TLS_client_method());
    connection->tls = context ? openssl.SSL_new(context) : NULL;
    openssl.SSL_CTX_free(context);
    if (!connection->tls || !openssl.SSL_set_fd(connection->tls, connection->fd))
        return give_up("OpenSSL cannot start a session");
    openssl.SSL_set_connect_state(connection->tls);
    return true;
}

/* Returns how many bytes it moved. If none, `awaited` is what to poll for, or 0 after a failure. */
static size_t try_transfer(const struct connection *connection, char *bytes, size_t length,
                           bool sending, int *awaited)
{
    ssize_t moved;
    if (connection->tls) {
        moved = sending ? openssl.SSL_write(connection->tls, bytes, (int)length)
                        : openssl.SSL_read(connection->tls, bytes, (int)length);
        int error = openssl.SSL_get_error(connection->tls, (int)moved);
        *awaited = error == SSL_ERROR_WANT_READ    ? POLLIN
                   : error == SSL_ERROR_WANT_WRITE ? POLLOUT
                                                   : 0;
    } else {
        moved = sending ? send(connection->fd, bytes, length, MSG_NOSIGNAL)
                        : recv(connection->fd, bytes, length, 0);
        *awaited = moved >= 0 || errno != EAGAIN ? 0 : sending ? POLLOUT : POLLIN;
    }
    return moved > 0 ? (size_t)moved : 0;
}

/* A server that is told to stop answers no more, and waits for this thread. */
static bool transfer(struct connection *connection, char *bytes, size_t length, bool sending)
{
    while (length) {
        int awaited;
        size_t moved = try_transfer(connection, bytes, length, sending, &awaited);
        bytes += moved;
        length -= moved;
        if (moved)
            continue;
        struct pollfd watched[] = {{connection->fd, (short)awaited, 0},
                                   {connection->listener, 0, 0}};
        poll(watched, 2, awaited ? -1 : 0);
        connection->server_is_stopping = watched[1].revents;
        if (!awaited || connection->server_is_stopping)
            return false;
    }
    return true;
}

static char *compose(int32_t slot, const char *file_name)
{
    char body[64], *request;
    int body_length = snprintf(body, sizeof body, "{\"filename\":\"%s\"}", file_name);
    bool has_key = endpoint.key[0];
    if (asprintf(&request,
                 "POST %s/slots/%d?action=restore HTTP/1.1\r\nHost: localhost\r\n"
                 "Connection: close\r\nContent-Type: application/json\r\n"
                 "%s%s%sContent-Length: %d\r\n\r\n%s",
                 endpoint.prefix, slot, has_key ? "Authorization: Bearer " : "", endpoint.key,
                 has_key ? "\r\n" : "", body_length, body) < 0)
        request = NULL;
    return allocated(request);
}

int request_restore(int fd, int listener, int32_t slot, const char *file_name)
{
    struct connection connection = {.fd = fd, .listener = listener};
    char *request = compose(slot, file_name), answer[sizeof STATUS_LINE] = "";
    fcntl(fd, F_SETFL, O_NONBLOCK);
    bool answered = request && (!endpoint.uses_tls || start_tls(&connection)) &&
                    transfer(&connection, request, strlen(request), true) &&
                    transfer(&connection, answer, strlen(STATUS_LINE), false);
    if (connection.tls)
        openssl.SSL_free(connection.tls);
    free(request);
    int status = answered ? (int)strtol(answer + strlen(HTTP_VERSION), NULL, 10) : 0;
    if (!status && !connection.server_is_stopping)
        give_up("it did not answer when asked to restore a slot");
    return status;
}
