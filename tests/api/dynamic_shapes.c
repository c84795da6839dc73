/* Each op, compiled with every axis of two matrices dynamic under a name of its own, against the same op on fixed
 * shapes: the values, the gradients and the errors must be the same. */
#include "support.h"

#include <stdio.h>
#include <string.h>

#define LIST(...) ARRAY_OF(ty_tensor *, __VA_ARGS__)
#define ITEMS(...) ARRAY_OF(ty_index_item, __VA_ARGS__)

/* x is (N, M) and y is (P, Q). */
#define N ty_sym_size(x, 0)
#define M ty_sym_size(x, 1)
#define P ty_sym_size(y, 0)
#define Q ty_sym_size(y, 1)

enum { BOUND = 12 };

static const int64_t extents[][4] = {{4, 6, 4, 6}, {5, 3, 5, 3}, {3, 4, 4, 2},     {6, 8, 2, 3},
                                     {1, 1, 1, 1}, {1, 6, 5, 6}, {5, 4, 1, 1},     {4, 1, 4, 3},
                                     {2, 2, 7, 9}, {0, 4, 0, 4}, {3, 0, 3, 0},     {0, 3, 1, 3},
                                     {2, 6, 0, 0}, {0, 0, 0, 0}, {12, 12, 12, 12}, {2, 12, 4, 6}};

typedef struct subject {
    ty_tensor *(*f)(ty_tensor *x, ty_tensor *y);
    bool data_dependent; /* so errors come as the call runs, in other words */
    int traces;          /* that succeeded */
} subject;

static ty_status value_and_gradients(ty_tensor *const *in, ty_tensor **out, void *user) {
    subject *s = user;
    out[0] = s->f(in[0], in[1]);
    if (ty_check(out[0]) != TY_OK) return ty_last_status();
    s->traces += ty_is_tracing();
    ty_tensor *loss = ty_add(ty_sum(in[0], TY_ALL, false), ty_sum(in[1], TY_ALL, false));
    if (ty_requires_grad(out[0])) loss = ty_add(loss, ty_sum(ty_sin(out[0]), TY_ALL, false));
    return ty_gradients(loss, in, 2, &out[1]);
}

static bool compare_at(ty_function *f, subject *s, const int64_t *e) {
    ty_tensor *in[] = {ty_parameter(noise(TY_DIMS(e[0], e[1]), TY_F64, 1)),
                       ty_parameter(noise(TY_DIMS(e[2], e[3]), TY_F64, 2))};
    ty_tensor *found[3], *expected[3];
    char message[1024];
    expect_ok(ty_manual_seed(1));
    ty_status status = value_and_gradients(in, expected, s);
    if (status == TY_OK) status = ty_eval(expected, 3);
    snprintf(message, sizeof message, "%s", ty_last_error());
    expect_ok(ty_manual_seed(1));
    ty_status compiled = ty_call(f, in, 2, found, 3);
    bool same_error = s->data_dependent ? compiled != TY_OK : compiled == status && strstr(ty_last_error(), message);
    if (status == TY_OK ? compiled != TY_OK : !same_error)
        fail_msg("at (%d, %d) and (%d, %d), fixed: %s; dynamic: %s", (int)e[0], (int)e[1], (int)e[2], (int)e[3],
                 status == TY_OK ? "ok" : message, compiled == TY_OK ? "ok" : ty_last_error());
    for (int i = 0; status == TY_OK && i < 3; i++) expect_close(found[i], expected[i], 1e-11);
    return status == TY_OK;
}

static void check_extents(subject s, int most_traces, int64_t bound) {
    ty_function *f = ty_compile(value_and_gradients, &s, 2, 3, NULL);
    const char *const names[] = {"N", "M", "P", "Q"};
    for (int i = 0; i < 4; i++) expect_ok(ty_function_dynamic(f, (size_t)i / 2, i % 2, names[i], bound));
    int compared = 0;
    for (size_t i = 0; i < LENGTH_OF(extents); i++) compared += compare_at(f, &s, extents[i]);
    ty_function_free(f);
    assert_true(compared >= 2);
    assert_in_range(s.traces, 1, most_traces);
}

/* Bounds change what is provable, but hardly the kernels, so the interpreter alone tries the largest. */
static void check_bounds(subject s, int most_traces) {
    check_extents(s, most_traces, BOUND);
    if (ty_backend_of(F32(0)) == TY_BACKEND_CPU) check_extents(s, most_traces, INT64_C(1) << 40);
}

