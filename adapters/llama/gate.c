#include "gate.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "library.h"
#include "report.h"
#include "request.h"

#define FILE_NAME "concordia"
#define POLL_MS 10
#define GRACE_POLLS 10
#define CLOSING_SECONDS 30

#define HTTP_OK 200
#define HTTP_UNAUTHORIZED 401
#define HTTP_NOT_IMPLEMENTED 501
#define HTTP_LOADING 503

static _Atomic enum {
    LOADING,
    CLOSING,
    CLOSED,
    OPEN
} phase;

static _Atomic int32_t slot_count, slot_asked, slots_loaded;
static _Atomic int bell = -1; /* wakes the thread that accepts */
static int our_end = -1;      /* of the connection that the server was last handed */

static void pause_briefly(void)
{
    nanosleep(&(struct timespec){.tv_nsec = POLL_MS * 1000000L}, NULL);
}

void gate_close(int32_t slots)
{
    slot_count = slots;
    phase = CLOSING;
    if (bell >= 0)
        eventfd_write(bell, 1);
    for (int waited = 0; phase == CLOSING && waited < CLOSING_SECONDS * 1000; waited += POLL_MS)
        pause_briefly();
    if (phase == CLOSING)
        give_up("it does not accept connections in the way that the adapter expects");
}

bool gate_has_asked_for(const char *path, int32_t slot)
{
    if (phase != CLOSED || slot != slot_asked || slot != slots_loaded ||
        strcmp(basename(path), FILE_NAME) != 0)
        return false;
    slots_loaded++;
    return true;
}

/* Leaves out the host, since a listener may have them all. */
static bool get_address(int fd, struct sockaddr_storage *address)
{
    memset(address, 0, sizeof *address);
    if (getsockname(fd, (struct sockaddr *)address, &(socklen_t){sizeof *address}) != 0)
        return false;
    if (address->ss_family == AF_INET || address->ss_family == AF_INET6) {
        size_t kept = offsetof(struct sockaddr_in, sin_addr);
        memset((char *)address + kept, 0, sizeof *address - kept);
    }
    return true;
}

static bool was_accepted(int fd, const struct sockaddr_storage *listener)
{
    struct sockaddr_storage address;
    int listens;
    return get_address(fd, &address) && memcmp(&address, listener, sizeof address) == 0 &&
           getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens}) == 0 &&
           !listens;
}

static bool find_clients(int listener, bool hang_up)
{
    struct sockaddr_storage address;
    DIR *files = get_address(listener, &address) ? opendir("/proc/self/fd") : NULL;
    bool found = false;
    for (const struct dirent *file; files && (file = readdir(files));) {
        int fd = (int)strtol(file->d_name, NULL, 10);
        if (!was_accepted(fd, &address))
            continue;
        found = true;
        /* Another thread may close it meanwhile, and its number go to something else. */
        int held = hang_up ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
        if (held >= 0 && was_accepted(held, &address))
            shutdown(held, SHUT_RDWR);
        if (held >= 0)
            close(held);
    }
    if (files)
        closedir(files);
    return found;
}

/* A connection that was kept alive from the loading would hear too soon that all is well. */
static void dismiss_clients(int listener)
{
    for (int i = 0; find_clients(listener, i == GRACE_POLLS) && i < GRACE_POLLS; i++)
        pause_briefly();
}

static void explain(int answer)
{
    if (answer == HTTP_UNAUTHORIZED)
        give_up("the adapter cannot read its API key; give it one in a regular file, in "
                "LLAMA_API_KEY or by --api-key");
    else if (answer == HTTP_NOT_IMPLEMENTED)
        give_up("it cannot restore slots, as with a multimodal projector; --no-mmproj avoids that");
    else if (answer)
        give_up("it answered %d when asked to restore a slot", answer);
}

/* Returns whether there is more to ask. */
static bool finish_request(int listener)
{
    int answer = request_restore(our_end, listener, slot_asked, FILE_NAME);
    close(our_end);
    our_end = -1;
    if (answer == HTTP_LOADING)
        pause_briefly();
    else if (answer == HTTP_OK && slots_loaded > slot_asked)
        slot_asked++;
    else
        explain(answer);
    return answer && protecting && slot_asked < slot_count;
}

/* The server's end of the next request, or -1 if there is none. */
static int next_request(int listener)
{
    int ends[2];
    if (our_end >= 0 && !finish_request(listener))
        return -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        give_up("cannot make a pair of sockets: %s", strerror(errno));
        return -1;
    }
    our_end = ends[0];
    return ends[1];
}

static void await_client_or_closing(int listener)
{
    if (bell < 0)
        bell = eventfd(0, EFD_CLOEXEC);
    struct pollfd watched[] = {{listener, POLLIN, 0}, {bell, POLLIN, 0}};
    while (phase == LOADING && poll(watched, 2, bell < 0 ? POLL_MS : -1) <= 0)
        continue;
}

/* The server has one thread that accepts, and others that answer. */
HOOK int accept4(int listener, __SOCKADDR_ARG address, socklen_t *length, int flags)
{
    static void *_Atomic found_accept4;
    if (protecting && phase == LOADING)
        await_client_or_closing(listener);
    if (protecting && phase == CLOSING) {
        dismiss_clients(listener);
        phase = CLOSED;
    }
    if (phase == CLOSED) {
        int connection = next_request(listener);
        if (connection >= 0)
            return connection;
        phase = OPEN;
    }
    return REAL(accept4)(listener, address, length, flags);
}
