/* Finds a pendulum's stiffness and damping from its swing, by gradient descent through an integrator that is a scan. */
#include <stdio.h>
#include <tarry/tarry.h>

enum { TIME_STEPS = 100, ITERATIONS = 150 };
static const double DT = 0.03, LEARNING_RATE = 2;

typedef struct pendulum {
    ty_tensor *stiffness, *damping;
} pendulum;

/* Semi-implicit Euler. It carries the angle and the speed, and gives the angle as its y. */
static ty_status advance(ty_tensor *const *in, ty_tensor **out, void *user) {
    const pendulum *p = user;
    ty_tensor *angle = in[0], *speed = in[1];
    ty_tensor *braking = ty_add(ty_mul(p->stiffness, ty_sin(angle)), ty_mul(p->damping, speed));
    out[1] = ty_sub(speed, ty_mul(braking, ty_float(DT)));
    out[0] = out[2] = ty_add(angle, ty_mul(out[1], ty_float(DT)));
    return TY_OK;
}

/* The angle at each step, after a start from rest at one radian. */
static ty_tensor *swing(pendulum *p) {
    ty_scan_options options = ty_scan_defaults();
    options.length = TIME_STEPS;
    ty_tensor *start[] = {ty_float(1), ty_float(0)}, *out[3];
    return ty_scan(advance, p, start, 2, NULL, 0, out, 1, &options) == TY_OK ? out[2] : out[0]; /* or the error */
}

static ty_status descend(ty_tensor *const *in, ty_tensor **out, void *user) {
    pendulum *p = user;
    out[0] = ty_mean(ty_square(ty_sub(swing(p), in[0])), TY_ALL, false);
    ty_tensor *parameters[] = {p->stiffness, p->damping};
    ty_status status = ty_backward(out[0]);
    ty_set_grad_enabled(false);
    for (size_t i = 0; status == TY_OK && i < 2; i++)
        status = ty_sub_(parameters[i], ty_mul(ty_grad(parameters[i]), ty_float(LEARNING_RATE)));
    return status == TY_OK ? ty_zero_grad(parameters, 2) : status;
}

static ty_tensor *unknown(double guess) { return ty_parameter(ty_full(TY_SCALAR, guess, TY_F32)); }

int main(void) {
    ty_scope scope = ty_scope_open();
    pendulum truth = {ty_float(4), ty_float(0.5)}, model = {unknown(3), unknown(1)};
    ty_tensor *observed = swing(&truth), *loss;
    ty_function *step = ty_compile(descend, &model, 1, 1, NULL);

    ty_status status = TY_OK;
    for (int i = 0; status == TY_OK && i < ITERATIONS; i++) status = ty_call(step, &observed, 1, &loss, 1);
    double stiffness = 0, damping = 0;
    if (status == TY_OK) status = ty_item(model.stiffness, &stiffness);
    if (status == TY_OK) status = ty_item(model.damping, &damping);
    if (status == TY_OK)
        printf("stiffness %.2f  damping %.2f\n", stiffness, damping);
    else
        fprintf(stderr, "%s\n", ty_last_error());
    ty_function_free(step);
    ty_scope_close(scope);
    return status == TY_OK ? 0 : 1;
}
