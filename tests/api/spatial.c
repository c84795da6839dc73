/* Convolution and pooling, against plain loops. */
#include "support.h"

#include <stdlib.h>

enum { BATCH = 2, AXES = 3 };

/* Axes beyond the rank have extent 1. */
typedef struct geometry {
    int rank;
    int64_t size[AXES], taps[AXES], stride[AXES], padding[AXES], dilation[AXES];
    int64_t groups, in, out; /* channels, in each group */
    bool ceil_mode;
} geometry;

static ty_dims spatial(const geometry *g, const int64_t *values) { return ty_dims_from(values, (size_t)g->rank); }

static ty_dims shape_of(const geometry *g, int64_t first, int64_t second, const int64_t *rest) {
    ty_dims shape = TY_DIMS(first, second, rest[0], rest[1], rest[2]);
    shape.rank = 2 + g->rank;
    return shape;
}

static int64_t volume(const geometry *g, const int64_t *extents) {
    int64_t count = 1;
    for (int axis = 0; axis < g->rank; axis++) count *= extents[axis];
    return count;
}

/* The position in a channel that a tap of a window reads, or -1 for padding. */
static int64_t position_of(const geometry *g, const int64_t *counts, int64_t window, int64_t tap) {
    int64_t position = 0, step = 1;
    for (int a = g->rank - 1; a >= 0; a--) {
        int64_t at = window % counts[a] * g->stride[a] + tap % g->taps[a] * g->dilation[a] - g->padding[a];
        if (at < 0 || at >= g->size[a]) return -1;
        position += at * step;
        step *= g->size[a];
        window /= counts[a];
        tap /= g->taps[a];
    }
    return position;
}

static double *zeros_for(ty_tensor *t) { return values_of(ty_zeros_like(t)); }

static void expect_array(ty_tensor *t, const double *expected) {
    check_values(HERE, t, 1e-12, expected, (size_t)ty_numel(t));
}

static void check_convolution(const geometry *g) {
    ty_tensor *x = ty_parameter(noise(shape_of(g, BATCH, g->groups * g->in, g->size), TY_F64, 1));
    ty_tensor *w = ty_parameter(noise(shape_of(g, g->groups * g->out, g->in, g->taps), TY_F64, 2));
    ty_conv_options o = {1, spatial(g, g->stride), spatial(g, g->padding), spatial(g, g->dilation), g->groups, false};
    ty_tensor *y = (g->rank == 1 ? ty_conv1d : g->rank == 2 ? ty_conv2d : ty_conv3d)(x, w, NULL, &o);
    int64_t counts[AXES] = {1, 1, 1};
    for (int a = 0; a < g->rank; a++)
        counts[a] = (g->size[a] + 2 * g->padding[a] - g->dilation[a] * (g->taps[a] - 1) - 1) / g->stride[a] + 1;
    expect_shape(y, shape_of(g, BATCH, g->groups * g->out, counts));
    ty_tensor *seed = noise(ty_shape(y), TY_F64, 3);
    expect_ok(ty_backward_with(y, seed));

    const double *xs = values_of(x), *ws = values_of(w), *seeds = values_of(seed);
    double *ys = zeros_for(y), *dx = zeros_for(x), *dw = zeros_for(w);
    int64_t windows = volume(g, counts), taps = volume(g, g->taps), outputs = g->groups * g->out;
    for (int64_t i = 0; i < BATCH * outputs * windows; i++) {
        int64_t out = i / windows % outputs, first_channel = (i / windows / outputs * g->groups + out / g->out) * g->in;
        for (int64_t k = 0; k < g->in * taps; k++) {
            int64_t position = position_of(g, counts, i % windows, k % taps);
            if (position < 0) continue;
            int64_t in_x = (first_channel + k / taps) * volume(g, g->size) + position, in_w = out * g->in * taps + k;
            ys[i] += xs[in_x] * ws[in_w];
            dx[in_x] += seeds[i] * ws[in_w];
            dw[in_w] += seeds[i] * xs[in_x];
        }
    }
    expect_array(y, ys);
    expect_array(ty_grad(x), dx);
    expect_array(ty_grad(w), dw);
}

