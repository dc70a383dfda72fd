/* The ways in which a plan gets onto the device, and the choice among them. */
#ifndef PKERNEL_ROUTES_H
#define PKERNEL_ROUTES_H

#include "pkernel/lane.h"

/* Queues a flight whose plan is written, and sets its `route`. */
CUresult route_plan(struct lane *lane, struct flight *flight, const struct plan_builder *builder,
                    struct plan_call call, CUstream stream);

/* For drills: puts a kernel that faults into the stream. */
void route_fault(struct executor *executor, CUstream stream);

#endif
