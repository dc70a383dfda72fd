/* One hooked call, as its rule in interpose/table/replay.def describes it. */
#ifndef INTERPOSE_REPLAY_CALL_H
#define INTERPOSE_REPLAY_CALL_H

#include "interpose/memory/targets.h"
#include "recovery/call_journal.h"

#define UPLOADS_HOST_ADDRESS "it uploads the address of host memory, which kernels can then use"

/* Host memory that a call fills with what the device has to say. */
struct answer {
    struct target to;
    CUdeviceptr source; /* 0, or where the same bytes lie in a row, for the stream's next work */
};

struct call {
    const char *function;
    enum call_kind kind; /* CALL_NONE: it has no entry in the journal */
    bool is_held;        /* from call_hold until replay_end */
    bool is_replayed;
    bool is_exclusive;
    bool has_run; /* in a replay */

    /* As in struct call_entry. */
    bool may_name_host;
    uint64_t digest, literal, structs, subject;

    uint64_t uploaded_bytes;
    const char *kernel; /* its name */
    const char *doubt;  /* why it cannot be replayed if it succeeds, as a clause; or NULL */
    CUresult recorded_result;

    CUstream stream; /* as MEANT, if its answers or its work may outlast it */
    CUevent event;   /* that it asks about */
    const struct answer *answers;
    size_t answer_count;

    /* Either may be NULL. The first takes the driver's place, unless it is NOT_SUPPORTED. */
    CUresult (*instead)(const struct call *call);
    void (*conclude)(struct call *call, bool succeeded);

    /* In a replay, for a call that would run. True: it has been put off, and need not. */
    bool (*defer)(struct call *call);

    /* For the rule's own use. */
    struct answer own_answers[2];
    union {
        struct {
            CUdeviceptr *address;
            size_t bytes;
        } allocation;
        CUdeviceptr freed;
        struct target uploaded;
        struct {
            struct script *script;
            const CUgraphExec *made;
            CUgraphExec exec;
            CUgraphNode node;
            struct node_state *state;
            struct graph_copy *copy;
            CUDA_KERNEL_NODE_PARAMS_v1 kernel;
            bool may_wait;
        } graph;
    };
};

/*
 * A rule starts with this, and does nothing more if it returns false. Until the call ends, no other
 * thread is in one, but for questions while recording. So rules need no locks of their own.
 */
bool call_begin(struct call *call, enum call_kind kind);

/* The same for a call that has no entry, and so is no reason to open the store. */
bool call_hold(struct call *call);

/* The first doubt stands. */
static inline void call_doubt(struct call *call, const char *why)
{
    call->doubt = call->doubt ? call->doubt : why;
}

/* Whether work for this stream only goes into a graph, which is described when it is finished. */
bool call_is_captured(CUstream stream);

#endif