static void check_pool(const geometry *g, bool maximum) {
    ty_tensor *x = ty_parameter(noise(shape_of(g, BATCH, g->in, g->size), TY_F64, 1)), *out[2];
    ty_pool_options o = {1, spatial(g, g->stride), spatial(g, g->padding), spatial(g, g->dilation), g->ceil_mode, false,
                         0};
    if (maximum) {
        expect_ok((g->rank == 1   ? ty_max_pool1d_with_indices
                   : g->rank == 2 ? ty_max_pool2d_with_indices
                                  : ty_max_pool3d_with_indices)(x, spatial(g, g->taps), &o, out));
    } else {
        out[0] = (g->rank == 1   ? ty_avg_pool1d
                  : g->rank == 2 ? ty_avg_pool2d
                                 : ty_avg_pool3d)(x, spatial(g, g->taps), &o);
    }
    ty_dims shape = ty_shape(out[0]);
    ty_tensor *seed = noise(shape, TY_F64, 3);
    expect_ok(ty_backward_with(out[0], seed));

    const double *xs = values_of(x), *seeds = values_of(seed);
    double *ys = zeros_for(seed), *positions = zeros_for(seed), *dx = zeros_for(x);
    int64_t windows = volume(g, shape.at + 2), taps = volume(g, g->taps);
    for (int64_t i = 0; i < BATCH * g->in * windows; i++) {
        int64_t channel = i / windows * volume(g, g->size), best = -1, inside = 0;
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t at = position_of(g, shape.at + 2, i % windows, tap);
            inside += at >= 0;
            if (at >= 0 && (best < 0 || xs[channel + at] > xs[channel + best])) best = at;
        }
        positions[i] = (double)best;
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t at = position_of(g, shape.at + 2, i % windows, tap);
            if (at < 0 || (maximum && at != best)) continue;
            ys[i] += xs[channel + at] / (maximum ? 1 : (double)inside);
            dx[channel + at] += seeds[i] / (maximum ? 1 : (double)inside);
        }
    }
    expect_array(out[0], ys);
    expect_array(ty_grad(x), dx);
    if (maximum) expect_array(out[1], positions);
}

static int64_t between(uint64_t *state, int64_t low, int64_t high) {
    return low + (int64_t)(next_random(state) % (uint64_t)(high - low + 1));
}

typedef enum purpose { CONVOLUTION, MAXIMUM, AVERAGE } purpose;

static geometry random_geometry(uint64_t seed, purpose p) {
    geometry g = {.rank = (int)(seed % AXES) + 1};
    for (int a = 0; a < g.rank; a++) {
        g.taps[a] = between(&seed, 1, g.rank == AXES ? 3 : 4);
        g.stride[a] = between(&seed, 1, 3);
        g.dilation[a] = p == AVERAGE ? 1 : between(&seed, 1, 2);
        g.padding[a] = between(&seed, 0, p == CONVOLUTION ? 3 : g.taps[a] / 2);
        g.size[a] = (g.taps[a] - 1) * g.dilation[a] + between(&seed, 2, 6);
    }
    g.groups = between(&seed, 1, 2);
    g.in = between(&seed, 1, 3);
    g.out = between(&seed, 1, 3);
    g.ceil_mode = between(&seed, 0, 1);
    return g;
}

/* TEST_GEOMETRIES asks for a longer run. */
static void check_geometries(purpose p) {
    const char *wanted = getenv("TEST_GEOMETRIES");
    for (uint64_t seed = 0; seed < (wanted ? strtoull(wanted, NULL, 10) : 9); seed++) {
        ty_scope scope = ty_scope_open();
        geometry g = random_geometry(seed, p);
        if (p == CONVOLUTION) {
            check_convolution(&g);
        } else {
            check_pool(&g, p == MAXIMUM);
        }
        ty_scope_close(scope);
    }
}

