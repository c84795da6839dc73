/* What PyTorch cannot be asked about resizing, grids, transforms and integer products; and their errors. */
#include "support.h"

static ty_resize_options resizing(ty_filter filter, ty_coordinates coordinates) {
    ty_resize_options o = ty_resize_defaults();
    o.filter = filter;
    o.coordinates = coordinates;
    return o;
}

/* A ramp that is interpolated linearly gives the places themselves. */
static ty_tensor *places(int64_t n, int64_t m, ty_coordinates coordinates, ty_tensor *scale) {
    ty_resize_options o = resizing(TY_FILTER_LINEAR, coordinates);
    o.scales = scale;
    return ty_resize(counting(TY_DIMS(n), TY_F64), TY_DIMS(m), &o);
}

TEST(each_kind_of_coordinates_has_its_places) {
    expect_near(places(6, 2, TY_COORDINATES_HALF_PIXEL, NULL), 1e-12, 1, 4);
    expect_near(places(6, 2, TY_COORDINATES_HALF_PIXEL, F64(0.4)), 1e-12, 0.75, 3.25);
    expect_near(places(6, 2, TY_COORDINATES_HALF_PIXEL_SYMMETRIC, F64(0.4)), 1e-12, 1.25, 3.75);
    expect_near(places(6, 1, TY_COORDINATES_HALF_PIXEL, NULL), 1e-12, 2.5);
    expect_near(places(6, 1, TY_COORDINATES_PYTORCH_HALF_PIXEL, NULL), 1e-12, 0);
    expect_near(places(6, 2, TY_COORDINATES_ASYMMETRIC, NULL), 1e-12, 0, 3);
    expect_near(places(6, 3, TY_COORDINATES_ALIGN_CORNERS, NULL), 1e-12, 0, 2.5, 5);
    expect_near(places(6, 2, TY_COORDINATES_HALF_PIXEL_FOR_NN, NULL), 1e-12, 1.5, 4.5);
}

TEST(a_region_is_cropped_and_extrapolated) {
    ty_resize_options o = resizing(TY_FILTER_LINEAR, TY_COORDINATES_CROP_AND_RESIZE);
    ty_tensor *x = counting(TY_DIMS(5), TY_F32);
    expect_error(ty_resize(x, TY_DIMS(3), &o), TY_ERROR_ARGUMENT, "resize", "region");
    o.region = TENSOR(TY_F32, TY_DIMS(2, 1), 0.25, 1.5);
    o.extrapolation_value = -7;
    expect_values(ty_resize(x, TY_DIMS(3), &o), 1, 3.5, -7);
    expect_values(ty_resize(x, TY_DIMS(1), &o), 3.5);
}

TEST(each_rule_picks_its_nearest) {
    ty_resize_options o = resizing(TY_FILTER_NEAREST, TY_COORDINATES_ASYMMETRIC);
    ty_tensor *x = I64(0, 1);
    expect_values(ty_resize(x, TY_DIMS(8), &o), 0, 0, 0, 1, 1, 1, 1, 1);
    o.nearest = TY_NEAREST_ROUND_PREFER_CEIL;
    expect_values(ty_resize(x, TY_DIMS(8), &o), 0, 0, 1, 1, 1, 1, 1, 1);
    o.nearest = TY_NEAREST_FLOOR;
    expect_values(ty_resize(x, TY_DIMS(8), &o), 0, 0, 0, 0, 1, 1, 1, 1);
    o.nearest = TY_NEAREST_CEIL;
    expect_values(ty_resize(x, TY_DIMS(8), &o), 0, 1, 1, 1, 1, 1, 1, 1);
}

TEST(antialiasing_reaches_no_further_than_its_filter) {
    ty_resize_options o = ty_resize_defaults();
    o.antialias = o.exclude_outside = true;
    expect_near(ty_resize(F32(2, 2, 2, 2, 2, 2, INFINITY), TY_DIMS(3), &o), 1e-6, 2, 2, INFINITY);
    o.scales = F32(0.01);
    expect_error(ty_resize(counting(TY_DIMS(8), TY_F32), TY_DIMS(4), &o), TY_ERROR_ARGUMENT, "scale is too small");
}

