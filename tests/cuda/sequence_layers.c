/* Recurrent layers, and attention that gives its weights, keep some products in f32 so as to round once. In half
 * precision each product must still use tensor cores, forwards and backwards. The sizes fill whole tiles. */
#include "counts.h"
#include "support.h"

/* The instructions in a product of two matrices of SIDE x SIDE. */
enum { SIDE = 64, PRODUCT = SIDE * SIDE * SIDE / (16 * 8 * 16) };

static ty_tensor *parameter(ty_dims shape, uint64_t seed) { return ty_parameter(noise(shape, TY_F16, seed)); }

typedef struct subject {
    ty_tensor *(*f)(ty_tensor *const *in);
    size_t count;
} subject;

static ty_status result_and_gradients(ty_tensor *const *in, ty_tensor **out, void *user) {
    const subject *s = user;
    out[0] = s->f(in);
    return ty_gradients_with(out[0], ty_cos(out[0]), in, s->count, out + 1);
}

static int64_t instructions_of(subject s, ty_tensor *const *in) {
    ty_function *f = ty_compile(result_and_gradients, &s, s.count, s.count + 1, NULL);
    ty_tensor *out[5];
    counts_reset();
    expect_ok(ty_call(f, in, s.count, out, s.count + 1));
    expect_ok(ty_synchronize());
    ty_function_free(f);
    return counts_take().matrix_products;
}

static ty_tensor *gru_cell(ty_tensor *const *in) { return ty_gru_cell(in[0], in[1], in[2], in[3], NULL, NULL); }

TEST(a_gru_cell) {
    ty_tensor *in[] = {parameter(TY_DIMS(SIDE, SIDE), 1), parameter(TY_DIMS(SIDE, SIDE), 2),
                       parameter(TY_DIMS(3 * SIDE, SIDE), 3), parameter(TY_DIMS(3 * SIDE, SIDE), 4)};
    /* Two products for each of three gates, and two more for the gradients of each. */
    assert_int_equal(instructions_of((subject){gru_cell, 4}, in), 3 * 2 * 3 * PRODUCT);
}

static ty_tensor *attention(ty_tensor *const *in) {
    ty_multihead_options options = ty_multihead_defaults();
    options.need_weights = true;
    ty_tensor *out[2];
    expect_ok(ty_multihead_attention(in[0], in[0], in[0], 1, in[1], NULL, NULL, NULL, &options, out));
    return out[0];
}

TEST(attention_that_gives_its_weights) {
    ty_tensor *in[] = {parameter(TY_DIMS(SIDE, SIDE), 1), parameter(TY_DIMS(3 * SIDE, SIDE), 2)};
    /* Three projections, the scores and their product with the values; and two more for the gradients of each. */
    assert_int_equal(instructions_of((subject){attention, 2}, in), 5 * 3 * PRODUCT);
}
