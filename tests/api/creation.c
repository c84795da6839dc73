/* Tensors made from a rule. */
#include "support.h"

TEST(constants) {
    expect_same(ty_zeros(TY_DIMS(2), TY_BOOL), BOOLS(0, 0));
    expect_same(ty_ones(TY_SCALAR, TY_BF16), TENSOR(TY_BF16, TY_SCALAR, 1));
    expect_same(ty_full(TY_DIMS(2), -2.7, TY_I8), VECTOR(TY_I8, -2, -2));
    expect_values(ty_full(TY_DIMS(1), -INFINITY, TY_F16), -INFINITY);
}

TEST(like_forms_take_shape_dtype_and_backend) {
    ty_tensor *x = ty_to_backend(I64(5, 6), TY_BACKEND_CPU);
    expect_same(ty_zeros_like(x), I64(0, 0));
    expect_same(ty_ones_like(x), I64(1, 1));
    expect_same(ty_full_like(x, 7), I64(7, 7));
    assert_int_equal(ty_backend_of(ty_ones_like(x)), TY_BACKEND_CPU);
}

TEST(equal_constants_are_separate_tensors) {
    ty_tensor *a = ty_zeros(TY_DIMS(2), TY_F32), *b = ty_zeros_like(a);
    expect_ok(ty_fill_(ty_select(a, 0, 1), ty_int(3)));
    expect_values(a, 0, 3);
    expect_values(b, 0, 0);
}

TEST(bad_shapes_and_values_are_named) {
    expect_error(ty_zeros(TY_DIMS(2, -3), TY_F32), TY_ERROR_SHAPE, "zeros", "(2, -3)");
    expect_error(ty_ones(TY_DIMS(1LL << 40, 1LL << 40), TY_F32), TY_ERROR_SHAPE, "ones", "overflows");
    expect_error(ty_zeros(TY_ALL, TY_F32), TY_ERROR_SHAPE, "zeros", "rank");
    expect_error(ty_zeros(TY_DIMS(1), (ty_dtype)-1), TY_ERROR_DTYPE, "zeros");
    expect_error(ty_full(TY_DIMS(1), 70000, TY_F16), TY_ERROR_ARGUMENT, "full", "70000", "f16");
    expect_error(ty_full(TY_DIMS(1), NAN, TY_I32), TY_ERROR_ARGUMENT, "full", "i32");
}

TEST(arange) {
    expect_same(ty_arange(0, 3, 1, TY_I64), I64(0, 1, 2));
    expect_same(ty_arange(5, -1, -2.5, TY_F32), F32(5, 2.5, 0));
    expect_same(ty_arange(0, -2, -1, TY_F32), F32(0, -1));
    expect_same(ty_arange(0x1p53, 0x1p53 + 4, 1, TY_I64),
                I64(1LL << 53, (1LL << 53) + 1, (1LL << 53) + 2, (1LL << 53) + 3));
    expect_shape(ty_arange(2, 2, 1, TY_F32), TY_DIMS(0));
    expect_same(ty_arange_along(ty_zeros(TY_DIMS(5, 2), TY_F32), -1), I64(0, 1));
    expect_error(ty_arange(0, 1, 0, TY_F32), TY_ERROR_ARGUMENT, "arange", "zero");
    expect_error(ty_arange(3, 1, 1, TY_F32), TY_ERROR_ARGUMENT, "arange", "positive");
    expect_error(ty_arange(0, 1e300, 1, TY_F32), TY_ERROR_SHAPE, "arange", "overflows");
}

TEST(linspace_hits_both_ends) {
    expect_values(ty_linspace(-1, 1, 5, TY_F32), -1, -0.5, 0, 0.5, 1);
    expect_values(ty_slice(ty_linspace(0.1, 0.7, 50, TY_F64), 0, 0, TY_END, 49), 0.1, 0.7);
    expect_values(ty_linspace(3, 9, 1, TY_F32), 3);
    expect_shape(ty_linspace(3, 9, 0, TY_F32), TY_DIMS(0));
    expect_error(ty_linspace(0, 1, -2, TY_F32), TY_ERROR_ARGUMENT, "linspace", "-2");
}

TEST(eye) {
    expect_same(ty_eye(2, 3, TY_U8), TENSOR(TY_U8, TY_DIMS(2, 3), 1, 0, 0, 0, 1, 0));
    expect_error(ty_eye(-1, 3, TY_F32), TY_ERROR_SHAPE, "eye", "-1");
}
