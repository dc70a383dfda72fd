/*
 * A stranger is a function of the driver that is neither hooked nor listed in table/harmless.def:
 * an unknown name, or an unknown ABI of a hooked one. Once one is called, anything may be written.
 */
#ifndef INTERPOSE_LOADER_STRANGERS_H
#define INTERPOSE_LOADER_STRANGERS_H

struct interpose_preload;

void strangers_watch(struct interpose_preload *preload);

/* Before each dlclose, so that no object comes and goes unread. */
void strangers_scan(void);

/*
 * NULL, or a lasting phrase such as "the program called cuFoo, which is not hooked". A stranger
 * that cannot be watched counts as called. Cheap enough for every boundary, and safe under any lock
 * of ours: it never waits for a thread that is running a library's constructor.
 */
const char *strangers_first_called(void);

#endif
