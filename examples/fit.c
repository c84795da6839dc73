/* Fits a damped wave to samples by hand-written gradient descent over whatever parameters the loss has. */
#include <stdio.h>
#include <tarry/tarry.h>

enum { SAMPLES = 200, STEPS = 2000, MAX_PARAMETERS = 8 };
static const double LEARNING_RATE = 0.1;

typedef struct wave {
    ty_tensor *amplitude, *decay, *frequency;
} wave;

/* amplitude * exp(-decay * t) * sin(frequency * t) */
static ty_tensor *wave_at(const wave *w, ty_tensor *t) {
    ty_tensor *envelope = ty_mul(w->amplitude, ty_exp(ty_neg(ty_mul(w->decay, t))));
    return ty_mul(envelope, ty_sin(ty_mul(w->frequency, t)));
}

static ty_tensor *unknown(double guess) { return ty_parameter(ty_full(TY_SCALAR, guess, TY_F32)); }

/* Grad mode is off for the update, and comes back when the caller's scope closes. */
static ty_status descend(ty_tensor *loss) {
    ty_tensor *parameters[MAX_PARAMETERS];
    size_t count = 0;
    ty_status status = ty_parameters_of(loss, parameters, MAX_PARAMETERS, &count);
    if (status == TY_OK) status = ty_backward(loss);
    ty_set_grad_enabled(false);
    for (size_t i = 0; status == TY_OK && i < count; i++)
        status = ty_sub_(parameters[i], ty_mul(ty_grad(parameters[i]), ty_float(LEARNING_RATE)));
    return status == TY_OK ? ty_zero_grad(parameters, count) : status;
}

static ty_status fit(const wave *model, ty_tensor *t, ty_tensor *samples) {
    ty_status status = TY_OK;
    for (int step = 0; status == TY_OK && step < STEPS; step++) {
        ty_scope scope = ty_scope_open();
        ty_tensor *loss = ty_mean(ty_square(ty_sub(wave_at(model, t), samples)), TY_ALL, false);
        double value = 0;
        status = ty_item(loss, &value);
        if (status == TY_OK && step % 400 == 0) printf("step %4d  loss %.6f\n", step, value);
        if (status == TY_OK) status = descend(loss);
        ty_scope_close(scope);
    }
    return status;
}

int main(void) {
    ty_scope scope = ty_scope_open();
    wave truth = {ty_float(2), ty_float(0.5), ty_float(3)}, model = {unknown(1), unknown(1), unknown(2.5)};
    ty_tensor *t = ty_linspace(0, 4, SAMPLES, TY_F32);
    float found[3];

    ty_status status = fit(&model, t, wave_at(&truth, t));
    if (status == TY_OK) {
        ty_tensor *fitted[] = {model.amplitude, model.decay, model.frequency};
        status = ty_read(ty_stack(fitted, 3, 0), found, sizeof found, TY_F32);
    }
    if (status == TY_OK)
        printf("amplitude %.2f  decay %.2f  frequency %.2f\n", found[0], found[1], found[2]);
    else
        fprintf(stderr, "%s\n", ty_last_error());
    ty_scope_close(scope);
    return status == TY_OK ? 0 : 1;
}
