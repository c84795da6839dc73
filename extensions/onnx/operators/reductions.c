/* Reductions, scans and extremes. A result has its input's type. */
#include "operators/fusion.h"
#include "operators/known.h"

typedef enum reduction { SUM, PRODUCT, MAXIMUM, MINIMUM, MEAN, L1, L2, SUM_OF_SQUARES, LOG_SUM, LOG_SUM_EXP } reduction;

/* The axes were an attribute before they were an input. */
ty_dims onnx_reduced_axes(onnx_call *c) {
    int rank = c->in[0]->shape.rank;
    ty_dims axes = onnx_has(c, 1) ? onnx_dims(c, onnx_numbers(c, 1)) : onnx_ints(c, "axes", TY_SCALAR);
    if (axes.rank == 0 && !onnx_int(c, "noop_with_empty_axes", 0))
        for (; axes.rank < rank; axes.rank++) axes.at[axes.rank] = axes.rank;
    for (int i = 0; i < axes.rank; i++) axes.at[i] = onnx_axis(c, axes.at[i], rank);
    return axes;
}

/* The least or the greatest value of a dtype. */
static ty_tensor *extreme_value(ty_dtype dtype, bool greatest) {
    return ty_cast(dtype == TY_BOOL ? ty_bool(greatest) : ty_float(greatest ? INFINITY : -INFINITY), dtype);
}

static bool reduces_nothing(const ty_dims *shape, ty_dims axes) {
    for (int i = 0; i < axes.rank; i++)
        if (onnx_is_empty(shape->at[axes.at[i]])) return true;
    return false;
}

/* Of a known vector, as of a shape. */
static const onnx_value *fold_vector(onnx_call *c, reduction kind, bool keeps) {
    static const onnx_arithmetic ops[] = {
        [SUM] = FOLD_ADD, [PRODUCT] = FOLD_MUL, [MAXIMUM] = FOLD_MAX, [MINIMUM] = FOLD_MIN};
    const onnx_value *x = c->in[0];
    if (kind > MINIMUM || !x->elements || x->shape.rank != 1 || x->shape.at[0] == 0 || x->dtype == TY_F16 ||
        x->dtype == TY_BF16)
        return NULL;
    const onnx_value *total = onnx_slice(c, x, 0, 0, 1, 1);
    for (int64_t i = 1; total && i < x->shape.at[0]; i++)
        total = onnx_fold(c, ops[kind], total, onnx_slice(c, x, 0, i, i + 1, 1));
    return keeps ? total : onnx_reshape(c, total, TY_SCALAR);
}

static ty_tensor *reduced(reduction kind, ty_tensor *x, ty_dims axes, bool keeps) {
    ty_tensor *real = onnx_is_float(ty_dtype_of(x)) ? x : ty_cast(x, TY_F64);
    switch (kind) {
    case SUM: return ty_sum(x, axes, keeps);
    case PRODUCT: return ty_prod(x, axes, keeps);
    case MAXIMUM: return ty_amax(x, axes, keeps);
    case MINIMUM: return ty_amin(x, axes, keeps);
    case MEAN: return ty_mean(real, axes, keeps);
    case L1: return ty_sum(ty_abs(x), axes, keeps);
    case L2: return ty_norm(real, 2, axes, keeps);
    case SUM_OF_SQUARES: return ty_sum(ty_square(x), axes, keeps);
    case LOG_SUM: return ty_log(ty_sum(real, axes, keeps));
    case LOG_SUM_EXP: break;
    }
    return ty_logsumexp(real, axes, keeps);
}

static ty_tensor *reduce(onnx_call *c) {
    reduction kind = (reduction)c->node->row->variant;
    ty_dims axes = onnx_reduced_axes(c);
    bool keeps = onnx_int(c, "keepdims", 1);
    if (onnx_failed(c)) return NULL;
    const onnx_value *folded = axes.rank == 1 ? fold_vector(c, kind, keeps) : NULL;
    if (folded) return onnx_set_value(c, 0, folded);
    ty_dtype dtype = c->in[0]->dtype;
    ty_tensor *x = kind > MEAN ? onnx_wide_input(c, 0) : onnx_input(c, 0);
    if ((kind == MAXIMUM || kind == MINIMUM || kind == LOG_SUM_EXP) && reduces_nothing(&c->in[0]->shape, axes))
        return ty_expand_as(extreme_value(dtype, kind == MINIMUM), ty_sum(x, axes, keeps));
    return ty_cast(reduced(kind, x, axes, keeps), dtype);
}

