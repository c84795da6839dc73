/* Mapping a body over a batch: it runs once, on samples, and lazy/transforms/batch.c rewrites what it made. */
#include "frontend/ops/transform_call.h"
#include "lazy/ops/move.h"

#include <tarry/autograd.h>

static bool is_mapped(const ty_vmap_options *o, size_t input) {
    return !o->in_axes || o->in_axes[input] != TY_UNMAPPED;
}

/* The input with its samples along axis 0, whose extent is *size unless that is SYM_INVALID so far. */
static node *rows_of(node *x, size_t input, int axis, sym *size) {
    ty_dims shape = node_shape(x);
    if (axis < -x->rank || axis >= x->rank)
        return error_null(TY_ERROR_SHAPE, "input %zu has shape %s, and so no axis %d to map", input,
                          shape_name(&shape).text, axis);
    if (axis < 0) axis += x->rank;
    if (*size == SYM_INVALID) *size = shape.at[axis];
    if (!assume_equal(shape.at[axis], *size))
        return error_null(TY_ERROR_SHAPE, "input %zu has %s samples, but an earlier one has %s", input,
                          extent_name(shape.at[axis]).text, extent_name(*size).text);
    shape.at[axis] = *size;
    return move_axis(node_conform(x, &shape), axis, 0);
}

static bool take_samples(call *c, ty_tensor *const *in, size_t count, const ty_vmap_options *o, batch *b,
                         node **values) {
    sym size = SYM_INVALID;
    for (size_t i = 0; i < count; i++) {
        values[i] = call_input(c, in[i]);
        if (values[i] && is_mapped(o, i)) values[i] = rows_of(values[i], i, o->in_axes ? o->in_axes[i] : 0, &size);
        if (!values[i]) return false;
    }
    if (size == SYM_INVALID) return error_false(TY_ERROR_ARGUMENT, "no input is mapped");
    *b = batch_new(size);
    for (size_t i = 0; i < count; i++) {
        if (is_mapped(o, i)) values[i] = batch_sample(b, values[i]);
        if (!values[i]) return false;
    }
    return true;
}

static bool check_options(const ty_vmap_options *o) {
    return call_options_version(o->version, 1) &&
           ((unsigned)o->randomness <= TY_RANDOMNESS_DIFFERENT ||
            error_false(TY_ERROR_ARGUMENT, "%d is no kind of randomness", (int)o->randomness));
}

static ty_status map(call *c, ty_body body, void *user, ty_tensor *const *in, size_t inputs, result_list out,
                     const ty_vmap_options *options) {
    if (!transform_check_list((const void *)out.out, out.capacity, "outputs")) return call_fail_all(c, NULL, 0);
    ty_vmap_options o = options ? *options : ty_vmap_defaults();
    transform_frame f = {.randomness = o.randomness};
    bool ok = check_options(&o) && transform_check_list((const void *)in, inputs, "inputs");
    node **values = ok ? (node **)memory_zeroed(inputs + out.capacity + 1, sizeof(node *)) : NULL;
    node **results = values ? values + inputs : NULL;
    ok = values && take_samples(c, in, inputs, &o, &f.batch, values) &&
         transform_call(&f, body, user, values, inputs, results, &out.count) &&
         batch_build(&f.batch, results, out.count, results);
    ty_status status = transform_results(c, ok ? results : NULL, &out, 1);
    memory_free((void *)values);
    return status;
}

ty_status ty_vmap(ty_body body, void *user, ty_tensor *const *in, size_t inputs, ty_tensor **out, size_t outputs,
                  const ty_vmap_options *options) {
    call c = call_begin("vmap");
    return map(&c, body, user, in, inputs, (result_list){out, outputs, outputs}, options);
}

typedef struct sample_loss {
    ty_body body;
    void *user;
    ty_tensor *const *parameters;
    size_t count;
} sample_loss;

static ty_status gradients_of_sample(ty_tensor *const *in, ty_tensor **out, void *user) {
    const sample_loss *l = user;
    ty_tensor *loss = NULL;
    transform_frame f = {0};
    ty_set_grad_enabled(true);
    ty_status status = transform_begin(&f) ? l->body(in, &loss, l->user) : error_status();
    transform_end(&f);
    ty_set_grad_enabled(false);
    return status == TY_OK ? ty_gradients(loss, l->parameters, l->count, out) : status;
}

ty_status ty_per_sample_gradients(ty_body loss, void *user, ty_tensor *const *in, size_t inputs,
                                  ty_tensor *const *parameters, size_t count, ty_tensor **gradients,
                                  const ty_vmap_options *options) {
    call c = call_begin("per_sample_gradients");
    sample_loss l = {loss, user, parameters, count};
    return map(&c, loss ? gradients_of_sample : NULL, &l, in, inputs, (result_list){gradients, count, count}, options);
}
