/* Every normalisation is one composite, which standardises x over some axes, followed by an ordinary weight and bias.
 */
#include "lazy/ops/norm.h"

#include "lazy/ops/arith.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/move.h"
#include "lazy/ops/operand.h"
#include "lazy/ops/promote.h"
#include "lazy/ops/reduce.h"

enum { CHANNEL_AXIS = 1 };
enum { INPUT_X, INPUT_INVERSE_STD, INPUT_MEAN, INPUT_COUNT };

/* For y = (x - mean) / std, the gradient is (g - mean(g) - y mean(g y)) / std. */
static bool standardise_gradient(node *self, node *gradient, const bool *wanted, node **gradients) {
    (void)wanted;
    node *const *inputs = self->sources + 1;
    axis_set axes = *(const axis_set *)node_parameters(self);
    bool centred = self->source_count - 1 > INPUT_MEAN;
    node *rest = centred ? arith_sub(gradient, reduce_mean(gradient, axes, true)) : gradient;
    rest = arith_sub(rest, arith_mul(self, reduce_mean(arith_mul(gradient, self), axes, true)));
    gradients[INPUT_X] = arith_mul(rest, inputs[INPUT_INVERSE_STD]);
    return gradients[INPUT_X] != NULL;
}

static node *inverse_std(node *variance, double eps) {
    return arith_rsqrt(arith_add(variance, literal_scalar(variance, eps)));
}

/* `found` receives the statistics, which keep the axes. Uncentred, there is no mean and the variance is about 0. */
static node *standardise(node *x, axis_set axes, bool centred, double eps, norm_statistics *found) {
    static const composite kind = {"standardise", standardise_gradient, READS_INPUTS | READS_RESULT};
    found->mean = centred ? reduce_mean(x, axes, true) : NULL;
    node *deviation = centred ? arith_sub(x, found->mean) : x;
    found->variance = reduce_mean(arith_square(deviation), axes, true);
    node *inputs[INPUT_COUNT] = {x, inverse_std(found->variance, eps), found->mean};
    return node_composite(&kind, arith_mul(deviation, inputs[INPUT_INVERSE_STD]), inputs,
                          centred ? INPUT_COUNT : INPUT_MEAN, &axes, sizeof axes, NULL);
}

node *norm_trailing(node *x, const ty_dims *shape, bool centred, const norm_settings *settings) {
    if (!x) return NULL;
    int first = x->rank - shape->rank;
    bool fits = shape->rank > 0 && first >= 0;
    for (int axis = 0; fits && axis < shape->rank; axis++)
        fits = assume_equal(x->extents[first + axis], shape->at[axis]);
    if (!fits) {
        ty_dims actual = node_shape(x);
        return error_null(TY_ERROR_SHAPE,
                          "the normalized shape %s must be the last one or more extents of the input's, %s",
                          shape_name(shape).text, shape_name(&actual).text);
    }
    if (settings->weight && !operand_has_shape(settings->weight, shape, "weight")) return NULL;
    if (settings->bias && !operand_has_shape(settings->bias, shape, "bias")) return NULL;

    norm_statistics found;
    axis_set axes = reduce_every_axis(x->rank) & ~reduce_every_axis(first);
    node *y = standardise(operand_float(x), axes, centred, settings->eps, &found);
    if (settings->weight) y = arith_mul(y, promote_like(settings->weight, y));
    if (settings->bias) y = arith_add(y, promote_like(settings->bias, y));
    return promote_like(y, x);
}

static bool has_channels(const node *x) {
    if (!x) return false;
    if (x->rank > CHANNEL_AXIS) return true;
    ty_dims shape = node_shape(x);
    return error_false(TY_ERROR_SHAPE, "the input has shape %s; expected (batch, channels, ...)",
                       shape_name(&shape).text);
}

static node *scale_channels(node *y, const node *x, const norm_settings *settings) {
    if (settings->weight) y = arith_mul(y, operand_along(settings->weight, y, CHANNEL_AXIS, "weight"));
    if (settings->bias) y = arith_add(y, operand_along(settings->bias, y, CHANNEL_AXIS, "bias"));
    return promote_like(y, x);
}

node *norm_group(node *x, sym groups, const norm_settings *settings) {
    if (!has_channels(x)) return NULL;
    ty_dims split = node_shape(x);
    if (!assume_divides(groups, x->extents[CHANNEL_AXIS], &split.at[CHANNEL_AXIS]))
        return error_null(TY_ERROR_SHAPE, "%s channels do not divide into %s groups",
                          extent_name(x->extents[CHANNEL_AXIS]).text, extent_name(groups).text);
    if (!shape_insert(&split, CHANNEL_AXIS, groups)) return NULL;

    norm_statistics found;
    axis_set axes = reduce_every_axis(split.rank) & ~reduce_every_axis(CHANNEL_AXIS + 1);
    node *y = standardise(node_reshape(operand_float(x), &split), axes, true, settings->eps, &found);
    return scale_channels(move_reshape_as(y, x), x, settings);
}

node *norm_by_statistics(node *x, const norm_statistics *statistics, const norm_settings *settings) {
    if (!has_channels(x)) return NULL;
    node *wide = operand_float(x);
    node *mean = operand_along(statistics->mean, wide, CHANNEL_AXIS, "running mean");
    node *variance = mean ? operand_along(statistics->variance, wide, CHANNEL_AXIS, "running variance") : NULL;
    return scale_channels(arith_mul(arith_sub(wide, mean), inverse_std(variance, settings->eps)), x, settings);
}

/* An empty batch has no statistics, and leaves the running ones as they are. */
static node *move_towards(node *running, node *found, sym count, node *momentum, const char *role) {
    node *old = operand_along(promote_require_float(running), found, CHANNEL_AXIS, role);
    node *share = promote_like(momentum, found);
    node *moved = arith_add(arith_mul(old, arith_offset(arith_neg(share), 1)), arith_mul(found, share));
    if (sym_low(count) <= 0) moved = arith_where(arith_compare(OP_EQ, node_size(count), 0), old, moved);
    return promote_like(move_reshape_as(moved, running), running);
}

static bool track(norm_statistics *running, const norm_statistics *found, sym count, node *momentum) {
    if (count == 0) return true;
    bool grad_mode = node_set_grad_mode(false);
    node *samples = literal_size(found->variance, count);
    node *unbiased = arith_mul(found->variance, arith_div(samples, arith_offset(samples, -1)));
    running->mean = move_towards(running->mean, found->mean, count, momentum, "running mean");
    running->variance =
        running->mean ? move_towards(running->variance, unbiased, count, momentum, "running variance") : NULL;
    node_set_grad_mode(grad_mode);
    return running->variance != NULL;
}

node *norm_by_batch(node *x, norm_statistics *running, node *momentum, const norm_settings *settings) {
    if (!has_channels(x)) return NULL;
    axis_set axes = reduce_every_axis(x->rank) & ~((axis_set)1 << CHANNEL_AXIS);
    sym count = reduce_count(x, axes);
    if (!assume_different(count, 1)) {
        ty_dims shape = node_shape(x);
        return error_null(TY_ERROR_SHAPE, "training needs more than one value a channel, but the input has shape %s",
                          shape_name(&shape).text);
    }
    norm_statistics found;
    node *y = scale_channels(standardise(operand_float(x), axes, true, settings->eps, &found), x, settings);
    return y && (!running || track(running, &found, count, momentum)) ? y : NULL;
}
