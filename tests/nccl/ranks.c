#include "tests/nccl/ranks.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

struct rank rank;
static atomic_bool *told;

static void run_rank(int number, void (*function)(void))
{
    int devices;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    rank.number = number;
    setenv("RANK", number ? "1" : "0", 1);
    CU(cuInit(0));
    CU(cuDeviceGetCount(&devices));
    CU(cuDevicePrimaryCtxRetain(&gpu.context, number % devices));
    CU(cuCtxSetCurrent(gpu.context));
    CU(cuStreamCreate(&gpu.stream, CU_STREAM_NON_BLOCKING));
    CU(cuMemAlloc(&rank.word, 2 * CARD));
    CU(cuMemsetD32Async(rank.word, (unsigned)number + 1, 1, gpu.stream));
    function();
    _exit(0);
}

void start_ranks(void (*first)(void), void (*second)(void))
{
    static bool keeps_messages;
    if (!keeps_messages)
        keep_messages();
    keeps_messages = true;
    told = mmap(NULL, CARD, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const char *folder = scratch_path(FOLDER);
    for (int number = 0; number < 2 && !rank.stores[1]; number++)
        ck_assert_int_gt(asprintf((char **)&rank.stores[number], "%s/rank-%d", folder, number), 0);
    setenv("CONCORDIA_STORE", folder, 1);
    setenv("CONCORDIA_SIZE", "64M", 1);
    setenv("WORLD_SIZE", "2", 1);

    /* NVIDIA's NCCL starts the driver to make an id, after which a process cannot fork ranks. */
    ncclUniqueId *id = (ncclUniqueId *)(told + CARD / 2);
    for (int number = 0; number < 2; number++) {
        if ((rank.processes[number] = fork()) > 0)
            continue;
        if (number == 0) {
            NCCL(ncclGetUniqueId(id));
            tell(CARD / 2 - 1);
        }
        await_word(CARD / 2 - 1);
        rank.id = *id;
        run_rank(number, number ? second : first);
    }
}

int await_first(void)
{
    int status = reap(rank.processes[0]);
    kill(rank.processes[1], SIGKILL);
    reap(rank.processes[1]);
    return status;
}

/* In the order of their ends, since one may wait for ever for another that has failed. */
void await_both(void)
{
    for (int i = 0; i < 2; i++) {
        int status = -1;
        if (wait(&status) < 0 || status != 0)
            ck_abort_msg("a rank ended with wait status %#x", status);
    }
}

void tell(unsigned number)
{
    told[number] = true;
}

void await_word(unsigned number)
{
    while (!told[number])
        clock_sleep(NS_PER_MS);
}

void join(void)
{
    NCCL(ncclCommInitRank(&rank.comm, 2, rank.id, rank.number));
}

void join_and_idle(void)
{
    join();
    for (;;)
        pause();
}

void all_reduce(void)
{
    void *word = (void *)rank.word;
    NCCL(ncclAllReduce(word, word, 1, ncclUint32, ncclSum, rank.comm, gpu.stream));
}

uint32_t read_word(void)
{
    uint32_t word;
    CU(cuStreamSynchronize(gpu.stream));
    CU(cuMemcpyDtoH(&word, rank.word, sizeof word));
    return word;
}

concordia_store *open_own_store(void)
{
    concordia_store *store;
    mkdir(scratch_path(FOLDER), 0700);
    struct concordia_options options = store_options(STORE, 64 * MIB, 0);
    options.path = rank.stores[rank.number];
    OK(concordia_open(&options, &store));
    open_region(store, "word", flat_view(CONCORDIA_MEMORY_DEVICE, &rank.word, CARD, 1),
                CONCORDIA_TRACK_HASHED, CARD);
    OK(concordia_restore(store, gpu.stream, NULL));
    OK(commit_and_wait(store, 1, gpu.stream));
    return store;
}

uint64_t counter_of(int number, enum counter counter)
{
    struct store_activity activity;
    ck_assert_int_eq(store_peek(rank.stores[number], &activity), CONCORDIA_OK);
    return activity.counters[counter];
}
