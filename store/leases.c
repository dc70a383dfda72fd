#include "store/leases.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/util.h"

#define UNOBSERVABLE_GRACE_NS (30 * NS_PER_S)

static bool read_text(const char *path, char *text, size_t size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd >= 0 ? read(fd, text, size - 1) : -1;
    if (fd >= 0)
        close(fd);
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

struct process {
    uint64_t start_ticks;
    bool ended;
};

static bool describe_process(uint64_t pid, struct process *process)
{
    enum {
        STATE = 3, /* fields, as proc(5) numbers them */
        THREADS = 20,
        START_TIME = 22
    };
    char path[48], text[1024];
    snprintf(path, sizeof path, "/proc/%llu/stat", (unsigned long long)pid);
    char *rest = read_text(path, text, sizeof text) ? strrchr(text, ')') : NULL;
    const char *fields[START_TIME + 1];
    for (int i = STATE - 1; i <= START_TIME; i++)
        if (!(fields[i] = strsep(&rest, " ")))
            return false;
    process->start_ticks = strtoull(fields[START_TIME], NULL, 10);
    /* The main thread turns zombie while the others may still be tearing the process down. */
    process->ended = fields[STATE][0] == 'Z' && strtoull(fields[THREADS], NULL, 10) <= 1;
    return true;
}

static struct writer_entry describe_self(void)
{
    struct writer_entry self = {.pid = (uint64_t)getpid()};
    struct process process;
    struct stat info;
    char boot_id[64];
    if (describe_process(self.pid, &process))
        self.start_ticks = process.start_ticks;
    if (read_text("/proc/sys/kernel/random/boot_id", boot_id, sizeof boot_id))
        self.boot_hash = hash64(boot_id, strlen(boot_id), 0);
    if (stat("/proc/self/ns/pid", &info) == 0)
        self.pid_namespace = info.st_ino;
    return self;
}

static bool is_gone(struct writer_entry *writer, const struct writer_entry *self)
{
    if (writer->boot_hash != self->boot_hash || writer->pid > INT32_MAX)
        return true;
    if (writer->pid_namespace != self->pid_namespace) {
        if (writer->found_at_ns == 0)
            writer->found_at_ns = clock_now();
        return clock_now() - writer->found_at_ns > UNOBSERVABLE_GRACE_NS;
    }
    struct process process;
    if (describe_process(writer->pid, &process))
        return process.ended || process.start_ticks != writer->start_ticks;
    return kill((pid_t)writer->pid, 0) != 0 && errno == ESRCH;
}

static void release_writer(struct header *header, uint8_t writer)
{
    for (size_t segment = 0; segment < COUNT_OF(header->leases); segment++)
        if (header->leases[segment] == writer)
            header->leases[segment] = 0;
    header->activity.writers[writer - 1].pid = 0;
}

void leases_expire(struct leases *leases)
{
    for (uint8_t writer = 1; leases->header && writer <= WRITERS_MAX; writer++) {
        struct writer_entry *entry = &leases->header->activity.writers[writer - 1];
        if (writer == leases->writer || entry->pid == 0)
            continue;
        struct writer_entry self = describe_self();
        if (is_gone(entry, &self))
            release_writer(leases->header, writer);
    }
}

void leases_begin(struct leases *leases, struct header *header)
{
    *leases = (struct leases){.header = header};
    leases_expire(leases);

    /* With every entry taken we inherit the leases of the one that was found longest ago. */
    struct writer_entry *writers = header->activity.writers;
    uint8_t chosen = 0;
    for (uint8_t i = 1; i < WRITERS_MAX && writers[chosen].pid != 0; i++)
        if (writers[i].pid == 0 || writers[i].found_at_ns < writers[chosen].found_at_ns)
            chosen = i;
    writers[chosen] = describe_self();
    leases->writer = chosen + 1;
}

void leases_end(struct leases *leases)
{
    if (leases->header)
        release_writer(leases->header, leases->writer);
}

bool leases_available(const struct leases *leases, uint32_t segment)
{
    uint8_t holder = leases->header ? leases->header->leases[segment] : 0;
    return holder == 0 || holder == leases->writer || holder > WRITERS_MAX ||
           leases->header->activity.writers[holder - 1].pid == 0;
}

void leases_take(struct leases *leases, uint32_t segment)
{
    if (leases->header)
        leases->header->leases[segment] = leases->writer;
}

void leases_give_up(struct leases *leases, uint32_t segment)
{
    if (leases->header)
        leases->header->leases[segment] = 0;
}

bool leases_are_outstanding(struct header *header)
{
    struct leases nobody = {.header = header};
    leases_expire(&nobody);
    for (uint32_t segment = 0; segment < COUNT_OF(header->leases); segment++)
        if (!leases_available(&nobody, segment))
            return true;
    return false;
}
