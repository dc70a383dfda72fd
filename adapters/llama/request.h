/* The one HTTP request that the adapter makes, to its own process. */
#ifndef LLAMA_ADAPTER_REQUEST_H
#define LLAMA_ADAPTER_REQUEST_H

#include <stdint.h>

/* Returns the HTTP status, or 0 if the adapter has given up or the server has closed `listener`. */
int request_restore(int connection, int listener, int32_t slot, const char *file_name);

#endif
