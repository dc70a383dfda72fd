/*
 * A program for ckptctl to supervise, which knows nothing of Concordia. It prints a word for each
 * step. The file that its first argument names holds its prompt, and it adds a line to FILE.lives
 * at each start. FLAW names what it does wrong, if anything.
 */
#include <cuda.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STEPS 12
#define BAD_STEP 5

extern const char embedded_kernels_ptx[];

static void check(CUresult result)
{
    if (result != CUDA_SUCCESS)
        _exit(EXIT_FAILURE);
}

static bool flawed(const char *name)
{
    const char *flaw = getenv("FLAW");
    return flaw && strcmp(flaw, name) == 0;
}

/* Returns how many there have been, this one included. */
static long count_life(const char *prompt_file)
{
    char path[4096];
    snprintf(path, sizeof path, "%s.lives", prompt_file);
    FILE *lives = fopen(path, "a");
    long count = lives && fputc('\n', lives) != EOF ? ftell(lives) : 0;
    if (lives)
        fclose(lives);
    return count;
}

static void do_nothing(void *unused)
{
    (void)unused;
}

static void linger(const char *prompt_file)
{
    char path[4096];
    snprintf(path, sizeof path, "%s.waiting", prompt_file);
    close(creat(path, 0600));
    sleep(60);
}

static void misbehave(const char *prompt_file, long life, CUdeviceptr state)
{
    if (flawed("lingers"))
        linger(prompt_file);
    if (flawed("killed") && life <= 5)
        raise(SIGKILL);
    if (flawed("crashes") && life <= 3)
        _exit(9);
    if (flawed("has-callback"))
        check(cuLaunchHostFunc(NULL, do_nothing, NULL));
    if (flawed("interrupted")) {
        sigset_t interrupt;
        sigemptyset(&interrupt);
        sigaddset(&interrupt, SIGINT);
        sigprocmask(SIG_BLOCK, &interrupt, NULL);
        kill(getppid(), SIGINT);
        sigwait(&interrupt, &(int){0});
        check(cuMemFree(state));
        _exit(130);
    }
}

int main(int argc, char **argv)
{
    char prompt[32] = "";
    FILE *file = argc > 1 ? fopen(argv[1], "r") : NULL;
    if (!file || !fgets(prompt, sizeof prompt, file))
        _exit(EXIT_FAILURE);
    fclose(file);
    long life = count_life(argv[1]);
    if (flawed("seeds-from-clock"))
        prompt[sizeof prompt - 1] = (char)life;

    CUcontext context;
    CUmodule module;
    CUfunction mix;
    CUdeviceptr state;
    check(cuInit(0));
    check(cuDevicePrimaryCtxRetain(&context, 0));
    check(cuCtxSetCurrent(context));
    check(cuModuleLoadData(&module, embedded_kernels_ptx));
    check(cuModuleGetFunction(&mix, module, "mix"));
    check(cuMemAlloc(&state, sizeof prompt));
    check(cuMemcpyHtoD(state, prompt, sizeof prompt));
    for (unsigned step = 1, word; step <= STEPS; step++) {
        check(cuLaunchKernel(mix, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&state, &state, &step},
                             NULL));
        check(cuMemcpyDtoH(&word, state, sizeof word));
        printf("%u\n", word);
        if (step == BAD_STEP)
            misbehave(argv[1], life, state);
    }
    fflush(stdout);
    if (flawed("skips-exit-handlers"))
        _exit(EXIT_SUCCESS);
    check(cuDevicePrimaryCtxRelease(0));
}
