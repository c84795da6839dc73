/* The public draws. A call that fails leaves its generator where it was. */
#include "frontend/nn/generator.h"

#include "frontend/nn/argument.h"
#include "frontend/tensor/size.h"
#include "frontend/tensor/tensor.h"
#include "lazy/ops/promote.h"

#include <inttypes.h>
#include <math.h>

/* A family of distributions over floats, with two parameters. */
typedef struct family {
    bool (*accepts)(double a, double b, ty_dtype dtype);
    node *(*sample)(random_stream *stream, double a, double b, const ty_dims *shape, ty_dtype dtype);
} family;

static bool is_finite_in(double value, ty_dtype dtype) {
    return isfinite(scalar_to_double(scalar_from_double(value, dtype), dtype));
}

static bool accepts_range(double low, double high, ty_dtype dtype) {
    bool finite =
        is_finite_in(low, dtype) && is_finite_in(high, dtype) && is_finite_in(high - low, promote_wide_dtype(dtype));
    if (finite && low <= high) return true;
    return error_false(TY_ERROR_ARGUMENT, "the range is %s to %s, but must be in order and finite in %s",
                       number_name(low).text, number_name(high).text, dtype_name(dtype));
}

static bool accepts_moments(double mean, double std, ty_dtype dtype) {
    (void)mean;
    (void)dtype;
    return argument_within(std, 0, INFINITY, "std");
}

static const family uniform = {accepts_range, random_uniform};
static const family normal = {accepts_moments, random_normal};

static node *sample(draw *d, const family *f, double a, double b, const ty_dims *shape, ty_dtype dtype) {
    if (!dtype_check(dtype)) return NULL;
    if (!dtype_is_float(dtype))
        return error_null(TY_ERROR_DTYPE, "the dtype is %s, but must be a float; see ty_randint", dtype_name(dtype));
    return f->accepts(a, b, dtype) ? f->sample(&d->stream, a, b, shape, dtype) : NULL;
}

static node *sample_like(draw *d, const family *f, double a, double b, const node *like) {
    if (!like) return NULL;
    ty_dims shape = node_shape(like);
    return sample(d, f, a, b, &shape, like->dtype);
}

static ty_tensor *new_floats(const char *name, const family *f, double a, double b, ty_dims *shape, ty_dtype dtype,
                             ty_generator *generator) {
    call c = call_begin(name);
    if (!size_accept_shape(shape)) return call_fail(&c);
    draw d = draw_begin(&c, generator);
    return draw_result(&c, &d, sample(&d, f, a, b, shape, dtype));
}

static ty_tensor *floats_like(const char *name, const family *f, ty_tensor *x) {
    call c = call_begin(name);
    draw d = draw_begin(&c, NULL);
    return draw_result(&c, &d, sample_like(&d, f, 0, 1, call_input(&c, x)));
}

static ty_status fill_floats(const char *name, const family *f, ty_tensor *x, double a, double b,
                             ty_generator *generator) {
    call c = call_begin(name);
    draw d = draw_begin(&c, generator);
    return draw_into(&c, &d, x, sample_like(&d, f, a, b, call_input(&c, x)));
}

ty_tensor *ty_rand(ty_dims shape, ty_dtype dtype) { return new_floats("rand", &uniform, 0, 1, &shape, dtype, NULL); }

ty_tensor *ty_randn(ty_dims shape, ty_dtype dtype) { return new_floats("randn", &normal, 0, 1, &shape, dtype, NULL); }

ty_tensor *ty_rand_like(ty_tensor *x) { return floats_like("rand_like", &uniform, x); }

ty_tensor *ty_randn_like(ty_tensor *x) { return floats_like("randn_like", &normal, x); }

ty_tensor *ty_uniform(double low, double high, ty_dims shape, ty_dtype dtype, ty_generator *generator) {
    return new_floats("uniform", &uniform, low, high, &shape, dtype, generator);
}

ty_tensor *ty_normal(double mean, double std, ty_dims shape, ty_dtype dtype, ty_generator *generator) {
    return new_floats("normal", &normal, mean, std, &shape, dtype, generator);
}

ty_status ty_uniform_(ty_tensor *x, double low, double high, ty_generator *generator) {
    return fill_floats("uniform_", &uniform, x, low, high, generator);
}

ty_status ty_normal_(ty_tensor *x, double mean, double std, ty_generator *generator) {
    return fill_floats("normal_", &normal, x, mean, std, generator);
}

/* Whether the dtype holds every whole number from 0 to this one. */
static bool counts_up_to(int64_t value, ty_dtype dtype) {
    if (dtype_is_float(dtype)) {
        int bits = dtype == TY_BF16 ? 8 : dtype == TY_F16 ? 11 : dtype == TY_F32 ? 24 : 53;
        return value >= -(INT64_C(1) << bits) && value <= INT64_C(1) << bits;
    }
    if (value < 0 && !dtype_is_signed_integer(dtype)) return false;
    return scalar_to_int(scalar_from_int(value, dtype), dtype) == value;
}

static bool holds_range(int64_t first, int64_t last, ty_dtype dtype) {
    if (!dtype_check(dtype)) return false;
    if (counts_up_to(first, dtype) && counts_up_to(last, dtype)) return true;
    return error_false(TY_ERROR_DTYPE, "%s cannot hold every whole number from %" PRId64 " to %" PRId64,
                       dtype_name(dtype), first, last);
}

