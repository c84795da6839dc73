/* The online softmax of a kernel of rows. */
#ifndef TARRY_SCHEDULE_KERNEL_SOFTMAX_H
#define TARRY_SCHEDULE_KERNEL_SOFTMAX_H

#include "schedule/kernel/kernel.h"

/* Sets the kernel's `softmax`, if it has one. The stages must have been described. Gives false when memory runs out. */
bool kernel_find_softmax(kernel *k, arena *temporary);

#endif
