/* Ops and their gradients on a dynamic axis: one trace must give, at every length, what the ops give when run plainly.
 */
#include "support.h"

#define LIST(...) ARRAY_OF(ty_tensor *, __VA_ARGS__)
#define ITEMS(...) ARRAY_OF(ty_index_item, __VA_ARGS__)

enum { WIDTH = 6, MAX_LENGTH = 8 };

typedef struct subject {
    ty_tensor *(*f)(ty_tensor *x);
    int traces;
} subject;

static ty_status value_and_gradient(ty_tensor *const *in, ty_tensor **out, void *user) {
    subject *s = user;
    s->traces += ty_is_tracing();
    ty_tensor *x = in[0], *y = s->f(x);
    ty_status status = ty_gradients(ty_sum(ty_square(y), TY_ALL, false), &x, 1, &out[1]);
    out[0] = y;
    return status;
}

static void check_lengths(ty_tensor *(*f)(ty_tensor *x), int64_t shortest) {
    subject s = {f, 0};
    ty_function *compiled = ty_compile(value_and_gradient, &s, 1, 2, NULL);
    expect_ok(ty_function_dynamic(compiled, 0, 1, "length", MAX_LENGTH));
    const int64_t lengths[] = {5, MAX_LENGTH, shortest + 1, shortest};
    for (size_t i = 0; i < LENGTH_OF(lengths); i++) {
        ty_tensor *x = ty_parameter(noise(TY_DIMS(2, lengths[i], WIDTH), TY_F64, i)), *traced[2], *plain[2];
        expect_ok(ty_call(compiled, &x, 1, traced, 2));
        ty_backend backend = ty_backend_of(x);
        expect_ok(ty_set_backend(TY_BACKEND_CPU));
        expect_ok(value_and_gradient((ty_tensor *[]){ty_parameter(ty_to_backend(x, TY_BACKEND_CPU))}, plain, &s));
        expect_ok(ty_set_backend(backend));
        expect_close(traced[0], plain[0], 1e-12);
        expect_close(traced[1], plain[1], 1e-12);
    }
    assert_int_equal(s.traces, 1);
    ty_function_free(compiled);
}

