/* The writer's lock: an open-file-description lock on byte 0, which no forked child inherits. */
#ifndef STORE_MEDIUM_LOCK_H
#define STORE_MEDIUM_LOCK_H

#include "store/medium/medium.h"

/* Opens `lock_fd` while no thread can fork. */
int lock_open(struct medium *medium, int (*open_file)(const char *path, int access, int *fd));
int lock_take(struct medium *medium, int patience_ms);
void lock_close_files(struct medium *medium);

bool medium_has_writer(const struct medium *medium);

#endif
