/* Derives all that a kernel says beyond its values: the fields that kernel.h marks as derived. */
#ifndef TARRY_SCHEDULE_KERNEL_DESCRIBE_H
#define TARRY_SCHEDULE_KERNEL_DESCRIBE_H

#include "schedule/kernel/kernel.h"

/* Every kernel goes through this before a backend sees it. Gives false when memory runs out. */
bool kernel_describe(kernel *k, arena *a);

#endif
