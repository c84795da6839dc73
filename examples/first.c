/* The gradient of a small expression. Nothing runs until ty_print asks for a value. */
#include <stdio.h>
#include <tarry/tarry.h>

int main(void) {
    const float inputs[] = {1, 2, 3, -4}, weights[] = {0.5F, 1};
    ty_scope scope = ty_scope_open(); /* owns every tensor below */

    ty_tensor *x = ty_from_data(inputs, sizeof inputs, TY_DIMS(2, 2), TY_F32);
    ty_tensor *w = ty_parameter(ty_from_data(weights, sizeof weights, TY_DIMS(2), TY_F32));
    ty_tensor *y = ty_relu(ty_add(ty_matmul(x, w), ty_float(1)));

    /* An op that fails gives an error tensor, which the others pass on, so one check covers them all. */
    ty_status status = ty_backward(ty_sum(y, TY_ALL, false));
    if (status != TY_OK) fprintf(stderr, "%s\n", ty_last_error());
    if (status == TY_OK) status = ty_print(y);          /* [3.5, 0. ] */
    if (status == TY_OK) status = ty_print(ty_grad(w)); /* [1, 2] */

    ty_scope_close(scope);
    return status == TY_OK ? 0 : 1;
}
