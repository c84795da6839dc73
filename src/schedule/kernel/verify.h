/* Checks the invariants that kernel.h states, and that the derived fields agree with the values. */
#ifndef TARRY_SCHEDULE_KERNEL_VERIFY_H
#define TARRY_SCHEDULE_KERNEL_VERIFY_H

#include "schedule/kernel/kernel.h"

/* A fault is TY_ERROR_INTERNAL, and names the pass that made the kernel, the place and the invariant. It also gives
 * false when memory runs out. */
bool kernel_verify(const kernel *k, const char *pass);

#endif
