/* Whether what is on a simulated medium keeps a store's promises. */
#ifndef TESTS_STORE_JUDGE_H
#define TESTS_STORE_JUDGE_H

#include "tests/store/model.h"
#include "tests/store/simulator.h"

/*
 * NULL if it opens at an epoch that was submitted, no older than the last acknowledged; holds that
 * one and its oldest exactly; and verifies. Otherwise what is wrong.
 */
const char *judge(struct simulator *simulator, const struct model *model);

/* A store that has been cleaned many times, and the model that goes with it. */
struct simulator *aged_store(enum flavour flavour, struct model *model, unsigned steps);

struct store *open_simulated(struct simulator *simulator, enum store_mode mode);

#endif
