/*
 * CONCORDIA_AUDIT: a second opinion on what changed. An auditor is a hashed twin of a declared or
 * traced region, which lists the granules that differ and logs none of them.
 */
#ifndef CKPT_AUDIT_H
#define CKPT_AUDIT_H

#include "ckpt/region.h"

/* Gives the region an auditor, if the settings ask for one and it is of a kind to be audited. */
int audit_open(struct region *region);
void audit_close(struct region *region);

/* Follows the region's own changes. Unless `judged`, the auditor only keeps up with the memory. */
int audit_contribute(struct region *region, struct epoch *epoch, bool judged);

/* Once the epoch's runs are known: reports what they lack. Fails if a traced region lacks any. */
int audit_judge(const struct epoch *epoch, struct store *store, const struct settings *settings);

#endif
