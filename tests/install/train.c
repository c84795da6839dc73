/* A user's C program: it fits a line with a layer, an optimiser and a compiled step. */
#include <stdio.h>
#include <tarry/tarry.h>

typedef struct learner {
    ty_module *line;
    ty_optimizer *optimizer;
} learner;

static ty_status step(ty_tensor *const *in, ty_tensor **out, void *user) {
    const learner *l = user;
    out[0] = ty_mse_loss(ty_forward(l->line, in[0]), in[1], TY_REDUCE_MEAN);
    ty_status status = ty_backward(out[0]);
    return status == TY_OK ? ty_optimizer_step(l->optimizer) : status;
}

int main(void) {
    ty_scope scope = ty_scope_open();
    ty_sgd_options options = ty_sgd_defaults();
    options.lr = 0.1;
    learner l = {.line = ty_linear_new(1, 1, true)};
    l.optimizer = ty_sgd_new(l.line, &options);
    ty_function *compiled = ty_compile(step, &l, 2, 1, NULL);

    ty_tensor *x = ty_reshape(ty_linspace(-1, 1, 64, TY_F32), TY_DIMS(64, 1));
    ty_tensor *samples[] = {x, ty_add(ty_mul(x, ty_float(3)), ty_float(2))}, *loss;
    ty_status status = TY_OK;
    for (int i = 0; status == TY_OK && i < 300; i++) status = ty_call(compiled, samples, 2, &loss, 1);

    double slope = 0, intercept = 0;
    if (status == TY_OK) status = ty_item(ty_module_tensor(l.line, "weight"), &slope);
    if (status == TY_OK) status = ty_item(ty_module_tensor(l.line, "bias"), &intercept);
    if (status == TY_OK)
        printf("y = %.3f x + %.3f\n", slope, intercept);
    else
        fprintf(stderr, "%s\n", ty_last_error());

    ty_function_free(compiled);
    ty_optimizer_free(l.optimizer);
    ty_module_free(l.line);
    ty_scope_close(scope);
    return status == TY_OK ? 0 : 1;
}
