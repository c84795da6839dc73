/* The error of the f32 functions against libm in f64, over their whole range. It takes every TEST_STRIDE-th bit
 * pattern, and prints the figures of docs/reference/ops.md. */
#include "support.h"

#include <stdio.h>
#include <string.h>

enum { BATCH = 1 << 18, PROMISED_ULPS = 4 };

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }

static double worst_error(ty_tensor *(*function)(ty_tensor *), double (*exact)(double), uint64_t stride) {
    static float x[BATCH], y[BATCH];
    double worst = 0;
    for (uint64_t bits = 0; bits <= UINT32_MAX;) {
        for (size_t i = 0; i < BATCH; i++, bits += stride) memcpy(&x[i], &(uint32_t){(uint32_t)bits}, sizeof x[i]);
        ty_scope scope = ty_scope_open();
        expect_ok(ty_read(function(ty_from_data(x, sizeof x, TY_DIMS(BATCH), TY_F32)), y, sizeof y, TY_F32));
        ty_scope_close(scope);
        for (size_t i = 0; i < BATCH; i++) worst = fmax(worst, ulps_between(y[i], exact(x[i])));
    }
    return worst;
}

TEST(f32_functions_are_within_4_ulp) {
    static const struct {
        const char *name;
        ty_tensor *(*function)(ty_tensor *);
        double (*exact)(double);
    } functions[] = {{"exp", ty_exp, exp}, {"log", ty_log, log},    {"sin", ty_sin, sin},
                     {"cos", ty_cos, cos}, {"tanh", ty_tanh, tanh}, {"sigmoid", ty_sigmoid, sigmoid},
                     {"erf", ty_erf, erf}};
    uint64_t stride = (uint64_t)environment_number("TEST_STRIDE", 101);
    assert_true(stride >= 1);
    for (size_t i = 0; i < LENGTH_OF(functions); i++) {
        double worst = worst_error(functions[i].function, functions[i].exact, stride);
        printf("%-8s %.2f ulp\n", functions[i].name, worst);
        assert_true(worst <= PROMISED_ULPS);
    }
}
