/* Products, convolutions, attention and normalisations of random sizes, with their gradients, against the interpreter.
 * The sizes reach past the tiles and blocks that random graphs are too small for, and seldom divide by them.
 *
 * TEST_SEED and TEST_RUNS choose the cases, and a failure prints its seed. */
#include "support.h"

#include <inttypes.h>

#define MOST_INPUTS 4
/* Neighbouring seeds give one form in several sizes, which makes kernels take their sizes at launch. */
#define SIZES_OF_A_FORM 4

typedef struct layer {
    uint64_t form, sizes; /* two generators */
    ty_dtype dtype;
    ty_tensor *inputs[MOST_INPUTS];
    size_t input_count;
} layer;

static int64_t choose(layer *l, int64_t options) { return random_below(&l->form, options); }

/* From 1 to `most`: the form says whether it is 1, thin, a power of two, or any. */
static int64_t extent(layer *l, int64_t most) {
    int64_t kind = choose(l, 8), any = 1 + random_below(&l->sizes, most), power = 1;
    while (2 * power <= any) power *= 2;
    return kind == 0 ? 1 : kind == 1 ? 1 + any % (most < 7 ? most : 7) : kind == 2 ? power : any;
}

static ty_tensor *input(layer *l, ty_dims shape) {
    return l->inputs[l->input_count++] = ty_parameter(noise(shape, l->dtype, next_random(&l->sizes)));
}

/* Now and then it is stored with its last two axes swapped. */
static ty_tensor *matrices(layer *l, int64_t batch, int64_t rows, int64_t columns) {
    if (choose(l, 3)) return input(l, TY_DIMS(batch, rows, columns));
    return ty_transpose(input(l, TY_DIMS(batch, columns, rows)), 1, 2);
}

static ty_tensor *product(layer *l) {
    int64_t large = choose(l, 4), batch = large == 3 ? extent(l, 5) : 1;
    int64_t m = extent(l, large == 0 ? 600 : 70), n = extent(l, large == 1 ? 600 : 70);
    int64_t k = extent(l, large == 2 ? 1200 : 70);
    ty_tensor *a = matrices(l, batch, m, k), *b = matrices(l, choose(l, 2) ? batch : 1, k, n), *y = ty_matmul(a, b);
    return choose(l, 2) ? y : ty_tanh(ty_add(y, input(l, TY_DIMS(n))));
}

static ty_tensor *convolution(layer *l) {
    ty_conv_options o = ty_conv_defaults();
    int64_t rows = 1 + choose(l, 3), columns = choose(l, 2) ? rows : 1 + choose(l, 5);
    o.stride = TY_DIMS(1 + choose(l, 5) / 3);
    o.dilation = TY_DIMS(1 + choose(l, 5) / 4);
    o.padding = TY_DIMS(choose(l, 3));
    o.groups = choose(l, 4) ? 1 : extent(l, 4);
    int64_t batch = extent(l, 3), in = extent(l, 20 / o.groups), out = extent(l, 36 / o.groups);
    int64_t height = extent(l, 12) + (rows - 1) * o.dilation.at[0];
    int64_t width = extent(l, 36) + (columns - 1) * o.dilation.at[0];
    ty_tensor *x = input(l, TY_DIMS(batch, in * o.groups, height, width));
    ty_tensor *weight = input(l, TY_DIMS(out * o.groups, in, rows, columns));
    return ty_conv2d(x, weight, choose(l, 2) ? input(l, TY_DIMS(out * o.groups)) : NULL, &o);
}

static ty_tensor *pooling(layer *l) {
    ty_pool_options o = ty_pool_defaults();
    int64_t window = 2 + choose(l, 2), channels = extent(l, 9), height = window + extent(l, 20);
    o.stride = TY_DIMS(1 + choose(l, window));
    o.padding = TY_DIMS(choose(l, 2));
    o.ceil_mode = choose(l, 2);
    ty_tensor *x = input(l, TY_DIMS(2, channels, height, window + extent(l, 50)));
    return (choose(l, 2) ? ty_max_pool2d : ty_avg_pool2d)(x, TY_DIMS(window), &o);
}

