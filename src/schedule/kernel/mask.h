/* The masks of a kernel of rows. */
#ifndef TARRY_SCHEDULE_KERNEL_MASK_H
#define TARRY_SCHEDULE_KERNEL_MASK_H

#include "schedule/kernel/kernel.h"

/* Sets each stage's `mask`. The stages must have been described. Gives false when memory runs out. */
bool kernel_find_masks(kernel *k, arena *temporary);

#endif