TEST(convolutions_and_their_gradients_match_plain_loops) { check_geometries(CONVOLUTION); }
TEST(max_pools_and_their_gradients_match_plain_loops) { check_geometries(MAXIMUM); }
TEST(average_pools_and_their_gradients_match_plain_loops) { check_geometries(AVERAGE); }

TEST(convolution_takes_a_bias_and_an_input_without_a_batch) {
    ty_tensor *y = ty_conv1d(TENSOR(TY_F16, TY_DIMS(1, 4), 1, 2, 3, 4), TENSOR(TY_F16, TY_DIMS(2, 1, 2), 1, 1, 1, -1),
                             VECTOR(TY_F16, 10, 20), NULL);
    expect_shape(y, TY_DIMS(2, 3));
    expect_dtype(y, TY_F16);
    expect_values(y, 13, 15, 17, 19, 19, 19);
}

TEST(same_padding_puts_the_odd_element_at_the_end) {
    ty_conv_options o = ty_conv_defaults();
    o.same_padding = true;
    ty_tensor *x = ty_parameter(TENSOR(TY_F32, TY_DIMS(1, 1, 3), 1, 2, 3));
    ty_tensor *y = ty_conv1d(x, TENSOR(TY_F32, TY_DIMS(1, 1, 2), 1, 10), NULL, &o);
    expect_values(y, 21, 32, 3);
    expect_ok(ty_backward(ty_sum(y, TY_ALL, false)));
    expect_values(ty_grad(x), 1, 11, 11);
}

TEST(convolution_never_stores_the_unfolded_input) {
    expect_ok(ty_set_threads(1)); /* each thread has a workspace */
    ty_tensor *x = ty_parameter(noise(TY_DIMS(1, 8, 48, 48), TY_F32, 1));
    ty_tensor *w = ty_parameter(noise(TY_DIMS(8, 8, 7, 7), TY_F32, 2));
    ty_conv_options o = ty_conv_defaults();
    o.padding = TY_DIMS(3);
    int64_t before = ty_stat(TY_STAT_BYTES_LIVE), input_bytes = ty_numel(x) * 4;
    ty_reset_peak();
    expect_ok(ty_backward(ty_sum(ty_square(ty_conv2d(x, w, NULL, &o)), TY_ALL, false)));
    expect_ok(ty_eval((ty_tensor *[]){ty_grad(x), ty_grad(w)}, 2));
    assert_true(ty_stat(TY_STAT_BYTES_PEAK) - before < 20 * input_bytes);
}

TEST(an_empty_batch_gives_an_empty_result_and_a_zero_gradient) {
    ty_tensor *w = ty_parameter(ty_ones(TY_DIMS(1, 1, 2), TY_F32));
    ty_tensor *y = ty_max_pool1d(ty_conv1d(ty_zeros(TY_DIMS(0, 1, 5), TY_F32), w, NULL, NULL), TY_DIMS(2), NULL);
    expect_shape(y, TY_DIMS(0, 1, 2));
    expect_ok(ty_backward(ty_sum(y, TY_ALL, false)));
    expect_values(ty_grad(w), 0, 0);
}

TEST(max_pool_keeps_nan_and_never_chooses_padding) {
    ty_pool_options o = ty_pool_defaults();
    o.padding = TY_DIMS(1);
    ty_tensor *x = ty_parameter(TENSOR(TY_F32, TY_DIMS(1, 5), -INFINITY, 1, NAN, 2, 2)), *out[2];
    expect_ok(ty_max_pool1d_with_indices(x, TY_DIMS(2), &o, out));
    expect_values(out[0], -INFINITY, NAN, 2);
    expect_values(out[1], 0, 2, 3);
    expect_ok(ty_backward_with(out[0], TENSOR(TY_F32, TY_DIMS(1, 3), 1, 2, 3)));
    expect_values(ty_grad(x), 1, 0, 2, 3, 0);
    expect_values(ty_max_pool1d(TENSOR(TY_I8, TY_DIMS(1, 3), -5, -7, -6), TY_DIMS(2), &o), -5, -6);
}

