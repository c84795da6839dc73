/* Automatic mixed precision: products in a narrow float on f32 weights, and the loss scaling that f16 needs. */
#ifndef TARRY_AMP_H
#define TARRY_AMP_H

#include <tarry/optim.h>

TY_BEGIN_DECLS

/* With TY_BF16 or TY_F16, products, convolutions, recurrences and attention cast their operands to that dtype, and
 * norms, softmaxes, sums and losses cast theirs to f32. TY_F32 turns this off. It holds for the thread until the scope
 * closes, and is part of a compiled function's signature. */
TY_API TY_CHECKED ty_status ty_set_autocast(ty_dtype dtype);
/* The thread's present dtype, which is TY_F32 while autocast is off. */
TY_API ty_dtype ty_get_autocast(void);

/* Scales a loss so that small gradients survive in f16, and skips a step whose gradients overflowed. Its state is in
 * tensors and nothing is read on the host, so all of its calls work inside a compiled function. */
typedef struct ty_grad_scaler ty_grad_scaler;

typedef struct ty_grad_scaler_options {
    uint32_t version;
    double init_scale, growth_factor, backoff_factor;
    /* The scale grows after so many good steps in a row. */
    int64_t growth_interval;
} ty_grad_scaler_options;

/* PyTorch's: a scale of 65536, which halves after an overflow and doubles after 2000 steps without one. */
static inline ty_grad_scaler_options ty_grad_scaler_defaults(void) {
    ty_grad_scaler_options options = {1, 65536.0, 2.0, 0.5, 2000};
    return options;
}

/* A scaler for ty_grad_scaler_free, which accepts NULL; or NULL. */
TY_API ty_grad_scaler *ty_grad_scaler_new(const ty_grad_scaler_options *options);
TY_API void ty_grad_scaler_free(ty_grad_scaler *scaler);
/* The loss times the scale, in f32 at least: what to give to ty_backward. */
TY_API ty_tensor *ty_grad_scaler_scale(ty_grad_scaler *scaler, ty_tensor *loss);
/* Divides the gradients of the optimiser's parameters by the scale, and notes whether any is not finite. The step does
 * this itself; call it first in order to clip them. */
TY_API TY_CHECKED ty_status ty_grad_scaler_unscale_(ty_grad_scaler *scaler, ty_optimizer *optimizer);
/* ty_optimizer_step, which leaves the parameters and the optimiser's state as they are if an overflow has been noted
 * since the last update. The second leaves the gradients. */
TY_API TY_CHECKED ty_status ty_grad_scaler_step(ty_grad_scaler *scaler, ty_optimizer *optimizer);
TY_API TY_CHECKED ty_status ty_grad_scaler_step_keeping_grad(ty_grad_scaler *scaler, ty_optimizer *optimizer);
/* Ends an iteration, after its steps: shrinks the scale if there was an overflow, and grows it when that is due. */
TY_API TY_CHECKED ty_status ty_grad_scaler_update(ty_grad_scaler *scaler);
/* All that the scaler holds, as a module of buffers that it keeps alive: "scale", "growth_tracker", "found_inf",
 * "growth_factor", "backoff_factor" and "growth_interval". Writing to them sets the state. */
TY_API ty_module *ty_grad_scaler_state(ty_grad_scaler *scaler);

TY_END_DECLS

#endif