static ty_tensor *attention(layer *l) {
    ty_attention_options o = ty_attention_defaults();
    int64_t heads = extent(l, 3) + 7 * choose(l, 2); /* with many, the gradients take one pass */
    int64_t queries = extent(l, 150), keys = choose(l, 2) ? queries : extent(l, 300);
    int64_t width = extent(l, 40), value_width = choose(l, 2) ? width : extent(l, 40);
    o.causal = (ty_causal)choose(l, 3);
    o.enable_gqa = !choose(l, 4);
    if (!choose(l, 4)) o.attn_mask = ty_gt(noise(TY_DIMS(queries, keys), TY_F32, 1), ty_float(-0.5));
    ty_tensor *query = input(l, TY_DIMS(o.enable_gqa ? 2 * heads : heads, queries, width));
    ty_tensor *key = matrices(l, heads, keys, width), *value = input(l, TY_DIMS(heads, keys, value_width));
    return ty_scaled_dot_product_attention(query, key, value, &o);
}

static ty_tensor *normalisation(layer *l) {
    int64_t kind = choose(l, 4), wide = choose(l, 2), rows = extent(l, wide ? 9 : 300);
    int64_t columns = 2 + extent(l, wide ? 5000 : 100);
    ty_tensor *x = input(l, TY_DIMS(rows, columns));
    if (kind < 2) return kind ? ty_softmax(x, (int)choose(l, 2)) : ty_log_softmax(x, 1);
    ty_tensor *weight = input(l, TY_DIMS(columns)), *bias = input(l, TY_DIMS(columns));
    if (kind == 2) return ty_layer_norm(x, TY_DIMS(columns), weight, bias, 0.1);
    return ty_batch_norm(ty_cat((ty_tensor *[]){x, ty_sin(x)}, 2, 0), NULL, NULL, weight, bias, true, 0.1, 0.1);
}

/* The layer's result and its gradients, evaluated together. Gives their number. */
static size_t run_layer(ty_tensor *(*build)(layer *l), uint64_t seed, ty_tensor **out) {
    layer l = {.form = seed / SIZES_OF_A_FORM, .sizes = ~seed};
    l.dtype = choose(&l, 5) ? TY_F32 : TY_F64;
    out[0] = build(&l);
    expect_ok(ty_gradients_with(out[0], noise(ty_shape(out[0]), l.dtype, seed), l.inputs, l.input_count, out + 1));
    expect_ok(ty_eval(out, 1 + l.input_count));
    return 1 + l.input_count;
}

static int64_t running_seed = -1;

static void compare_with_the_interpreter(ty_tensor *(*build)(layer *l)) {
    ty_backend backend;
    expect_ok(ty_get_backend(&backend));
    if (backend == TY_BACKEND_CPU) skip();
    int64_t first = environment_number("TEST_SEED", environment_number("TARRY_EAGER", 1) ? 0 : 1000);
    for (running_seed = first; running_seed < first + environment_number("TEST_RUNS", 3); running_seed++) {
        ty_scope scope = ty_scope_open();
        ty_tensor *found[1 + MOST_INPUTS], *expected[1 + MOST_INPUTS];
        expect_ok(ty_set_backend(TY_BACKEND_CPU));
        size_t count = run_layer(build, (uint64_t)running_seed, expected);
        expect_ok(ty_set_backend(backend));
        run_layer(build, (uint64_t)running_seed, found);
        for (size_t i = 0; i < count; i++)
            expect_close(found[i], expected[i], ty_dtype_of(found[i]) == TY_F64 ? 1e-11 : 3e-4);
        ty_scope_close(scope);
    }
    running_seed = -1;
}

static int report_seed(void **state) {
    if (running_seed >= 0) print_error("stopped at seed %" PRId64 "\n", running_seed);
    return support_teardown(state);
}

TEST_WITH(products, support_setup, report_seed) { compare_with_the_interpreter(product); }
TEST_WITH(convolutions, support_setup, report_seed) { compare_with_the_interpreter(convolution); }
TEST_WITH(poolings, support_setup, report_seed) { compare_with_the_interpreter(pooling); }
TEST_WITH(attentions, support_setup, report_seed) { compare_with_the_interpreter(attention); }
TEST_WITH(normalisations, support_setup, report_seed) { compare_with_the_interpreter(normalisation); }
