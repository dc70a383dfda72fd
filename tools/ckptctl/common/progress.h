/* A progress bar on standard error, if that is a terminal. */
#ifndef CKPTCTL_PROGRESS_H
#define CKPTCTL_PROGRESS_H

#include "store/cleaner.h"

/* Returns the function to report to, or NULL if nobody would see it. */
progress_report *progress_begin(const char *label);

/* Takes the bar off the screen. */
void progress_end(void);

#endif
