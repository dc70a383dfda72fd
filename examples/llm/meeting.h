/*
 * How rank 0 hands NCCL's unique id to the others: in a file in the group's folder. The file counts
 * only while its writer holds a lock on it, and names the group's history, so an id that an earlier
 * life left there is never taken.
 */
#ifndef LLM_MEETING_H
#define LLM_MEETING_H

#include <stdint.h>

#include "nccl_abi.h"

/* The file's path, for the caller to free. */
char *meeting_path(void);

/* Returns the descriptor to withdraw the id by, once all ranks have it. */
int meeting_offer(const char *path, uint64_t history, const struct nccl_id *id);
void meeting_withdraw(const char *path, int offer);

struct nccl_id meeting_await(const char *path, uint64_t history);

#endif