TEST(resizing_checks_its_arguments) {
    ty_resize_options o = ty_resize_defaults();
    expect_error(ty_resize(I64(1, 2), TY_DIMS(3), NULL), TY_ERROR_DTYPE, "resize", "i64");
    expect_error(ty_resize(F32(1, 2), TY_DIMS(3, 3), NULL), TY_ERROR_SHAPE, "rank 2");
    o.scales = F32(1, 2);
    expect_error(ty_resize(F32(1, 2), TY_DIMS(3), &o), TY_ERROR_SHAPE, "scales", "(1)");
    o.filter = (ty_filter)9;
    expect_error(ty_resize(F32(1, 2), TY_DIMS(3), &o), TY_ERROR_ARGUMENT, "9 is no ty_filter");
}

TEST(the_identity_grid_gives_the_input_in_any_rank) {
    ty_grid_sample_options o = ty_grid_sample_defaults();
    o.filter = TY_FILTER_CUBIC;
    for (int axes = 1; axes <= 3; axes++) {
        ty_dims shape = TY_DIMS(1, 2, 3, 4, 2);
        shape.rank = 2 + axes;
        ty_tensor *x = noise(shape, TY_F64, 1), *theta = ty_unsqueeze(ty_eye(axes, axes + 1, TY_F64), 0);
        expect_close(ty_grid_sample(x, ty_affine_grid(theta, shape, false), &o), x, 1e-12);
    }
}

TEST(a_point_at_infinity_is_outside) {
    ty_tensor *x = TENSOR(TY_F32, TY_DIMS(1, 1, 2), INFINITY, 3);
    expect_values(ty_grid_sample(x, TENSOR(TY_F32, TY_DIMS(1, 3, 1), INFINITY, -1e30, 0.5), NULL), 0, 0, 3);
}

static ty_status spectrum_of(ty_tensor *const *in, ty_tensor **out, void *user) {
    (void)user;
    out[0] = ty_rfft(in[0], -1, 0, TY_FFT_ORTHO);
    return TY_OK;
}

TEST(a_dynamic_length_is_transformed_as_a_fixed_one_is) {
    ty_function *f = ty_compile(spectrum_of, NULL, 1, 1, NULL);
    expect_ok(ty_function_dynamic(f, 0, 0, "n", TY_UNBOUNDED));
    for (int64_t n = 64; n <= 128; n += n == 65 ? 63 : 1) {
        ty_tensor *x = noise(TY_DIMS(n), TY_F32, 1), *y = NULL;
        expect_ok(ty_call(f, &x, 1, &y, 1));
        expect_close(y, ty_rfft(x, -1, 0, TY_FFT_ORTHO), 1e-5);
    }
    ty_function_free(f);
}

TEST(transforms_check_their_arguments) {
    expect_error(ty_fft(counting(TY_DIMS(4, 3), TY_F32), -1, 0, TY_FFT_BACKWARD), TY_ERROR_SHAPE, "(4, 3)", "complex");
    expect_error(ty_rfft(I64(1, 2), -1, 0, TY_FFT_BACKWARD), TY_ERROR_DTYPE, "rfft", "i64");
    expect_error(ty_rfft(F32(1, 2), INT64_C(1) << 40, 0, TY_FFT_BACKWARD), TY_ERROR_ARGUMENT, "2^29");
    expect_error(ty_stft(F32(1, 2), 8, NULL), TY_ERROR_SHAPE, "stft", "2 samples");
    expect_error(ty_hann_window(4, true, TY_I32), TY_ERROR_DTYPE, "hann_window");
}

TEST(an_integer_product_is_exact_at_the_ends_of_the_range) {
    ty_tensor *lowest = ty_full(TY_DIMS(1, 1024), -128, TY_I8), *highest = ty_full(TY_DIMS(1024, 1), 255, TY_U8);
    expect_values(ty_matmul_integer(lowest, ty_transpose(lowest, 0, 1), NULL, NULL), 1024 * 128 * 128);
    expect_values(ty_matmul_integer(lowest, highest, VECTOR(TY_I8, 127), NULL), -1024 * 255 * 255);
    expect_error(ty_matmul_integer(F32(1), F32(1), NULL, NULL), TY_ERROR_DTYPE, "matmul_integer", "i8 or u8");
    expect_error(ty_matmul_integer(lowest, highest, VECTOR(TY_U8, 1), NULL), TY_ERROR_DTYPE, "zero point");
}
