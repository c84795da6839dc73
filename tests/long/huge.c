/* A stored tensor of more than 2^31 elements. It needs about 5 GiB. */
#include "support.h"

#define ROWS 32771
#define COLUMNS INT64_C(65537)
#define COUNT (ROWS * COLUMNS)
#define MODULUS 251

static double element(int64_t position) { return (double)(position % MODULUS); }

static void check_huge_tensor(void) {
    ty_tensor *x = ty_cast(ty_remainder(ty_arange(0, (double)COUNT, 1, TY_I64), ty_int(MODULUS)), TY_U8);
    if (ty_eval(&x, 1) == TY_ERROR_MEMORY) skip();
    assert_true(ty_stat(TY_STAT_BYTES_LIVE) >= COUNT);
    ty_tensor *matrix = ty_view(x, TY_DIMS(ROWS, COLUMNS));
    expect_values(ty_slice(x, 0, -2, TY_END, 1), element(COUNT - 2), element(COUNT - 1));
    expect_values(ty_index_select(x, 0, I64(COUNT - 1, 5)), element(COUNT - 1), 5);
    expect_values(ty_select(ty_neg(ty_neg(ty_select(matrix, 1, 7))), 0, -1), element(COUNT - COLUMNS + 7));

    int64_t whole = COUNT / MODULUS, rest = COUNT % MODULUS;
    expect_same(ty_sum(x, TY_ALL, true), I64(whole * MODULUS * (MODULUS - 1) / 2 + rest * (rest - 1) / 2));
    expect_ok(ty_index_copy_(x, 0, I64(COUNT - 3), VECTOR(TY_U8, 255)));
    expect_values(ty_argmax(x, TY_ALL, false, TY_I64), COUNT - 3);
    expect_values(ty_argmax(ty_amax(matrix, TY_DIMS(0), false), TY_ALL, false, TY_I64), COLUMNS - 3);
}

TEST(a_huge_tensor_is_indexed_correctly) { check_huge_tensor(); }

TEST(the_interpreter_indexes_it_correctly_too) {
    expect_ok(ty_set_backend(TY_BACKEND_CPU));
    check_huge_tensor();
}
