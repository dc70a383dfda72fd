/* The process's stores, which all show the same counters of NCCL's. Any thread may call. */
#ifndef INTERPOSE_NCCL_STORES_H
#define INTERPOSE_NCCL_STORES_H

#include <stdbool.h>

struct store;

/* Around the life of a writer. */
void nccl_stores_add(struct store *store);
void nccl_stores_remove(struct store *store);

void nccl_stores_publish(void);

/* Whether one lies in a group's folder, beside that of a rank which an operator has paused. */
bool nccl_stores_see_paused_peer(void);

#endif
