/* Normalisations. Narrow floats are computed in f32, whatever the stash_type. */
#include "operator.h"

static double epsilon(onnx_call *c) { return onnx_float(c, "epsilon", 1e-5F); }

static ty_tensor *blend(ty_tensor *running, ty_tensor *found, double momentum) {
    return ty_cast(ty_add(ty_mul(running, ty_float(momentum)), ty_mul(found, ty_float(1 - momentum))),
                   ty_dtype_of(running));
}

/* In training it gives the new running statistics as outputs, and writes to nothing. */
static ty_tensor *batch_norm(onnx_call *c) {
    ty_tensor *x = onnx_input(c, 0), *weight = onnx_input(c, 1), *bias = onnx_input(c, 2);
    if (!onnx_int(c, "spatial", 1))
        x = ty_flatten(x, 1, -1), weight = ty_flatten(weight, 0, -1), bias = ty_flatten(bias, 0, -1);
    ty_tensor *mean = ty_flatten(onnx_input(c, 3), 0, -1), *variance = ty_flatten(onnx_input(c, 4), 0, -1);
    if (ty_rank(x) == 1) x = ty_unsqueeze(x, 1);
    bool trains = c->opset >= 14 ? onnx_int(c, "training_mode", 0) : onnx_wants(c, 1);
    ty_tensor *y =
        ty_batch_norm(x, trains ? NULL : mean, trains ? NULL : variance, weight, bias, trains, 0, epsilon(c));
    if (trains && onnx_ok(c, ty_check(y))) {
        ty_dims axes = TY_DIMS(0);
        for (int axis = 2; axis < ty_rank(x); axis++) axes.at[axes.rank++] = axis;
        ty_tensor *found[2];
        if (!onnx_ok(c, ty_var_mean(ty_detach(x), axes, 0, false, found))) return NULL;
        onnx_set(c, 1, blend(mean, found[1], onnx_float(c, "momentum", 0.9F)));
        onnx_set(c, 2, blend(variance, found[0], onnx_float(c, "momentum", 0.9F)));
        onnx_set(c, 3, found[1]);
        onnx_set(c, 4, found[0]);
    }
    return ty_reshape(y, c->in[0]->shape);
}

static ty_tensor *instance_norm(onnx_call *c) {
    return ty_group_norm(onnx_input(c, 0), c->in[0]->shape.at[onnx_axis(c, 1, c->in[0]->shape.rank)], onnx_input(c, 1),
                         onnx_input(c, 2), epsilon(c));
}

/* Before opset 21, the weight and the bias have a value for each group. */
static ty_tensor *group_norm(onnx_call *c) {
    int64_t groups = onnx_required_int(c, "num_groups");
    ty_tensor *affine[] = {onnx_input(c, 1), onnx_input(c, 2)};
    int64_t each = ty_sym_floor_divide(c->in[0]->shape.at[onnx_axis(c, 1, c->in[0]->shape.rank)], groups);
    for (int i = 0; i < 2 && c->opset < 21; i++) affine[i] = ty_repeat_interleave(affine[i], each, 0);
    return ty_group_norm(onnx_input(c, 0), groups, affine[0], affine[1], epsilon(c));
}

/* The extents from the node's axis on, and their numbers. */
static ty_dims normalized_shape(onnx_call *c, ty_dims *axes) {
    const ty_dims *shape = &c->in[0]->shape;
    int first = onnx_axis(c, onnx_int(c, "axis", -1), shape->rank);
    for (*axes = TY_SCALAR; first + axes->rank < shape->rank; axes->rank++) axes->at[axes->rank] = first + axes->rank;
    return ty_dims_from(shape->at + first, (size_t)axes->rank);
}

/* The weight and the bias may have any shape that broadcasts to the input's. */
static ty_tensor *affine(onnx_call *c, ty_tensor *y) {
    y = ty_mul(y, onnx_wide_input(c, 1));
    return onnx_has(c, 2) ? ty_add(y, onnx_wide_input(c, 2)) : y;
}

