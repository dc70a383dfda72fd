/* --show: the program's output as it comes, wrapped, with the faults marked where they struck. */
#ifndef CKPTCTL_DRILL_SHOW_H
#define CKPTCTL_DRILL_SHOW_H

#include "tools/ckptctl/drill/drill.h"

/* Starts the output of the undisturbed run, or of a round. */
void show_heading(const char *format, ...) PRINTF_LIKE(1, 2);

void show_output(const char *text, size_t length);
void show_fault(const struct drill *drill, const struct outcome *outcome);

/* Ends an unfinished line, and leaves an empty one. */
void show_gap(void);

/* Writes text in colour, if standard output is a terminal and NO_COLOR is not set. */
void show_styled(const char *style, const char *text);

#define STYLE_BOLD "1"
#define STYLE_DIM "2"
#define STYLE_BAD "1;31"
#define STYLE_GOOD "1;32"

#endif
