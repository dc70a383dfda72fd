/* The three media. Each takes over a medium whose file is open and whose traits are known. */
#ifndef STORE_MEDIUM_KINDS_H
#define STORE_MEDIUM_KINDS_H

#include "store/medium/medium.h"

int memory_attach(struct medium *medium, enum medium_access access);
int disk_attach(struct medium *medium, enum medium_access access);

/* For a new writer: after a failed sync, the page cache still shows bytes that the disk never got.
 */
int disk_distrust_cache(struct medium *medium);

/* CONCORDIA_UNSUPPORTED: libpmem2 is missing, or cache flushes alone would not reach this file. */
int pmem_attach(struct medium *medium, enum medium_access access);

/* What the two mapped media share. */
void mapping_adopt(struct medium *medium, void *base);
int mapping_read(struct medium *medium, uint64_t offset, void *bytes, size_t length);

#endif