#define CASE(name, data_dependent, most_traces, ...)                                                                   \
    static ty_tensor *name##_of(ty_tensor *x, ty_tensor *y) { return (void)x, (void)y, __VA_ARGS__; }                  \
    TEST(name) { check_bounds((subject){name##_of, data_dependent, 0}, most_traces); }
/* One trace serves every call that succeeds; there are a few variants; and sizes depend on data. */
#define ONCE(name, ...) CASE(name, false, 1, __VA_ARGS__)
#define VARIANTS(name, most, ...) CASE(name, false, most, __VA_ARGS__)
#define COUNTED(name, ...) CASE(name, true, 2, __VA_ARGS__)
#define SPECIALISED(name, ...) CASE(name, false, (int)LENGTH_OF(extents), __VA_ARGS__)

static int64_t plus(int64_t a, int64_t b) { return ty_sym_add(a, b); }
static int64_t minus(int64_t a, int64_t b) { return ty_sym_sub(a, b); }
static int64_t times(int64_t a, int64_t b) { return ty_sym_mul(a, b); }
static int64_t over(int64_t a, int64_t b) { return ty_sym_floor_divide(a, b); }
static ty_tensor *rows(ty_tensor *x, int64_t start, int64_t stop) { return ty_slice(x, 0, start, stop, 1); }
static ty_tensor *flat(ty_tensor *x) { return ty_flatten(x, 0, -1); }
static ty_tensor *swapped(ty_tensor *x) { return ty_transpose(x, 0, 1); }
static ty_tensor *image(ty_tensor *x) { return ty_unsqueeze(ty_unsqueeze(x, 0), 0); }
static ty_tensor *positive(ty_tensor *x) { return ty_gt(x, ty_float(0)); }

/* Shapes. */
VARIANTS(broadcasting, 7, ty_mul(x, y))
VARIANTS(broadcasting_against_a_fixed_shape, 4, ty_mul(x, counting(TY_DIMS(4, 6), TY_F64)))
ONCE(matmul, ty_matmul(x, y))
ONCE(linear, ty_linear(x, y, NULL))
VARIANTS(einsum, 3, ty_einsum("ij,kj->ik", LIST(x, y)))
ONCE(einsum_diagonal, ty_einsum("ii->i", LIST(x)))
ONCE(cat, ty_cat(LIST(x, y), 0))
ONCE(stack, ty_stack(LIST(x, y), 1))
ONCE(view_with_the_rest, ty_view(x, TY_DIMS(M, -1)))
ONCE(view_in_halves, ty_view(x, TY_DIMS(N, 2, over(M, 2))))
ONCE(view_in_pairs, ty_view(x, TY_DIMS(-1, 2)))
ONCE(view_as_the_other, ty_view(x, TY_DIMS(P, Q)))
ONCE(reshape_of_a_transpose, ty_reshape(swapped(x), TY_DIMS(P, Q)))
ONCE(view_of_a_transpose_in_halves, ty_view(swapped(x), TY_DIMS(2, over(M, 2), N)))
SPECIALISED(view_that_needs_extents_of_one, ty_view(swapped(x), TY_DIMS(-1)))
VARIANTS(view_whose_extent_may_be_minus_one, 2, ty_view(x, TY_DIMS(minus(P, 2), M)))
ONCE(unflatten, ty_unflatten(x, 1, TY_DIMS(Q, -1)))
VARIANTS(squeeze, 4, ty_squeeze(x, TY_ALL))
VARIANTS(expand, 4, ty_expand(x, TY_DIMS(2, P, Q)))
ONCE(repeat, ty_repeat(x, TY_DIMS(P, 2)))
ONCE(repeat_interleave, ty_repeat_interleave(x, minus(Q, 1), 0))
ONCE(slices_spelt_apart, ty_sub(rows(x, 2, TY_END), rows(x, 1, -1)))
ONCE(rotation_spelt_apart, ty_mul(ty_cat(LIST(rows(x, 1, TY_END), rows(x, 0, 1)), 0), x))
ONCE(slice_up_to_a_size, ty_slice(x, 1, P, plus(P, Q), 2))
VARIANTS(slice_from_the_end, 2, rows(x, minus(0, P), TY_END))
VARIANTS(slice_backwards, 4, ty_slice(x, 1, minus(Q, 3), minus(P, 4), -1))
VARIANTS(selection, 2, ty_select(x, 1, minus(P, 3)))
VARIANTS(narrow, 2, ty_narrow(x, 1, minus(P, 4), minus(Q, 2)))
VARIANTS(diagonal, 2, ty_diagonal(x, minus(P, 3), 0, 1))
VARIANTS(diag, 2, ty_diag(flat(y), minus(N, 3)))
ONCE(triangle, ty_tril(x, minus(P, Q)))
ONCE(roll, ty_roll(x, TY_DIMS(minus(P, 3), Q), TY_DIMS(0, 1)))
ONCE(unfold, ty_unfold(x, 1, P, 2))
VARIANTS(as_strided, 2, ty_as_strided(x, TY_DIMS(P, 2), TY_DIMS(2, 1), Q))
ONCE(pad, ty_pad(x, TY_DIMS(minus(P, 3), Q), TY_PAD_CONSTANT, NULL))
ONCE(pad_to_a_multiple, ty_pad(x, TY_DIMS(0, ty_sym_remainder(minus(0, M), 4)), TY_PAD_REFLECT, NULL))
ONCE(pad_around, ty_pad(x, TY_DIMS(minus(P, 2), 1), TY_PAD_CIRCULAR, NULL))
ONCE(pad_by_the_edge, ty_pad(x, TY_DIMS(Q, minus(2, P)), TY_PAD_REPLICATE, NULL))

static ty_tensor *with_hollow(ty_tensor *x) {
    ty_tensor *copy = ty_clone(x);
    expect_ok(ty_index_put_(copy, ITEMS(ty_range(0, TY_END, 2), ty_range(1, -1, 1), ty_range(-3, TY_END, 1)),
                            ty_float(2), false));
    return copy;
}

static ty_tensor *with_stripes(ty_tensor *x) {
    ty_tensor *copy = ty_clone(x);
    expect_ok(ty_mul_(ty_slice(copy, 1, 0, TY_END, 2), ty_float(3)));
    return copy;
}

ONCE(write_with_a_step_on_a_middle_axis, with_stripes(ty_expand(x, TY_DIMS(P, N, M))))
ONCE(write_to_slices, with_hollow(ty_expand(x, TY_DIMS(P, N, M))))
ONCE(outer_product_of_many_axes,
     ty_sum(ty_expand(rows(x, 1, -1), TY_DIMS(ty_sym_min(P, 2), plus(ty_sym_min(Q, 1), 1), plus(ty_sym_min(N, 1), 1),
                                              plus(ty_sym_min(M, 1), 1), plus(ty_sym_min(P, 1), 1), -1, -1)),
            TY_ALL, false))

static ty_tensor *in_parts(ty_status status, ty_tensor **parts) {
    return status == TY_OK ? ty_cat(LIST(ty_neg(flat(parts[1])), flat(parts[0])), 0) : parts[0];
}

static ty_tensor *parts[3];

ONCE(split, in_parts(ty_split(x, P, 1, parts, 2), parts))
ONCE(split_with_sizes, in_parts(ty_split_with_sizes(x, (int64_t[]){P, minus(M, P)}, 1, parts, 2), parts))
ONCE(tensor_split, in_parts(ty_tensor_split(x, 1, parts, 3), parts))
ONCE(unbind, in_parts(ty_unbind(x, 0, parts, 2), parts))

/* Creation. */
ONCE(zeros, ty_zeros(TY_DIMS(times(N, 2), minus(Q, 2)), TY_F32))
ONCE(eye, ty_eye(N, Q, TY_F32))
ONCE(arange, ty_sym_arange(P, plus(N, M), 3, TY_I64))
ONCE(arange_downwards, ty_sym_arange(M, P, -2, TY_F32))
ONCE(linspace, ty_linspace(-1, 2, minus(M, 1), TY_F64))
ONCE(normal_draws, ty_randn(TY_DIMS(N, Q), TY_F32))
ONCE(integer_draws, ty_randint(P, M, TY_DIMS(N), TY_I32, NULL))
ONCE(permutation, ty_randperm(M, TY_I64, NULL))
ONCE(multinomial, ty_multinomial(ty_exp(ty_detach(x)), 3, true, NULL))
ONCE(one_hot, ty_one_hot(ty_sym_arange(0, ty_sym_min(N, Q), 1, TY_I64), Q))
VARIANTS(division, 2, ty_sym_to_tensor(over(minus(N, 4), minus(times(P, 2), 7))))
VARIANTS(modulo, 2, ty_sym_to_tensor(ty_sym_remainder(minus(N, 4), minus(times(P, 2), 7))))

/* Checks and choices inside ops. */
static ty_tensor *volume(ty_tensor *x, ty_tensor *y) {
    return ty_expand(x, TY_DIMS(ty_sym_min(Q, 2), 1, ty_sym_min(P, 3), N, M));
}

static ty_tensor *strided_transpose(ty_tensor *x) {
    ty_conv_transpose_options o = ty_conv_transpose_defaults();
    o.stride = TY_DIMS(1, 2, 3);
    o.dilation = TY_DIMS(2, 1, 2);
    o.padding = TY_DIMS(1);
    return ty_conv_transpose3d(x, noise(TY_DIMS(1, 1, 2, 3, 2), TY_F64, 3), NULL, &o);
}

ONCE(amax, ty_amax(x, TY_DIMS(1), false))
ONCE(argmin, ty_argmin(x, TY_ALL, false, TY_I8))
ONCE(topk, in_parts(ty_topk(x, P, 1, true, parts), parts))
ONCE(gather, ty_gather(x, 1, ty_zeros(TY_DIMS(P, ty_sym_min(M, Q)), TY_I64)))
ONCE(glu, ty_glu(x, 1))
VARIANTS(prelu, 2, ty_prelu(x, ty_sum(y, TY_DIMS(0), false)))
ONCE(cdist, ty_cdist(x, y, 2))
ONCE(layer_norm, ty_layer_norm(x, TY_DIMS(Q), ty_sum(y, TY_DIMS(0), false), NULL, 1e-5))
ONCE(group_norm, ty_group_norm(x, 2, NULL, NULL, 1e-5))
ONCE(instance_norm, ty_instance_norm(ty_unsqueeze(x, 0), NULL, NULL, 1e-5))
ONCE(batch_norm, ty_batch_norm(x, NULL, NULL, NULL, NULL, true, 0.1, 1e-5))
ONCE(cross_entropy, ty_cross_entropy(x, ty_softmax(y, 1), NULL))
ONCE(attention, ty_scaled_dot_product_attention(x, y, y, NULL))
ONCE(convolution, ty_conv1d(x, ty_expand(ty_unsqueeze(swapped(y), 2), TY_DIMS(-1, -1, 3)), NULL, NULL))
ONCE(convolution_in_space, ty_conv3d(volume(x, y), noise(TY_DIMS(2, 1, 2, 2, 2), TY_F64, 3), NULL, NULL))
ONCE(transposed_convolution_in_space, strided_transpose(volume(x, y)))
ONCE(max_pool, ty_max_pool2d(image(x), TY_DIMS(2), NULL))
SPECIALISED(pool_of_a_dynamic_kernel, ty_avg_pool2d(image(x), TY_DIMS(P, Q), NULL))
ONCE(global_pool, ty_adaptive_avg_pool(image(x), TY_DIMS(1, 1)))
ONCE(adaptive_average, ty_adaptive_avg_pool(image(x), TY_DIMS(2, Q)))
ONCE(adaptive_maximum, ty_adaptive_max_pool(image(x), TY_DIMS(P, 3)))
ONCE(doubling, ty_interpolate(image(x), TY_DIMS(times(N, 2), times(M, 2)), TY_INTERPOLATE_NEAREST))
ONCE(nearest, ty_interpolate(image(x), TY_DIMS(P, Q), TY_INTERPOLATE_NEAREST))
ONCE(bilinear, ty_interpolate(image(x), TY_DIMS(P, 5), TY_INTERPOLATE_LINEAR))
ONCE(corner_to_corner, ty_interpolate(image(x), TY_DIMS(3, Q), TY_INTERPOLATE_LINEAR_ALIGN_CORNERS))

static ty_tensor *attention_under(ty_tensor *x, ty_tensor *mask) {
    ty_attention_options o = ty_attention_defaults();
    o.attn_mask = mask;
    return ty_scaled_dot_product_attention(x, swapped(ty_matmul(swapped(x), x)), ty_matmul(swapped(x), x), &o);
}

static ty_tensor *embedded(ty_tensor *table, int64_t count) {
    ty_embedding_options o = ty_embedding_defaults();
    o.padding_idx = -2;
    return ty_embedding(ty_sym_arange(0, count, 1, TY_I64), table, &o);
}

ONCE(embedding_with_a_padding_row, embedded(x, ty_sym_min(N, Q)))
VARIANTS(masked_attention, 3, attention_under(x, y))

static ty_tensor *recurrent(ty_tensor *x) {
    ty_rnn_options o = ty_rnn_defaults();
    o.bidirectional = true;
    ty_tensor *in = noise(TY_DIMS(8, 1), TY_F64, 3), *hidden = noise(TY_DIMS(8, 2), TY_F64, 4), *out[3];
    ty_tensor *bias = noise(TY_DIMS(8), TY_F64, 5);
    if (ty_lstm(ty_unsqueeze(x, 2), NULL, NULL, LIST(in, hidden, bias, bias, in, hidden, bias, bias), false, &o, out))
        return out[0];
    return ty_cat(LIST(flat(out[0]), flat(out[1]), flat(out[2])), 0);
}

ONCE(lstm, recurrent(x))

/* Sizes that depend on data. */
static int64_t positives(ty_tensor *x) { return ty_sym_from_tensor(ty_sum(positive(x), TY_ALL, false)); }
static ty_tensor *digits(ty_tensor *x) {
    return ty_clamp(ty_cast(ty_mul(ty_detach(x), ty_float(5)), TY_I64), ty_int(0), ty_int(3));
}

static ty_tensor *distinct(ty_tensor *x) {
    ty_tensor *out[3];
    return ty_unique(digits(x), out) == TY_OK ? ty_cat(LIST(out[0], flat(out[1]), out[2]), 0) : out[0];
}

static ty_tensor *doubled_where_positive(ty_tensor *x) {
    ty_tensor *copy = ty_clone(x), *mask = positive(x);
    expect_ok(ty_index_put_(copy, ITEMS(ty_by(mask)), ty_mul(ty_index(x, ITEMS(ty_by(mask))), ty_float(2)), false));
    return copy;
}

COUNTED(nonzero, ty_nonzero(ty_unsqueeze(positive(x), 1)))
COUNTED(nonzero_of_rank_0, ty_nonzero(positive(ty_sum(x, TY_ALL, false))))
COUNTED(masked_select, ty_softmax(ty_masked_select(x, positive(x)), 0))
COUNTED(masked_rows, ty_matmul(ty_index(x, ITEMS(ty_by(positive(ty_sum(y, TY_DIMS(1), false))))), swapped(x)))
COUNTED(masked_mean, ty_mean(ty_masked_select(x, positive(x)), TY_ALL, false))
COUNTED(masked_maximum, ty_amax(ty_masked_select(x, positive(x)), TY_ALL, false))
COUNTED(two_counts_meet, ty_mul(ty_masked_select(x, positive(x)), ty_masked_select(ty_exp(x), positive(x))))
COUNTED(masked_write, doubled_where_positive(x))
COUNTED(mask_of_a_masked, ty_nonzero(ty_gt(ty_masked_select(x, positive(x)), ty_float(0.5))))
COUNTED(unique, distinct(x))
COUNTED(bincount, ty_bincount(flat(digits(x)), flat(x), P))
COUNTED(counted_classes, ty_one_hot(digits(x), -1))
COUNTED(repeats, ty_repeat_interleave_by(flat(x), flat(digits(x)), 0))
COUNTED(triangle_indices, ty_tril_indices(N, M, minus(P, 2)))
COUNTED(computed_length, ty_cumsum(ty_slice(flat(x), 0, 0, minus(positives(y), 3), 1), 0))
COUNTED(computed_shape, ty_ones(TY_DIMS(2, positives(y)), TY_F32))
COUNTED(computed_position, ty_select(flat(x), 0, minus(positives(y), 4)))
COUNTED(computed_parts,
        in_parts(ty_split_with_sizes(flat(x), (int64_t[]){positives(x), minus(times(N, M), positives(x))}, 0, parts, 2),
                 parts))
COUNTED(computed_sequence, recurrent(ty_narrow(x, 0, 0, ty_sym_min(positives(ty_sum(x, TY_DIMS(1), false)), BOUND))))