TEST(small_and_large_windows_choose_the_first_of_equals) {
    ty_tensor *x = TENSOR(TY_F32, TY_DIMS(2, 10), 1, 7, 7, 0, 0, 0, 0, 0, 0, 7, 1, 9, NAN, NAN, 0, 0, 0, 0, 0, 0),
              *out[2];
    for (int64_t taps = 9; taps <= 10; taps++) {
        expect_ok(ty_max_pool1d_with_indices(x, TY_DIMS(taps), NULL, out));
        expect_values(out[0], 7, NAN);
        expect_values(out[1], 1, 2);
    }
}

TEST(average_pool_divisors) {
    ty_tensor *x = TENSOR(TY_F32, TY_DIMS(1, 4), 3, 6, 9, 12);
    ty_pool_options o = ty_pool_defaults();
    o.padding = TY_DIMS(1);
    o.stride = TY_DIMS(2);
    expect_values(ty_avg_pool1d(x, TY_DIMS(3), &o), 3, 9);
    o.ceil_mode = true;
    expect_values(ty_avg_pool1d(x, TY_DIMS(3), &o), 3, 9, 6);
    o.divisor_override = 1;
    expect_values(ty_avg_pool1d(x, TY_DIMS(3), &o), 9, 27, 12);
}

TEST(ceil_mode_drops_a_window_that_starts_in_the_padding) {
    ty_pool_options o = ty_pool_defaults();
    o.padding = TY_DIMS(1);
    o.ceil_mode = true;
    expect_values(ty_max_pool1d(counting(TY_DIMS(1, 3), TY_F32), TY_DIMS(2), &o), 0, 2);
}

static ty_status convolve_and_pool(ty_tensor *const *in, ty_tensor **out, void *weight) {
    ty_conv_options o = ty_conv_defaults();
    o.padding = TY_DIMS(1);
    o.stride = TY_DIMS(2);
    ty_tensor *x = ty_parameter(in[0]);
    out[0] = ty_max_pool1d(ty_conv1d(x, weight, NULL, &o), TY_DIMS(2), NULL);
    return ty_gradients(ty_sum(ty_square(out[0]), TY_ALL, false), &x, 1, &out[1]);
}

TEST(one_trace_serves_every_batch_and_length) {
    ty_tensor *weight = noise(TY_DIMS(3, 2, 3), TY_F64, 1);
    ty_function *f = ty_compile(convolve_and_pool, weight, 1, 2, NULL);
    expect_ok(ty_function_dynamic(f, 0, 0, "batch", 8));
    expect_ok(ty_function_dynamic(f, 0, 2, "length", 32));
    for (int64_t length = 9; length < 13; length++) {
        ty_tensor *x = noise(TY_DIMS(length - 8, 2, length), TY_F64, 2), *compiled[2], *plain[2];
        expect_ok(ty_call(f, &x, 1, compiled, 2));
        expect_ok(convolve_and_pool(&x, plain, weight));
        for (int i = 0; i < 2; i++) expect_close(compiled[i], plain[i], 1e-12);
    }
    ty_function_free(f);
}

