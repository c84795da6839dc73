/* The program that docs/internals/tour.md follows through the compiler. */
#include <stdio.h>
#include <tarry/tarry.h>

int main(void) {
    static float inputs[12][32], weights[32][16], outputs[12][16], slopes[32][16];
    ty_scope scope = ty_scope_open();

    ty_tensor *x = ty_from_data(inputs, sizeof inputs, TY_DIMS(12, 32), TY_F32);
    ty_tensor *w = ty_parameter(ty_from_data(weights, sizeof weights, TY_DIMS(32, 16), TY_F32));
    ty_tensor *y = ty_relu(ty_matmul(x, w));
    ty_status status = ty_read(y, outputs, sizeof outputs, TY_F32);

    if (status == TY_OK) status = ty_backward(ty_sum(y, TY_ALL, false));
    if (status == TY_OK) status = ty_read(ty_grad(w), slopes, sizeof slopes, TY_F32);

    if (status != TY_OK) fprintf(stderr, "%s\n", ty_last_error());
    ty_scope_close(scope);
    return status == TY_OK ? 0 : 1;
}
