/* A user's positions and slices, applied to a layout along a resolved axis. Failures are recorded. */
#ifndef TARRY_FRONTEND_OPS_RANGES_H
#define TARRY_FRONTEND_OPS_RANGES_H

#include "frontend/tensor/tensor.h"

/* As ty_slice and ty_select. These, and range_diagonal, take the caller's sizes. */
bool range_slice(layout *view, int axis, int64_t start, int64_t stop, int64_t step);
bool range_select(const call *c, layout *view, int axis, int64_t index);
/* A position that counts from the end if it is negative, as one that counts from the start. */
sym range_wrap(sym position, sym extent);
/* Checks that the range lies within the axis. */
bool range_narrow(const call *c, layout *view, int axis, sym start, sym length);
/* As ty_diagonal. */
bool range_diagonal(layout *view, int64_t offset, int rows, int columns);

#endif
