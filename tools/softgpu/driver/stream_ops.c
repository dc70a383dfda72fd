/* What a stream can do besides launches and copies: write a word, wait for one, call the host. */
#include "tools/softgpu/driver/graph.h"
#include "tools/softgpu/machine/pages.h"

struct word_work {
    struct work work;
    CUdeviceptr address;
    uint64_t value;
    unsigned bytes, test;
};

struct host_work {
    struct work work;
    CUhostFn function;
    void *argument;
};

/* A graph may outlive the memory that it names. */
static void *word_of(const struct word_work *word)
{
    void *memory = pages_resolve(word->address, word->bytes);

    if (!memory)
        device_fail(CUDA_ERROR_ILLEGAL_ADDRESS);
    return memory;
}

static void write_word(const struct work *work)
{
    const struct word_work *word = (const struct word_work *)work;
    void *memory = word_of(word);

    if (memory && word->bytes == 4)
        __atomic_store_n((uint32_t *)memory, (uint32_t)word->value, __ATOMIC_SEQ_CST);
    else if (memory)
        __atomic_store_n((uint64_t *)memory, word->value, __ATOMIC_SEQ_CST);
}

static bool word_passes(const struct work *work)
{
    const struct word_work *word = (const struct word_work *)work;
    void *memory = word_of(word);
    if (!memory)
        return true;

    /* At the top of 64 bits, a 32-bit word wraps around as it should. */
    unsigned shift = 64 - 8 * word->bytes;
    uint64_t seen = word->bytes == 4 ? __atomic_load_n((uint32_t *)memory, __ATOMIC_ACQUIRE)
                                     : __atomic_load_n((uint64_t *)memory, __ATOMIC_ACQUIRE);
    switch (word->test) {
    case CU_STREAM_WAIT_VALUE_GEQ:
        return (int64_t)((seen - word->value) << shift) >= 0;
    case CU_STREAM_WAIT_VALUE_EQ:
        return seen == word->value;
    case CU_STREAM_WAIT_VALUE_AND:
        return seen & word->value;
    default:
        return ~(seen | word->value) << shift;
    }
}

static CUresult word_create(CUdeviceptr address, uint64_t value, unsigned bytes, unsigned flags,
                            bool waits, struct work **work)
{
    unsigned last_flag = waits ? CU_STREAM_WAIT_VALUE_NOR : CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER;

    if (address % bytes || !pages_resolve(address, bytes) || flags > last_flag)
        return CUDA_ERROR_INVALID_VALUE;

    struct word_work *word = work_create(sizeof *word, waits ? NULL : write_word);
    word->work.ready = waits ? word_passes : NULL;
    word->address = address;
    word->value = value;
    word->bytes = bytes;
    word->test = flags;
    return GIVE(work, &word->work);
}

static CUresult submit_word(CUstream stream, CUdeviceptr address, uint64_t value, unsigned bytes,
                            unsigned flags, bool waits)
{
    struct work *work;
    CUresult result = word_create(address, value, bytes, flags, waits, &work);

    return result ? result : submit(stream, work, false);
}

CUresult word_create_for_node(const CUstreamBatchMemOpParams *node, struct work **work)
{
    CUstreamBatchMemOpType type = node->operation;
    bool waits = type == CU_STREAM_MEM_OP_WAIT_VALUE_32 || type == CU_STREAM_MEM_OP_WAIT_VALUE_64;

    /* Waits and writes are laid out alike. */
    if (type == CU_STREAM_MEM_OP_WAIT_VALUE_32 || type == CU_STREAM_MEM_OP_WRITE_VALUE_32)
        return word_create(node->waitValue.address, node->waitValue.value, 4, node->waitValue.flags,
                           waits, work);
    if (type == CU_STREAM_MEM_OP_WAIT_VALUE_64 || type == CU_STREAM_MEM_OP_WRITE_VALUE_64)
        return word_create(node->waitValue.address, node->waitValue.value64, 8,
                           node->waitValue.flags, waits, work);
    return type == CU_STREAM_MEM_OP_BARRIER ? GIVE(work, NULL) : CUDA_ERROR_INVALID_VALUE;
}

