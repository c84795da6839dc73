/* The library gives each thread a default generator, and starts them all from seed 0. Python programs expect PyTorch's
 * one generator, from which no two threads draw the same numbers. So a thread other than the main one is seeded from
 * the main thread's last seed and from its own turn since then, unless it has seeded itself. */
#ifndef TARRY_BINDING_THREADS_H
#define TARRY_BINDING_THREADS_H

#include "frame.h"

bool threads_is_main(void);
/* Seeds this thread's generator if that is due. It needs the GIL, and gives false if the library fails. */
bool threads_follow_seed(void);

#endif
