/*
 * A program for guest.sh to run with and without the preload. It prints what it sees:
 *   client lookups MOCKS   what dlsym and dlerror say, before and after a driver is loaded
 *   client calls MOCKS     who is called on the way to the driver
 *   client forks           that children run, and whether a driver or the runtime is mapped
 */
#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "tests/preload/mocks/mocks.h"

#define CHILDREN 20

static const char *mocks;

void trail_add(const char *who, const char *symbol)
{
    printf("%s %s\n", who, symbol);
}

static void *open_mock(const char *name, int scope)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", mocks, name);
    void *library = dlopen(path, RTLD_NOW | scope);
    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        exit(EXIT_FAILURE);
    }
    return library;
}

static void own_dlsym(void *handle, const char *symbol, void **found)
{
    *found = dlsym(handle, symbol);
}

/* Each lookup is made twice, the first time with an error pending. */
static void look_up_in(const char *scope, void *handle, __typeof__(plugin_dlsym) *look_up)
{
    static const char *const symbols[] = {"cuInit",
                                          "cuMemFree_v2",
                                          "cuGetProcAddress_v2",
                                          "cuGetErrorName",
                                          "cuMockStranger",
                                          "cuMockVariable",
                                          "cuFileRead",
                                          "cuserid",
                                          "curl_easy_init",
                                          "cu",
                                          "",
                                          "getppid"};
    for (size_t i = 0; i < 2 * COUNT_OF(symbols); i++) {
        if (i % 2 == 0 && dlopen("/nonexistent.so", RTLD_NOW))
            exit(EXIT_FAILURE);
        void *found;
        look_up(handle, symbols[i / 2], &found);
        const char *error = dlerror();
        /* The one known difference: there the message may start with the preload's path. */
        if (error && handle == RTLD_NEXT && strverscmp(gnu_get_libc_version(), "2.36") < 0)
            error = strstr(error, "undefined symbol");
        printf("%s %s: %s, %s\n", scope, symbols[i / 2], found ? "found" : "missing",
               error ? error : "no error");
    }
}

static void look_everywhere(void)
{
    look_up_in("default", RTLD_DEFAULT, own_dlsym);
    look_up_in("next", RTLD_NEXT, own_dlsym);
    look_up_in("program", dlopen(NULL, RTLD_NOW), own_dlsym);
    look_up_in("libc", dlopen("libc.so.6", RTLD_NOW), own_dlsym);
}

static void lookups(void)
{
    look_everywhere();
    look_up_in("driver", open_mock("libcuda.so.1", RTLD_LOCAL), own_dlsym);
    void *plugin = open_mock("libplugin.so", RTLD_LOCAL);
    look_up_in("plug-in's default", RTLD_DEFAULT, dlsym(plugin, "plugin_dlsym"));
    look_up_in("plug-in's next", RTLD_NEXT, dlsym(plugin, "plugin_dlsym"));
    look_everywhere();

    /* Only from the plug-in does this name lead to the mocks. */
    void *beside;
    ((__typeof__(plugin_dlopen) *)dlsym(plugin, "plugin_dlopen"))("$ORIGIN/liblookalikes.so",
                                                                  &beside);
    if (!beside)
        exit(EXIT_FAILURE);
    look_up_in("lookalikes", beside, own_dlsym);
    printf("closed: %d\n", dlclose(beside));

    open_mock("libcuda.so.1", RTLD_GLOBAL);
    look_everywhere();
}

static void calls(void)
{
    if (chdir("/") != 0 || getppid() < 0)
        exit(EXIT_FAILURE);
    void *driver = open_mock("libcuda.so.1", RTLD_GLOBAL);
    void *const *imports = dlsym(open_mock("libplugin.so", RTLD_LOCAL), "plugin_imports");
    type_MemFreeHost *free_host = dlsym(driver, "cuMemFreeHost");
    type_MemFree_v2 *free_device = imports[ENTRY_MemFree_v2];
    type_GetProcAddress_v2 *resolver = dlsym(RTLD_DEFAULT, "cuGetProcAddress_v2");
    void *synchronize;
    if (resolver("cuCtxSynchronize", &synchronize, 12000, 0, NULL) != CUDA_SUCCESS ||
        free_device(0) != MOCK_RESULT || free_host(NULL) != MOCK_RESULT ||
        ((type_CtxSynchronize *)synchronize)() != MOCK_RESULT)
        exit(EXIT_FAILURE);
}

static void *keep_looking_up(void *unused)
{
    for (int i = 0; i < 2000; i++)
        if (dlsym(RTLD_DEFAULT, "cuInit"))
            exit(EXIT_FAILURE);
    return unused;
}

static int count_mapped(const char *name)
{
    char line[PATH_MAX + 128];
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        count += strstr(line, name) != NULL;
    fclose(maps);
    return count;
}

static void forks(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, keep_looking_up, NULL);
    for (int i = 0; i < CHILDREN; i++) {
        int status;
        pid_t child = fork();
        if (child == 0)
            _exit(dlsym(RTLD_NEXT, "getppid") ? i : CHILDREN);
        if (child < 0 || waitpid(child, &status, 0) != child)
            exit(EXIT_FAILURE);
        printf("child ended with %d\n", WEXITSTATUS(status));
    }
    pthread_join(thread, NULL);
    printf("driver %d, runtime %d\n", count_mapped("libcuda."), count_mapped("libconcordia."));
}

int main(int argc, char **argv)
{
    mocks = argv[argc - 1];
    if (argc == 3 && strcmp(argv[1], "lookups") == 0)
        lookups();
    else if (argc == 3 && strcmp(argv[1], "calls") == 0)
        calls();
    else if (argc == 2 && strcmp(argv[1], "forks") == 0)
        forks();
    else
        return 2;
    return EXIT_SUCCESS;
}