static ty_tensor *layer_norm(onnx_call *c) {
    ty_dims axes, shape = normalized_shape(c, &axes);
    ty_tensor *x = onnx_wide_input(c, 0), *found[2];
    if ((onnx_wants(c, 1) || onnx_wants(c, 2)) && onnx_ok(c, ty_var_mean(x, axes, 0, true, found))) {
        ty_dtype stash = onnx_dtype(c, "stash_type", TY_F32);
        onnx_set(c, 1, ty_cast(found[1], stash));
        onnx_set(c, 2, ty_cast(ty_rsqrt(ty_add(found[0], ty_float(epsilon(c)))), stash));
    }
    return ty_cast(affine(c, ty_layer_norm(x, shape, NULL, NULL, epsilon(c))), c->in[0]->dtype);
}

static ty_tensor *rms_norm(onnx_call *c) {
    ty_dims axes, shape = normalized_shape(c, &axes);
    return ty_cast(affine(c, ty_rms_norm(onnx_wide_input(c, 0), shape, NULL, epsilon(c))), c->in[1]->dtype);
}

static ty_tensor *mean_variance_norm(onnx_call *c) {
    ty_dims axes = onnx_ints(c, "axes", TY_DIMS(0, 2, 3));
    ty_tensor *x = onnx_wide_input(c, 0), *found[2];
    if (!onnx_ok(c, ty_std_mean(x, axes.rank ? axes : TY_ALL, 0, true, found))) return NULL;
    ty_tensor *spread = ty_add(found[0], ty_float(onnx_float(c, "epsilon", 1e-9F)));
    return ty_cast(ty_div(ty_sub(x, found[1]), spread), c->in[0]->dtype);
}

static ty_tensor *lp_norm(onnx_call *c) {
    int axis = onnx_axis(c, onnx_int(c, "axis", -1), c->in[0]->shape.rank);
    ty_tensor *x = onnx_wide_input(c, 0), *norm = ty_norm(x, (double)onnx_int(c, "p", 2), TY_DIMS(axis), true);
    return ty_cast(ty_div(x, ty_where(ty_eq(norm, ty_float(0)), ty_float(1), norm)), c->in[0]->dtype);
}

/* x / (bias + alpha * mean(x^2))^beta, with the mean over a window of channels. */
static ty_tensor *local_response_norm(onnx_call *c) {
    int64_t size = onnx_required_int(c, "size");
    if (size < 1 || size == INT64_MAX) return onnx_fail(c, TY_ERROR_ARGUMENT, "its size must be from 1 to 2^40");
    ty_tensor *x = onnx_wide_input(c, 0);
    ty_tensor *squares =
        ty_pad(ty_movedim(ty_square(x), 1, -1), TY_DIMS((size - 1) / 2, size / 2), TY_PAD_CONSTANT, NULL);
    ty_tensor *means = ty_movedim(ty_mean(ty_unfold(squares, -1, size, 1), TY_DIMS(-1), false), -1, 1);
    ty_tensor *base =
        ty_add(ty_mul(means, ty_float(onnx_float(c, "alpha", 1e-4F))), ty_float(onnx_float(c, "bias", 1)));
    return ty_cast(ty_div(x, ty_pow(base, ty_float(onnx_float(c, "beta", 0.75)))), c->in[0]->dtype);
}

const onnx_operator onnx_norms_operators[] = {
    {"BatchNormalization", 7, 5, 5, .build = batch_norm},
    {"GroupNormalization", 18, 3, 3, .build = group_norm},
    {"InstanceNormalization", 1, 3, 3, .build = instance_norm},
    {"LRN", 1, 1, 1, .build = local_response_norm},
    /* ONNX Runtime's optimiser wrote these two into older opsets. */
    {"LayerNormalization", 1, 2, 3, .build = layer_norm},
    {"SimplifiedLayerNormalization", 1, 2, 2, .build = rms_norm},
    {"LpNormalization", 1, 1, 1, .build = lp_norm},
    {"MeanVarianceNormalization", 9, 1, 1, .build = mean_variance_norm},
    {"RMSNormalization", 23, 2, 2, .build = rms_norm},
    {0},
};
