/* What the host checks and reads while a plan runs. Errors name the op that asked for the check. */
#ifndef TARRY_RUNTIME_PROBE_H
#define TARRY_RUNTIME_PROBE_H

#include "backends/backend.h"
#include "schedule/plan.h"

/* A size that is read from a tensor saturates here, which no extent reaches. */
#define PROBE_SIZE_LIMIT ((int64_t)1 << 40)

/* Whether low <= index < extent for every integer that a constant layout names in host memory. */
bool probe_indices(const void *data, ty_dtype dtype, const layout *view, int64_t low, int64_t extent);
bool probe_order(int64_t low, int64_t high, const char *what);

/* Checks the indices at `data`, or binds the probe's slot. */
ty_status probe_run(const plan_probe *p, const backend *device, const void *data, int64_t *slots);
/* Checks the guards that wait for this many bindings. */
ty_status probe_guards(const plan *p, int32_t segment, const int64_t *slots);

#endif
