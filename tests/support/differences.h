/* Checks gradients against finite differences in f64, to first and second order:
 *
 *     GRADIENT(softmax, TY_DIMS(2, 3), ty_softmax(x, 1))
 *
 * The differences are taken on the interpreter, whichever backend the gradients run on. */
#ifndef TARRY_TESTS_DIFFERENCES_H
#define TARRY_TESTS_DIFFERENCES_H

#include "support.h"

typedef ty_tensor *(*function)(ty_tensor *x);

/* Leaves the interpreter as the default backend. */
void check_gradients(function f, ty_tensor *point);

/* Each is a test of an expression in x: at a point, or at noise of a shape. */
#define GRADIENT_AT(name, point, expression)                                                                           \
    static ty_tensor *name##_of(ty_tensor *x) { return expression; }                                                   \
    TEST(name) { check_gradients(name##_of, point); }

#define GRADIENT(name, shape, expression) GRADIENT_AT(name, noise(shape, TY_F64, 1), expression)

#endif
