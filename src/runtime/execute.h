/* Runs a plan. All its memory is allocated before the first step. */
#ifndef TARRY_RUNTIME_EXECUTE_H
#define TARRY_RUNTIME_EXECUTE_H

#include "runtime/plans.h"

/* Sets outputs[i] to a new reference, or to NULL for an optional output that was not stored. An output may be one of
 * the inputs, rewritten if the plan marks it so. Late sizes are written to `slots`. On failure no input has changed.
 * An executable that keeps anything needs the inputs' `versions`. An input that no step reads may be NULL.
 * A run that is cancelled too late to fail succeeds with unfinished outputs: see suspended.h. */
ty_status execute(const executable *x, buffer *const *inputs, const value_version *versions, int64_t *slots,
                  buffer **outputs);

#endif
