/* All that nccl.h needs of the toolkit, which may not be installed. */
#include <stddef.h>

typedef struct CUstream_st *cudaStream_t;
