/* A drill's report: as text while it runs, and at the end as text, JSON or JUnit XML. */
#ifndef CKPTCTL_DRILL_REPORT_H
#define CKPTCTL_DRILL_REPORT_H

#include "tools/ckptctl/drill/drill.h"

/* These three print nothing under --json or --show. */
void report_start(const struct drill *drill);
void report_undisturbed(const struct drill *drill);
void report_progress(struct drill *drill, bool round_finished);

void report_text(struct drill *drill);
int report_json(const struct drill *drill);
void report_junit(const struct drill *drill, FILE *to);

/* When a fault struck: "in start-up", "after step 12". */
struct short_text report_moment(const struct outcome *outcome);

/* What else there is to say of it: "the standby took over". May be empty. */
struct short_text report_remark(const struct outcome *outcome);

/* The median time from a death to the next seal, after any fault or takeovers only; 0 if none. */
uint64_t report_median_next_step(const struct drill *drill, bool takeovers_only);

#endif
