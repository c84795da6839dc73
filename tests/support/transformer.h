/* A stack of pre-norm transformer blocks with causal attention, for tests of whole models. */
#ifndef TARRY_TESTS_TRANSFORMER_H
#define TARRY_TESTS_TRANSFORMER_H

#include <tarry/tarry.h>

enum { TRANSFORMER_HEAD_WIDTH = 64, TRANSFORMER_MLP_RATIO = 4 };

/* Its parameters are evaluated. The width is a multiple of a head's. */
ty_module *transformer_new(int layers, int64_t width, ty_dtype dtype);
/* From (batch, length, width) to the same. */
ty_tensor *transformer_forward(const ty_module *blocks, ty_tensor *x);
/* A ty_body on the blocks: gives the mean square of the result, and leaves every parameter its gradient. */
ty_status transformer_gradients(ty_tensor *const *in, ty_tensor **out, void *blocks);

#endif