TEST(misfits_name_their_cause) {
    ty_tensor *x = ty_zeros(TY_DIMS(1, 4, 5, 5), TY_F32), *w = ty_zeros(TY_DIMS(6, 4, 3, 3), TY_F32);
    expect_error(ty_conv2d(x, ty_zeros(TY_DIMS(6, 3, 3, 3), TY_F32), NULL, NULL), TY_ERROR_SHAPE, "conv2d",
                 "4 channels", "(6, 3, 3, 3)");
    expect_error(ty_conv2d(x, ty_zeros(TY_DIMS(6, 4, 3, 6), TY_F32), NULL, NULL), TY_ERROR_SHAPE, "spans 6", "axis 3");
    expect_error(ty_conv1d(x, w, NULL, NULL), TY_ERROR_SHAPE, "conv1d", "(6, 4, 3, 3)");
    expect_error(ty_conv2d(x, w, F32(1, 2), NULL), TY_ERROR_SHAPE, "bias", "(2)", "(6)");
    expect_error(ty_conv2d(x, ty_cast(w, TY_F64), NULL, NULL), TY_ERROR_DTYPE, "f64", "f32");
    ty_conv_options o = ty_conv_defaults();
    o.stride = TY_DIMS(1, 0);
    expect_error(ty_conv2d(x, w, NULL, &o), TY_ERROR_ARGUMENT, "stride is 0");
    o.stride = TY_DIMS(1, 1, 1);
    expect_error(ty_conv2d(x, w, NULL, &o), TY_ERROR_ARGUMENT, "stride has 3 values");
    o = ty_conv_defaults();
    o.groups = 4;
    expect_error(ty_conv2d(x, w, NULL, &o), TY_ERROR_SHAPE, "4 groups");
    ty_pool_options pool = ty_pool_defaults();
    pool.padding = TY_DIMS(2);
    expect_error(ty_max_pool2d(x, TY_DIMS(3), &pool), TY_ERROR_ARGUMENT, "max_pool2d", "half");
    expect_error(ty_avg_pool3d(F32(1, 2), TY_DIMS(1), NULL), TY_ERROR_SHAPE, "avg_pool3d", "(2)");
}

TEST(a_transposed_convolution_spreads_each_element_over_its_taps) {
    ty_tensor *x = TENSOR(TY_F32, TY_DIMS(1, 2), 1, 10), *weight = TENSOR(TY_F32, TY_DIMS(1, 1, 3), 1, 2, 3);
    ty_conv_transpose_options options = ty_conv_transpose_defaults();
    options.stride = TY_DIMS(2);
    expect_values(ty_conv_transpose1d(x, weight, NULL, &options), 1, 2, 13, 20, 30);
    options.padding = options.output_padding = TY_DIMS(1);
    expect_values(ty_conv_transpose1d(x, weight, F32(100), &options), 102, 113, 120, 130);
    options.output_padding = TY_DIMS(2);
    expect_error(ty_conv_transpose1d(x, weight, NULL, &options), TY_ERROR_ARGUMENT, "output_padding is 2");
    expect_error(ty_conv_transpose1d(ty_transpose(x, 0, 1), weight, NULL, NULL), TY_ERROR_SHAPE, "(2, 1)", "channels");
}

TEST(resizing_places_its_windows_as_pytorch_does) {
    ty_tensor *x = TENSOR(TY_F32, TY_DIMS(1, 5), 4, 0, 8, 2, INFINITY), *ends = ty_narrow(x, 1, 1, 2);
    expect_values(ty_adaptive_avg_pool(ty_narrow(x, 1, 0, 4), TY_DIMS(2)), 2, 5);
    expect_values(ty_adaptive_avg_pool(x, TY_DIMS(4)), 2, 4, 5, INFINITY);
    expect_values(ty_adaptive_max_pool(x, TY_DIMS(3)), 4, 8, INFINITY);
    expect_values(ty_interpolate(ends, TY_DIMS(5), TY_INTERPOLATE_NEAREST), 0, 0, 0, 8, 8);
    expect_values(ty_interpolate(ends, TY_DIMS(4), TY_INTERPOLATE_LINEAR), 0, 2, 6, 8);
    expect_values(ty_interpolate(ends, TY_DIMS(5), TY_INTERPOLATE_LINEAR_ALIGN_CORNERS), 0, 2, 4, 6, 8);
    expect_error(ty_interpolate(x, TY_DIMS(0), TY_INTERPOLATE_LINEAR), TY_ERROR_SHAPE, "interpolate", "(1, 5)", "(0)");
    expect_error(ty_interpolate(x, TY_DIMS(2), (ty_interpolation)7), TY_ERROR_ARGUMENT, "7");
    expect_error(ty_adaptive_avg_pool(x, TY_DIMS(2, 2)), TY_ERROR_SHAPE, "adaptive_avg_pool", "(1, 5)");
}
