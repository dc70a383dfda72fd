/* The private folder in which a drill's program keeps its store, or its group's stores. */
#ifndef CKPTCTL_DRILL_SITE_H
#define CKPTCTL_DRILL_SITE_H

#include "tools/ckptctl/drill/drill.h"

/* Makes it in `parent`, and points CONCORDIA_STORE there. Close it whatever the outcome. */
int site_open(struct drill *drill, const char *parent);
void site_close(struct drill *drill);

/* Removes all that the program has stored, as if the machine had been replaced. */
int site_clear(const struct drill *drill);

#endif
