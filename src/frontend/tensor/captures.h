/* What a body does to the user's handles, rather than to their cells: it may rebind them, replace them in a slot, or
 * leave new ones behind. The first is replayed, and the others cannot be. */
#ifndef TARRY_FRONTEND_TENSOR_CAPTURES_H
#define TARRY_FRONTEND_TENSOR_CAPTURES_H

#include "frontend/tensor/trace.h"

/* In a trace, these come before the handle is rebound, and before `t` replaces `old` in a slot. If they fail, that
 * must not happen. */
bool captures_note_rebinding(ty_tensor *t);
bool captures_note_keep(const ty_tensor *old, ty_tensor *t);

/* Comes after the trace has ended and its scope has closed, even if it failed. It puts the user's handles back, and has
 * the origins follow them. False, with an error, if the body has replaced a tensor that it should have written to. */
bool captures_settle(trace *t);

#endif
