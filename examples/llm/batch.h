/* One step's work, as the scheduler describes it to the kernels. Shared by host and device code. */
#ifndef LLM_BATCH_H
#define LLM_BATCH_H

#define MAX_REQUESTS 64
#define MAX_ROWS 256
#define BLOCK_SLOTS 16 /* a block of the KV pool holds this many tokens */

/* One token on its way through the model. */
struct row {
    int token, request, position;
    int slot; /* where its keys and values go in the pool */
};

/* A row that ends its request so far, and so yields the next token. */
struct sample {
    int row;
    int entry; /* where that token goes in the array of generated tokens */
};

struct batch {
    int row_count, sample_count;
    struct row rows[MAX_ROWS];
    struct sample samples[MAX_REQUESTS];
};

#endif
