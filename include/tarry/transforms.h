/* Transforms of a body: mapping it over a batch, and differentiating it in either mode.
 *
 * Each runs its body once, and rewrites the graph that it made. They nest in each other, 32 deep, and work inside and
 * around compiled functions, branches and loops. A body may not write to its inputs. As in ty_cond, it may leave the
 * last of its outputs NULL. On failure the results are error tensors. */
#ifndef TARRY_TRANSFORMS_H
#define TARRY_TRANSFORMS_H

#include <tarry/function.h>
#include <tarry/module.h>

TY_BEGIN_DECLS

/* What a random draw does under ty_vmap: it fails, or gives all the samples the same numbers, or each its own. */
typedef enum ty_randomness { TY_RANDOMNESS_ERROR, TY_RANDOMNESS_SAME, TY_RANDOMNESS_DIFFERENT } ty_randomness;

/* As the axis of an input: every sample gets all of it. */
#define TY_UNMAPPED INT32_MIN

typedef struct ty_vmap_options {
    uint32_t version;
    /* For each input, the axis along which its samples lie; or NULL, for axis 0 of all. */
    const int *in_axes;
    ty_randomness randomness;
} ty_vmap_options;

/* Along axis 0, with no random draws. */
static inline ty_vmap_options ty_vmap_defaults(void) {
    ty_vmap_options options = {1, NULL, TY_RANDOMNESS_ERROR};
    return options;
}

/* What the body gives for each sample of the inputs, stacked along a new axis 0. A value that differs between samples
 * cannot be read on the host, used as a size, or written to a tensor from outside the body. */
TY_API TY_CHECKED ty_status ty_vmap(ty_body body, void *user, ty_tensor *const *in, size_t inputs, ty_tensor **out,
                                    size_t outputs, const ty_vmap_options *options);

/* The calls from here to ty_hessian differentiate by each of the inputs, which are floats that need not require a
 * gradient. What the body captures is a constant to them. Where an output does not depend on an input, they give zeros.
 *
 * Forward mode: out[] gets the body's outputs, and out_tangents[] how they change as the inputs move along `tangents`.
 */
TY_API TY_CHECKED ty_status ty_jvp(ty_body body, void *user, ty_tensor *const *in, ty_tensor *const *tangents,
                                   size_t inputs, ty_tensor **out, ty_tensor **out_tangents, size_t outputs);

typedef struct ty_pullback ty_pullback;

/* Reverse mode: fills out[], and gives what takes gradients at the outputs back to the inputs; or NULL. */
TY_API ty_pullback *ty_vjp(ty_body body, void *user, ty_tensor *const *in, size_t inputs, ty_tensor **out,
                           size_t outputs);
/* out[] gets the gradient at each input, given those at the first `count` outputs, of which any may be NULL. */
TY_API TY_CHECKED ty_status ty_pullback_call(ty_pullback *p, ty_tensor *const *gradients, size_t count, ty_tensor **out,
                                             size_t inputs);
/* It accepts NULL. */
TY_API void ty_pullback_free(ty_pullback *p);

/* These four fill out[], and differentiate out[0]; the other outputs only come along. It has one element here, and
 * gradients[i] is its gradient at in[i]. */
TY_API TY_CHECKED ty_status ty_value_and_grad(ty_body body, void *user, ty_tensor *const *in, size_t inputs,
                                              ty_tensor **out, size_t outputs, ty_tensor **gradients);
/* jacobians[i] has the axes of out[0] and then those of in[i]. The first works in reverse mode, and costs by the
 * elements of the output; the second in forward mode, and by those of the inputs. */
TY_API TY_CHECKED ty_status ty_jacrev(ty_body body, void *user, ty_tensor *const *in, size_t inputs, ty_tensor **out,
                                      size_t outputs, ty_tensor **jacobians);
TY_API TY_CHECKED ty_status ty_jacfwd(ty_body body, void *user, ty_tensor *const *in, size_t inputs, ty_tensor **out,
                                      size_t outputs, ty_tensor **jacobians);
/* hessians[i * inputs + j] has the axes of out[0], of in[i] and of in[j]. */
TY_API TY_CHECKED ty_status ty_hessian(ty_body body, void *user, ty_tensor *const *in, size_t inputs, ty_tensor **out,
                                       size_t outputs, ty_tensor **hessians);

/* The body gives the loss of one sample, as under ty_vmap, and uses the parameters, which it captures. gradients[i]
 * gets the gradients at parameters[i] of all the samples, stacked. They have no history. */
TY_API TY_CHECKED ty_status ty_per_sample_gradients(ty_body loss, void *user, ty_tensor *const *in, size_t inputs,
                                                    ty_tensor *const *parameters, size_t count, ty_tensor **gradients,
                                                    const ty_vmap_options *options);

/* Runs the body while values[i] stands in for the module's parameter or buffer at paths[i], and for all that are tied
 * to that one. No other thread may use the module meanwhile. */
TY_API TY_CHECKED ty_status ty_functional_call(ty_module *m, const char *const *paths, ty_tensor *const *values,
                                               size_t count, ty_body body, void *user, ty_tensor *const *in,
                                               ty_tensor **out, size_t outputs);

TY_END_DECLS

#endif
