/*
 * Only a request can give one of the server's slots its tokens. So when the server is about to be
 * ready, the gate stops it accepting clients, and hands it requests of its own until all are back.
 */
#ifndef LLAMA_ADAPTER_GATE_H
#define LLAMA_ADAPTER_GATE_H

#include <stdbool.h>
#include <stdint.h>

/* Returns once no client can be answered. It opens again by itself. */
void gate_close(int32_t slot_count);

/* Whether the server is loading this file because of one of those requests. */
bool gate_has_asked_for(const char *path, int32_t slot);

#endif
