/* Ctrl-C during a call. Python's own handler only notes a signal, and a Python function may not run in the middle of an
 * evaluation, since it might use the tensors. So the main thread looks for a noted SIGINT between kernels, cancels the
 * call, and runs the program's handler once the state is whole. If that raises nothing, the call is made again, as
 * Python does with a system call. */
#ifndef TARRY_BINDING_INTERRUPTS_H
#define TARRY_BINDING_INTERRUPTS_H

#include "frame.h"

/* Runs a wrapper in that way. */
PyObject *interrupts_call(wrapper body, PyObject *const *arguments, Py_ssize_t count);
/* For a wrapper that must itself repeat a cancelled step. It runs the handler if Ctrl-C was the cause, and tells
 * whether to go on; if not, an exception may be set. It needs no GIL. */
bool interrupts_resume(void);

#endif
