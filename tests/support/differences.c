#include "differences.h"

enum { MAX_ELEMENTS = 256 };
static const double STEP = 1e-5, TOLERANCE = 1e-6;

/* The sine makes the gradient that arrives at f depend on x, and the squares keep every order connected to x. */
static ty_tensor *loss_of(function f, ty_tensor *x) {
    ty_tensor *y = f(x);
    expect_ok(ty_check(y));
    ty_tensor *weights = ty_to_backend(noise(ty_shape(y), TY_F64, 2), ty_backend_of(y));
    ty_tensor *weighted = ty_sum(ty_mul(ty_sin(y), weights), TY_ALL, false);
    return ty_add(weighted, ty_sum(ty_square(x), TY_ALL, false));
}

static ty_tensor *gradient_of(ty_tensor *y, ty_tensor *x) {
    ty_tensor *gradient;
    expect_ok(ty_gradients(y, &x, 1, &gradient));
    return gradient;
}

static ty_tensor *moved(ty_tensor *x, const double *direction, double distance) {
    size_t count = (size_t)ty_numel(x);
    double values[MAX_ELEMENTS];
    const double *start = values_of(x);
    for (size_t i = 0; i < count; i++) values[i] = start[i] + distance * direction[i];
    return ty_parameter(tensor_from_doubles(TY_F64, ty_shape(x), values, count));
}

void check_gradients(function f, ty_tensor *point) {
    assert_in_range(ty_numel(point), 1, MAX_ELEMENTS);
    ty_tensor *x = ty_parameter(point), *direction = noise(ty_shape(x), TY_F64, 3);
    ty_tensor *first = gradient_of(loss_of(f, x), x);
    ty_tensor *second = gradient_of(ty_sum(ty_mul(first, direction), TY_ALL, false), x);
    expect_ok(ty_eval((ty_tensor *[]){first, second}, 2));

    expect_ok(ty_set_backend(TY_BACKEND_CPU));
    double slopes[MAX_ELEMENTS];
    for (int64_t i = 0; i < ty_numel(x); i++) {
        double axis[MAX_ELEMENTS] = {0};
        axis[i] = 1;
        slopes[i] =
            (item_of(loss_of(f, moved(x, axis, STEP))) - item_of(loss_of(f, moved(x, axis, -STEP)))) / (2 * STEP);
    }
    expect_close(first, tensor_from_doubles(TY_F64, ty_shape(x), slopes, (size_t)ty_numel(x)), TOLERANCE);

    ty_tensor *ahead = moved(x, values_of(direction), STEP), *behind = moved(x, values_of(direction), -STEP);
    ty_tensor *change = ty_sub(gradient_of(loss_of(f, ahead), ahead), gradient_of(loss_of(f, behind), behind));
    expect_close(second, ty_div(change, ty_float(2 * STEP)), TOLERANCE);
}
