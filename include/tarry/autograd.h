/* Gradients. */
#ifndef TARRY_AUTOGRAD_H
#define TARRY_AUTOGRAD_H

#include <tarry/function.h>

TY_BEGIN_DECLS

/* A new leaf that requires a gradient, with the values of `initial`. */
TY_API ty_tensor *ty_parameter(ty_tensor *initial);
/* Whether t is a leaf that collects gradients, or was computed from one. */
TY_API bool ty_requires_grad(const ty_tensor *t);
/* Whether t was not computed from something that requires a gradient. */
TY_API bool ty_is_leaf(const ty_tensor *t);
/* Makes a leaf collect gradients, or freezes it. */
TY_API TY_CHECKED ty_status ty_requires_grad_(ty_tensor *leaf, bool required);
/* A view of x through which no gradient flows. */
TY_API ty_tensor *ty_detach(ty_tensor *x);
/* Whether new values record how to differentiate them. Returns the old mode, which the scope's close restores. */
TY_API bool ty_set_grad_enabled(bool enabled);
/* The thread's present mode. */
TY_API bool ty_is_grad_enabled(void);

/* Adds the gradient of a loss of one element to every leaf that it depends on, lazily. */
TY_API TY_CHECKED ty_status ty_backward(ty_tensor *loss);
/* The same for a y of any shape, given the gradient that arrives at it. */
TY_API TY_CHECKED ty_status ty_backward_with(ty_tensor *y, ty_tensor *gradient);
/* The leaf's gradient, which may be written to. An error if there is none; ty_has_grad asks. */
TY_API ty_tensor *ty_grad(ty_tensor *leaf);
TY_API bool ty_has_grad(const ty_tensor *leaf);
/* Replaces the leaf's gradient; NULL clears it. */
TY_API TY_CHECKED ty_status ty_set_grad(ty_tensor *leaf, ty_tensor *gradient);
/* Clears the gradients of the leaves. */
TY_API TY_CHECKED ty_status ty_zero_grad(ty_tensor *const *leaves, size_t count);

/* The gradient of a y of one element with respect to each of xs. They can be differentiated again. */
TY_API TY_CHECKED ty_status ty_gradients(ty_tensor *y, ty_tensor *const *xs, size_t count, ty_tensor **out);
/* The same for a y of any shape, given the gradient that arrives at it. */
TY_API TY_CHECKED ty_status ty_gradients_with(ty_tensor *y, ty_tensor *gradient, ty_tensor *const *xs, size_t count,
                                              ty_tensor **out);

/* The leaves that the loss has a gradient for, oldest first. `count` receives their number, and the first `capacity`
 * of them go to `out`. */
TY_API TY_CHECKED ty_status ty_parameters_of(ty_tensor *loss, ty_tensor **out, size_t capacity, size_t *count);

/* Fills input_gradients[i], which start as NULL, for each input that has one. It runs inside a scope of its own. */
typedef ty_status (*ty_gradient_rule)(ty_tensor *gradient, ty_tensor *output, ty_tensor *const *inputs,
                                      ty_tensor **input_gradients, void *user);

/* The values of `output`, with gradients that `rule` sends to the inputs. `release`, if given, receives `user` once
 * the rule can no longer be called, and not at all if this call fails. */
TY_API ty_tensor *ty_custom_gradient(ty_tensor *output, ty_tensor *const *inputs, size_t count, ty_gradient_rule rule,
                                     void (*release)(void *user), void *user);

/* Calls the body once, and has the backward pass compute what is inside it again rather than keep it. Only the outputs
 * are held. Gradients, random draws and writes are those of a plain call. The last outputs may be left NULL. */
TY_API TY_CHECKED ty_status ty_checkpoint(ty_body body, void *user, ty_tensor *const *in, size_t inputs,
                                          ty_tensor **out, size_t outputs);

TY_END_DECLS

#endif