/* counts_up_to for a size that is not negative. Its bound may be too loose to tell, and then a tighter one is assumed.
 */
static bool counts_up_to_size(sym size, ty_dtype dtype) {
    int64_t most = sym_high(size);
    while (!counts_up_to(most, dtype)) most /= 2;
    return (size_has_hint(size) || most == sym_high(size)) && assume_at_most(size, most);
}

/* Gives the bounds as nodes if they are dynamic, in order, and such that the dtype holds them. */
static bool dynamic_bounds(int64_t low, int64_t high, ty_dtype dtype, node *bounds[2]) {
    if ((!size_is_handle(low) && !size_is_handle(high)) || !dtype_check(dtype)) return false;
    sym first = size_accept(low), end = size_accept(high);
    if (first == SYM_INVALID || end == SYM_INVALID || !counts_up_to(sym_low(first), dtype) ||
        !counts_up_to_size(sym_max(sym_sub(end, 1), 0), dtype) || !assume_at_most_as(sym_add(first, 1), end, "low + 1"))
        return false;
    bounds[0] = node_size(first);
    bounds[1] = node_size(end);
    return true;
}

static bool fixed_bounds(int64_t low, int64_t high, ty_dtype dtype, node *bounds[2]) {
    if (!size_accept_number(&low) || !size_accept_number(&high)) return false;
    if (low >= high)
        return error_false(TY_ERROR_ARGUMENT, "low is %" PRId64 ", but must be less than high, %" PRId64, low, high);
    bounds[0] = node_scalar((scalar)low, &TY_SCALAR, TY_I64);
    bounds[1] = node_scalar((scalar)high, &TY_SCALAR, TY_I64);
    return holds_range(low, high - 1, dtype);
}

static ty_tensor *new_integers(call *c, int64_t low, int64_t high, const ty_dims *shape, ty_dtype dtype,
                               ty_generator *generator) {
    node *bounds[2] = {NULL, NULL};
    if (!dynamic_bounds(low, high, dtype, bounds) && !fixed_bounds(low, high, dtype, bounds)) return call_fail(c);
    draw d = draw_begin(c, generator);
    return draw_result(c, &d, node_cast(random_integers(&d.stream, bounds[0], bounds[1], shape), dtype));
}

ty_tensor *ty_randint(int64_t low, int64_t high, ty_dims shape, ty_dtype dtype, ty_generator *generator) {
    call c = call_begin("randint");
    return size_accept_shape(&shape) ? new_integers(&c, low, high, &shape, dtype, generator) : call_fail(&c);
}

ty_tensor *ty_randint_like(ty_tensor *x, int64_t low, int64_t high, ty_generator *generator) {
    call c = call_begin("randint_like");
    node *like = call_input(&c, x);
    if (!like) return call_fail(&c);
    ty_dims shape = node_shape(like);
    return new_integers(&c, low, high, &shape, like->dtype, generator);
}

ty_tensor *ty_randperm(int64_t n, ty_dtype dtype, ty_generator *generator) {
    call c = call_begin("randperm");
    ty_dims shape = TY_DIMS(n);
    if (!size_accept_shape(&shape) || !dtype_check(dtype)) return call_fail(&c);
    n = shape.at[0];
    if (sym_is_constant(n) || !counts_up_to_size(n, dtype)) {
        n = size_specialise(n);
        if (n == SYM_INVALID || !holds_range(0, n > 0 ? n - 1 : 0, dtype)) return call_fail(&c);
    }
    draw d = draw_begin(&c, generator);
    return draw_result(&c, &d, node_cast(random_permutation(&d.stream, n), dtype));
}

/* A draw has no gradient, and asking for one should blame the draw rather than some step of it. */
static node *sampled_from(node *result, const node *source, const char *name) {
    if (result && source->requires_grad && node_grad_mode()) result->blocked_by = name;
    return result;
}

ty_tensor *ty_bernoulli(ty_tensor *probabilities, ty_generator *generator) {
    call c = call_begin("bernoulli");
    draw d = draw_begin(&c, generator);
    node *p = call_input(&c, probabilities);
    return draw_result(&c, &d, sampled_from(random_bernoulli(&d.stream, p), p, c.name));
}

static bool can_choose(const call *c, const node *weights, int64_t count, bool replacement) {
    if (!weights) return false;
    ty_dims shape = node_shape(weights);
    if (shape.rank < 1 || shape.rank > 2 || !assume_at_most(1, shape.at[shape.rank - 1]))
        return error_false(TY_ERROR_SHAPE,
                           "the weights have shape %s; expected (classes) or (rows, classes), with at least one class",
                           shape_name(&shape).text);
    if (!argument_counts(count, 1, SYM_LIMIT, "count")) return false;
    return replacement || tensor_require_le(c, count, shape.at[shape.rank - 1], "the count without replacement");
}

ty_tensor *ty_multinomial(ty_tensor *weights, int64_t count, bool replacement, ty_generator *generator) {
    call c = call_begin("multinomial");
    node *w = call_input(&c, weights);
    if (!size_accept_fixed(&count) || !can_choose(&c, w, count, replacement)) return call_fail(&c);
    draw d = draw_begin(&c, generator);
    return draw_result(&c, &d, sampled_from(random_choice(&d.stream, w, count, replacement), w, c.name));
}
