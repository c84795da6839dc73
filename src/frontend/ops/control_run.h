/* Branches and loops outside a trace, where the host decides and calls the bodies as they come. */
#ifndef TARRY_FRONTEND_OPS_CONTROL_RUN_H
#define TARRY_FRONTEND_OPS_CONTROL_RUN_H

#include "frontend/ops/control_call.h"

/* Each sets results[], in the pool. The first also serves a trace, if the predicate is a constant. */
bool control_run_branch(branch *b, ty_backend which, node **results);
bool control_run_loop(loop *l, node **results);

#endif
