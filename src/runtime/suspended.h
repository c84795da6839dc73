/* Runs that were cancelled after they had overwritten an input. Such a run cannot be taken back, and nothing in the
 * rest of it can fail, so its outputs are handed out as if it had ended. Those that it has yet to write are marked
 * `unfinished`, and whoever needs the contents of one runs the steps up to its last write, on any thread.
 *
 * evaluate and execute do that for the values that they give and take. Other code that reads a buffer must see to it.
 */
#ifndef TARRY_RUNTIME_SUSPENDED_H
#define TARRY_RUNTIME_SUSPENDED_H

#include "runtime/run.h"

typedef struct suspension suspension;

/* Makes the run independent of its caller, who must then pass it to suspended_add. If memory is short this gives NULL,
 * and the run can go on. */
suspension *suspended_prepare(run *r);
/* Takes the run over. */
void suspended_add(suspension *s, const run *r);

/* Returns once the buffer, which may be NULL, has its contents. The first can be cancelled. */
ty_status suspended_await(const buffer *b);
ty_status suspended_finish(const buffer *b);
/* Frees the runs whose unfinished outputs nobody holds any more. */
void suspended_collect(void);

#endif
