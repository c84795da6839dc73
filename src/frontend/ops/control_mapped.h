/* Branches and loops outside a trace, whose condition differs between the samples of a vmap. They do on the host what
 * lazy/transforms/batch_control.c does to a control. */
#ifndef TARRY_FRONTEND_OPS_CONTROL_MAPPED_H
#define TARRY_FRONTEND_OPS_CONTROL_MAPPED_H

#include "frontend/ops/control_call.h"

bool control_select_branch(branch *b, ty_backend which, node **results);

/* Computes the values, of which some are of one sample, and replaces those by samples of the results. The last is a
 * bool, and `any` receives whether it holds for any sample. */
bool control_settle_samples(node **values, size_t count, bool *any);
/* As control_step, but the samples for which `active` does not hold keep their values. */
bool control_masked_step(loop *l, node *active, node *const *values, node **results);

#endif