bool word_describe(const struct work *work, struct action *action)
{
    static const CUstreamBatchMemOpType types[2][2] = {
        {CU_STREAM_MEM_OP_WRITE_VALUE_32, CU_STREAM_MEM_OP_WRITE_VALUE_64},
        {CU_STREAM_MEM_OP_WAIT_VALUE_32, CU_STREAM_MEM_OP_WAIT_VALUE_64}};
    static CUstreamBatchMemOpParams described; /* under the context lock */
    const struct word_work *word = (const struct word_work *)work;

    if (work->run != write_word && work->ready != word_passes)
        return false;
    described.waitValue.operation = types[work->ready != NULL][word->bytes == 8];
    described.waitValue.address = word->address;
    described.waitValue.value64 = word->value;
    described.waitValue.flags = word->test;
    action->type = CU_GRAPH_NODE_TYPE_BATCH_MEM_OP;
    action->words = (CUDA_BATCH_MEM_OP_NODE_PARAMS){context_current(), 1, &described, 0};
    return true;
}

#define WORD_ENTRY(name, suffix, version, type, waits)                               \
    STREAM_ENTRY(CONTEXT, name, suffix, version, _ptsz,                              \
                 (CUstream stream, CUdeviceptr address, type value, unsigned flags), \
                 (stream, address, value, flags))                                    \
    {                                                                                \
        return submit_word(stream, address, value, sizeof value, flags, waits);      \
    }

WORD_ENTRY(cuStreamWriteValue32, , 8000, cuuint32_t, false)
WORD_ENTRY(cuStreamWriteValue32, _v2, 11070, cuuint32_t, false)
WORD_ENTRY(cuStreamWriteValue64, _v2, 11070, cuuint64_t, false)
WORD_ENTRY(cuStreamWaitValue32, , 8000, cuuint32_t, true)
WORD_ENTRY(cuStreamWaitValue32, _v2, 11070, cuuint32_t, true)
WORD_ENTRY(cuStreamWaitValue64, _v2, 11070, cuuint64_t, true)

STREAM_ENTRY(CONTEXT, cuStreamBatchMemOp, _v2, 11070, _ptsz,
             (CUstream stream, unsigned count, CUstreamBatchMemOpParams *batch, unsigned flags),
             (stream, count, batch, flags))
{
    CUresult result = batch && !flags ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;

    for (unsigned i = 0; !result && i < count; i++) {
        struct work *work;
        result = word_create_for_node(&batch[i], &work);
        if (!result && work)
            result = submit(stream, work, false);
    }
    return result;
}

static void call_host(const struct work *work)
{
    const struct host_work *call = (const struct host_work *)work;

    call->function(call->argument);
}

CUresult host_call_create(CUhostFn function, void *argument, struct work **work)
{
    if (!function)
        return CUDA_ERROR_INVALID_VALUE;

    struct host_work *call = work_create(sizeof *call, call_host);
    call->function = function;
    call->argument = argument;
    return GIVE(work, &call->work);
}

bool host_call_describe(const struct work *work, struct action *action)
{
    const struct host_work *call = (const struct host_work *)work;

    if (work->run != call_host)
        return false;
    action->type = CU_GRAPH_NODE_TYPE_HOST;
    action->host = (CUDA_HOST_NODE_PARAMS){call->function, call->argument};
    return true;
}

STREAM_ENTRY(CONTEXT, cuLaunchHostFunc, , 10000, _ptsz,
             (CUstream stream, CUhostFn function, void *argument), (stream, function, argument))
{
    struct work *work;
    CUresult result = host_call_create(function, argument, &work);

    return result ? result : submit(stream, work, false);
}
