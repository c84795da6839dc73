/* Branches and loops inside a trace, where they become CONTROL nodes. */
#ifndef TARRY_FRONTEND_OPS_CONTROL_TRACE_H
#define TARRY_FRONTEND_OPS_CONTROL_TRACE_H

#include "frontend/ops/control_call.h"

/* Each sets results[], in the pool, and makes the bodies' writes. */
bool control_trace_branch(branch *b, ty_backend which, node **results);
bool control_trace_loop(loop *l, node **results);

#endif
