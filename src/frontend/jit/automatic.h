/* Automatic dynamic axes. A function is traced for the exact shapes of its first few calls. If new shapes keep coming,
 * the axes that have changed become dynamic in its further traces. Everything here is under LOCK_FUNCTIONS. */
#ifndef TARRY_FRONTEND_JIT_AUTOMATIC_H
#define TARRY_FRONTEND_JIT_AUTOMATIC_H

#include "frontend/jit/compiled_trace.h"

/* Enough for training and validation, each with a short last batch, to keep kernels for their exact shapes. */
enum { AUTOMATIC_AFTER_SHAPES = 6 };

/* A zeroed history is empty. */
typedef struct shape_history {
    struct input_history *inputs;
    uint64_t shapes[AUTOMATIC_AFTER_SHAPES]; /* the hashes of the first distinct ones */
    int shape_count;
    int attempts; /* traces with automatic axes, whether they failed or not */
} shape_history;

/* Notes a call that no trace serves. If it is time to, adds automatic axes to the spec, whose list is in the arena. */
bool automatic_choose_axes(shape_history *h, ty_tensor *const *in, function_spec *spec, arena *a);
/* The body does not work with automatic axes, or gains nothing by them. */
void automatic_give_up(shape_history *h);
void shape_history_free(shape_history *h);

#endif