static ty_tensor *position_of_extreme(onnx_call *c) {
    int axis = onnx_axis(c, onnx_int(c, "axis", 0), c->in[0]->shape.rank);
    bool takes_last = onnx_int(c, "select_last_index", 0);
    ty_tensor *x = takes_last ? ty_flip(onnx_input(c, 0), TY_DIMS(axis)) : onnx_input(c, 0);
    ty_tensor *found = (c->node->row->variant == MAXIMUM ? ty_argmax : ty_argmin)(x, TY_DIMS(axis),
                                                                                  onnx_int(c, "keepdims", 1), TY_I64);
    return takes_last ? ty_sub(ty_sym_to_tensor(ty_sym_sub(c->in[0]->shape.at[axis], 1)), found) : found;
}

static ty_tensor *top_k(onnx_call *c) {
    int64_t k = c->opset < 10 ? onnx_required_int(c, "k") : 0;
    onnx_list given = c->opset < 10 ? (onnx_list){1, &k} : onnx_sizes(c, 1);
    if (given.count != 1) return onnx_fail(c, TY_ERROR_SHAPE, "its K must be one number");
    int axis = onnx_axis(c, onnx_int(c, "axis", -1), c->in[0]->shape.rank);
    ty_tensor *out[2];
    if (!onnx_ok(c, ty_topk(onnx_input(c, 0), given.at[0], axis, onnx_int(c, "largest", 1), out))) return NULL;
    onnx_set(c, 1, out[1]);
    return out[0];
}

/* x moved some places along the axis, with `fill` coming in. */
static ty_tensor *delayed(ty_tensor *x, int axis, int64_t places, ty_tensor *fill) {
    ty_tensor *padded = ty_pad(ty_movedim(x, axis, -1), TY_DIMS(places, 0), TY_PAD_CONSTANT, fill);
    return ty_movedim(ty_narrow(padded, -1, 0, ty_sym_size(x, axis)), -1, axis);
}

static ty_tensor *scan(onnx_call *c) {
    int axis = onnx_axis(c, onnx_number(c, 1, 0), c->in[0]->shape.rank);
    bool multiplies = c->node->row->variant == PRODUCT, reverses = onnx_int(c, "reverse", 0);
    ty_tensor *x = reverses ? ty_flip(onnx_input(c, 0), TY_DIMS(axis)) : onnx_input(c, 0);
    if (onnx_int(c, "exclusive", 0)) x = delayed(x, axis, 1, ty_int(multiplies));
    x = ty_cast((multiplies ? ty_cumprod : ty_cumsum)(x, axis), c->in[0]->dtype);
    return reverses ? ty_flip(x, TY_DIMS(axis)) : x;
}

/* By doubling: after each step, an element has taken in twice as many of those before it. */
static ty_tensor *log_cum_sum_exp(onnx_call *c) {
    int axis = onnx_axis(c, onnx_int(c, "axis", 0), c->in[0]->shape.rank);
    ty_tensor *y = onnx_wide_input(c, 0);
    for (int64_t places = 1; !onnx_failed(c); places *= 2) {
        int goes_on = ty_sym_lt(places, c->in[0]->shape.at[axis]);
        if (!onnx_ok(c, goes_on < 0 ? ty_last_status() : TY_OK) || !goes_on) break;
        y = ty_logaddexp(y, delayed(y, axis, places, ty_float(-INFINITY)));
    }
    return ty_cast(y, c->in[0]->dtype);
}

const onnx_operator onnx_reductions_operators[] = {
    {"ArgMax", 1, 1, 1, position_of_extreme, .variant = MAXIMUM},
    {"ArgMin", 1, 1, 1, position_of_extreme, .variant = MINIMUM},
    {"CumProd", 26, 2, 2, scan, .variant = PRODUCT},
    {"CumSum", 11, 2, 2, scan, .variant = SUM},
    {"LogCumSumExp", 29, 1, 1, .build = log_cum_sum_exp},
    {"ReduceL1", 1, 1, 2, reduce, .variant = L1},
    {"ReduceL2", 1, 1, 2, reduce, .variant = L2},
    {"ReduceLogSum", 1, 1, 2, reduce, .variant = LOG_SUM},
    {"ReduceLogSumExp", 1, 1, 2, reduce, .variant = LOG_SUM_EXP},
    {"ReduceMax", 1, 1, 2, reduce, true, .variant = MAXIMUM},
    {"ReduceMean", 1, 1, 2, reduce, .variant = MEAN},
    {"ReduceMin", 1, 1, 2, reduce, true, .variant = MINIMUM},
    {"ReduceProd", 1, 1, 2, reduce, true, .variant = PRODUCT},
    {"ReduceSum", 1, 1, 2, reduce, true, .variant = SUM},
    {"ReduceSumSquare", 1, 1, 2, reduce, .variant = SUM_OF_SQUARES},
    {"TopK", 1, 1, 2, .build = top_k},
    {0},
};