#define DYNAMIC(name, shortest, expression)                                                                            \
    static ty_tensor *name##_of(ty_tensor *x) { return expression; }                                                   \
    TEST(name) { check_lengths(name##_of, shortest); }

static ty_tensor *heads(ty_tensor *x, int64_t part) {
    return ty_transpose(ty_unflatten(ty_narrow(x, 2, 2 * part, 2), 2, TY_DIMS(2, 1)), 1, 2);
}

static ty_tensor *attention(ty_tensor *x) {
    ty_tensor *scores = ty_tril(ty_matmul(heads(x, 0), ty_transpose(heads(x, 1), 2, 3)), 0);
    return ty_reshape(ty_transpose(ty_matmul(ty_softmax(scores, -1), heads(x, 2)), 1, 2), TY_DIMS(2, -1, 2));
}

static ty_tensor *sorted(ty_tensor *x) {
    ty_tensor *out[2];
    expect_ok(ty_sort(x, 1, true, out));
    return ty_mul(out[0], ty_unsqueeze(ty_arange_along(x, 1), 1));
}

DYNAMIC(split_attention, 0, attention(x))
DYNAMIC(shifted_slices, 0, ty_mul(ty_slice(x, 1, 1, TY_END, 1), ty_slice(x, 1, 0, -1, 1)))
DYNAMIC(stepped_slices, 0,
        ty_cat(LIST(ty_slice(x, 1, -2, TY_END, -3), ty_slice(x, 1, 0, 3, 1), ty_slice(x, 1, -2, TY_END, 1)), 1))
DYNAMIC(last_position, 1, ty_select(x, 1, -1))
DYNAMIC(statistics, 2, ty_mul(ty_mean(x, TY_DIMS(1), false), ty_std(x, TY_DIMS(1), 1, false)))
DYNAMIC(products, 0, ty_add(ty_cumprod(x, 1), ty_prod(x, TY_DIMS(1), true)))
DYNAMIC(rolled, 0, ty_cumsum(ty_roll(ty_flip(x, TY_DIMS(1)), TY_DIMS(3), TY_DIMS(1)), 1))
DYNAMIC(padded_windows, 1, ty_unfold(ty_pad(x, TY_DIMS(0, 0, 1, 1), TY_PAD_CONSTANT, NULL), 1, 3, 2))
DYNAMIC(reflected, 3, ty_pad(x, TY_DIMS(0, 0, 2, 1), TY_PAD_REFLECT, NULL))
DYNAMIC(sorting, 0, sorted(x))
DYNAMIC(indexed, 1, ty_index(x, ITEMS(ty_by(I64(1, 0)), ty_by(I64(-1, 0)))))
DYNAMIC(contracted, 0, ty_einsum("bti,btj->ji", LIST(x, x)))

static ty_tensor *order_statistics(ty_tensor *x) {
    ty_tensor *median[2], *second[2], *so_far[2];
    expect_ok(ty_median(x, 1, true, median));
    expect_ok(ty_kthvalue(x, 2, 1, true, second));
    expect_ok(ty_cummax(x, 1, so_far));
    return ty_cat(LIST(median[0], second[0], so_far[0], ty_quantile(x, ty_float(0.3), TY_DIMS(1), true)), 1);
}

/* Both the sequence and the values are dynamic. */
static ty_tensor *searched(ty_tensor *x) {
    ty_tensor *rounded = ty_round_decimals(x, 1), *column = ty_select(ty_select(rounded, 0, 0), 1, 0), *sequence[2];
    expect_ok(ty_sort(column, 0, false, sequence));
    return ty_mul(x, ty_add(ty_searchsorted(sequence[0], x, false), ty_isin(rounded, column, false)));
}

static ty_tensor *rearranged(ty_tensor *x) {
    ty_tensor *matrix = ty_select(x, 0, 0), *distances = ty_cdist(matrix, ty_select(x, 0, 1), 2);
    return ty_add(ty_diag_embed(ty_diag(ty_rot90(distances, 1, 0, 1), 0), -1), ty_trace(matrix));
}

DYNAMIC(order_statistics, 2, order_statistics(x))
DYNAMIC(searching, 0, searched(x))
DYNAMIC(diagonals, 0, rearranged(x))
DYNAMIC(scattered_differences, 0, ty_diff(ty_masked_scatter(x, ty_gt(x, ty_int(0)), ty_sin(x)), 2, 1))

/* The length is a tensor's value, so only the axes that it cuts bound it. */
static ty_tensor *weighted_prefix(ty_tensor *x) {
    ty_tensor *length = ty_add(ty_argmax(ty_select(ty_select(x, 0, 0), 0, 0), TY_ALL, false, TY_I64), ty_int(1));
    ty_tensor *weights = ty_narrow_at(ty_arange(0, 50, 1, TY_F64), 0, ty_int(3), length);
    return ty_matmul(ty_softmax(ty_narrow_at(x, 2, ty_int(0), length), 2), weights);
}

DYNAMIC(a_length_from_a_tensor, 1, weighted_prefix(x))

static ty_status first_row(ty_tensor *const *in, ty_tensor **out, void *user) {
    (void)user;
    out[0] = ty_index_select(in[0], 0, ty_abs(in[1]));
    return TY_OK;
}

TEST(no_kernel_reads_a_row_of_an_empty_table) {
    ty_function *f = ty_compile(first_row, NULL, 2, 1, NULL);
    expect_ok(ty_function_dynamic(f, 0, 0, "rows", TY_UNBOUNDED));
    ty_tensor *in[] = {counting(TY_DIMS(2, 3), TY_F32), I64(0, 0)}, *out = NULL;
    expect_ok(ty_call(f, in, 2, &out, 1));
    in[0] = counting(TY_DIMS(0, 3), TY_F32);
    int64_t before = ty_stat(TY_STAT_KERNELS_RUN);
    expect_error(ty_call(f, in, 2, &out, 1), TY_ERROR_INDEX, "index_select", "extent 0");
    assert_int_equal(ty_stat(TY_STAT_KERNELS_RUN), before);
    ty_function_free(f);
}
