/* All that interpose/table/replay.def needs, and that table. */
#ifndef INTERPOSE_REPLAY_RULES_H
#define INTERPOSE_REPLAY_RULES_H

#include "interpose/replay/allocators.h"
#include "interpose/replay/answers.h"
#include "interpose/replay/arguments.h"
#include "interpose/replay/graph_calls.h"
#include "interpose/replay/replay.h"
#include "interpose/replay/transfers.h"

#include "interpose/table/replay.def"

#endif
