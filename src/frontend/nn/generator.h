/* Drawing from a generator, inside a call: read its stream, build values from that, then store the stream's counter. */
#ifndef TARRY_FRONTEND_NN_GENERATOR_H
#define TARRY_FRONTEND_NN_GENERATOR_H

#include "frontend/tensor/call.h"
#include "lazy/ops/random.h"

#include <tarry/random.h>

typedef struct draw {
    ty_generator *generator;
    random_stream stream;
} draw;

/* NULL stands for the thread's default generator. On failure the stream's nodes are NULL, and so is all that is drawn.
 */
draw draw_begin(call *c, ty_generator *generator);
/* Ends the call as call_result does, and moves the generator on if that worked. */
ty_tensor *draw_result(call *c, const draw *d, node *result);
/* The same as call_results. A draw that is all zeros stands for none, and leaves every generator alone. */
ty_status draw_results(call *c, const draw *d, node *const *results, ty_tensor **out, size_t count);
/* Writes the values into x, moves the generator on if that worked, and ends the call. */
ty_status draw_into(call *c, const draw *d, ty_tensor *x, node *values);

#endif
