/*
 * A pre-forking server on loopback, for guest.sh to run with and without the preload. It sends
 * itself requests, and prints the answers and what each process that stays off the GPU holds. Its
 * argument says who uses CUDA: "nobody", "workers", or "parent", which is busy with it while it
 * forks.
 */
#include <arpa/inet.h>
#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "interpose/table/contract.h"

#define WORKERS 8
#define WORDS 1024

static struct {
    __typeof__(cuInit) *Init;
    __typeof__(cuDevicePrimaryCtxRetain) *DevicePrimaryCtxRetain;
    __typeof__(cuCtxSetCurrent) *CtxSetCurrent;
    __typeof__(cuMemAlloc) *MemAlloc_v2;
    __typeof__(cuMemsetD32) *MemsetD32_v2;
    __typeof__(cuMemcpyDtoH) *MemcpyDtoH_v2;
    type_CtxSynchronize *CtxSynchronize;
} cu;
static CUcontext context;
static CUdeviceptr buffer;
static atomic_bool forked;

static void require(bool succeeded, const char *action)
{
    if (!succeeded) {
        perror(action);
        exit(EXIT_FAILURE);
    }
}

static void start_gpu(void)
{
    void *driver = dlopen(DRIVER_SONAME, RTLD_NOW);
    require(driver, "open the driver");
#define FIND(name) (cu.name = dlsym(driver, "cu" #name))
    require(FIND(Init) && FIND(DevicePrimaryCtxRetain) && FIND(CtxSetCurrent) &&
                FIND(MemAlloc_v2) && FIND(MemsetD32_v2) && FIND(MemcpyDtoH_v2) &&
                FIND(CtxSynchronize),
            "find the driver's functions");
    require(!cu.Init(0) && !cu.DevicePrimaryCtxRetain(&context, 0) && !cu.CtxSetCurrent(context) &&
                !cu.MemAlloc_v2(&buffer, WORDS * sizeof(int)),
            "start the GPU");
}

/* Returns `value`, by way of the GPU if there is one; or the driver's error, negated. */
static int echo(int value)
{
    if (!buffer)
        return value;
    CUresult result = cu.MemsetD32_v2(buffer, value, WORDS);
    if (!result)
        result = cu.CtxSynchronize();
    if (!result)
        result = cu.MemcpyDtoH_v2(&value, buffer, sizeof value);
    return result ? -(int)result : value;
}

static void *keep_busy(void *unused)
{
    cu.CtxSetCurrent(context);
    for (int i = 0; !forked; i++)
        require(echo(i) == i, "use the GPU beside a fork");
    return unused;
}

static int count_entries(const char *path)
{
    DIR *folder = opendir(path);
    require(folder, path);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

static void describe(int to)
{
    dprintf(to, ", %d descriptors, %d threads", count_entries("/proc/self/fd"),
            count_entries("/proc/self/task"));
}

/* Serves one request, and leaves through exit, so that every handler and destructor runs. */
static void work(int listener, bool starts_gpu)
{
    alarm(120);
    if (starts_gpu)
        start_gpu();
    int client = accept(listener, NULL, NULL), value;
    require(recv(client, &value, sizeof value, MSG_WAITALL) == sizeof value, "receive");
    dprintf(client, "answer %d", echo(value));
    if (!starts_gpu)
        describe(client);
    exit(7);
}

static void request(const struct sockaddr_in *address, int value)
{
    char answer[128] = "";
    int server = socket(AF_INET, SOCK_STREAM, 0);
    require(connect(server, (const struct sockaddr *)address, sizeof *address) == 0 &&
                write(server, &value, sizeof value) == sizeof value &&
                recv(server, answer, sizeof answer - 1, MSG_WAITALL) > 0,
            "request");
    close(server);
    puts(answer);
}

int main(int argc, char **argv)
{
    const char *user = argv[argc - 1];
    bool parent_uses_gpu = strcmp(user, "parent") == 0;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    require(bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
                listen(listener, WORKERS) == 0 &&
                getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) ==
                    0,
            "listen");

    pthread_t thread = 0;
    if (parent_uses_gpu) {
        start_gpu();
        require(echo(1) == 1 && pthread_create(&thread, NULL, keep_busy, NULL) == 0, "get busy");
    }
    for (int i = 0; i < WORKERS; i++) {
        pid_t worker = fork();
        require(worker >= 0, "fork");
        if (worker == 0)
            work(listener, strcmp(user, "workers") == 0);
        usleep(5000);
    }
    close(listener);
    forked = true;
    if (parent_uses_gpu)
        pthread_join(thread, NULL);

    for (int i = 0; i < WORKERS; i++)
        request(&address, i);
    for (int status; wait(&status) > 0;)
        printf("a worker ended with %#x\n", (unsigned)status);
    printf("the parent's answer is %d", echo(0x5a5a5a5a));
    fflush(stdout);
    if (!parent_uses_gpu)
        describe(STDOUT_FILENO);
    puts("\ndone");
    return EXIT_SUCCESS;
}
