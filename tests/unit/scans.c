/* The scan primitives against plain loops, on whichever backend BACKEND names. */
#include "frontend/tensor/call.h"
#include "support.h"

static ty_tensor *scan(op o, ty_tensor *x, int axis) {
    call c = call_begin(op_table[o].name);
    return call_result(&c, node_scan(o, call_input(&c, x), axis));
}

/* The expected positions are those of torch.cummax and torch.cummin. */
TEST(the_last_of_equal_extremes_wins_and_so_does_the_last_nan) {
    ty_tensor *x = F32(-INFINITY, -INFINITY, 0, -0.0, -1, 2, 2, NAN, 3, NAN, -5);
    expect_same(scan(OP_CUMARGMAX, x, 0), I64(0, 1, 2, 3, 3, 5, 6, 7, 7, 9, 9));
    expect_same(scan(OP_CUMARGMIN, ty_neg(x), 0), I64(0, 1, 2, 3, 3, 5, 6, 7, 7, 9, 9));
    expect_same(scan(OP_CUMARGMAX, I64(INT64_MIN, INT64_MAX, INT64_MAX - 1), 0), I64(0, 1, 1));
    expect_shape(scan(OP_CUMARGMAX, ty_zeros(TY_DIMS(3, 0), TY_F32), 1), TY_DIMS(3, 0));
    expect_values(scan(OP_CUMARGMIN, noise(TY_DIMS(3, 1), TY_F32, 1), 1), 0, 0, 0);
}

/* x has rank 3, and is scanned along axis 1. */
static void check_positions(op o, ty_tensor *x) {
    ty_dims shape = ty_shape(x);
    int64_t length = shape.at[1], inner = shape.at[2];
    const double *values = values_of(x), *got = values_of(scan(o, x, 1));
    for (int64_t line = 0; line < shape.at[0] * inner; line++) {
        int64_t first = line / inner * length * inner + line % inner, best = 0;
        for (int64_t i = 0; i < length; i++) {
            double here = values[first + i * inner], extreme = values[first + best * inner];
            if (isnan(here) || (o == OP_CUMARGMAX ? here >= extreme : here <= extreme)) best = i;
            assert_int_equal((int64_t)got[first + i * inner], best);
        }
    }
}

/* Small integers, so that ties are common; and a trend, so that the extreme keeps moving. */
static ty_tensor *rough_ramp(ty_dims shape, double slope) {
    ty_tensor *ramp = ty_mul(counting(TY_DIMS(shape.at[1], 1), TY_F32), ty_float(slope / (double)shape.at[1]));
    return ty_floor(ty_add(ty_mul(noise(shape, TY_F32, 7), ty_float(3)), ramp));
}

TEST(positions_in_every_dtype) {
    for (ty_dtype dtype = TY_BOOL; dtype_valid(dtype); dtype++)
        for (op o = OP_CUMARGMAX; o <= OP_CUMARGMIN; o++) {
            ty_tensor *x = ty_cast(ty_cast(rough_ramp(TY_DIMS(2, 37, 3), 8), TY_I64), dtype);
            check_positions(o, dtype == TY_U64 ? ty_cast(ty_cast(x, TY_U32), dtype) : x);
        }
}

/* Along lines, across them, and long enough for a GPU to split the line among blocks. */
TEST(positions_in_every_schedule) {
    const ty_dims shapes[] = {TY_DIMS(5, 131, 1), TY_DIMS(1, 50, 133), TY_DIMS(1, 70001, 1), TY_DIMS(1, 9000, 4)};
    for (size_t i = 0; i < LENGTH_OF(shapes); i++) {
        ty_tensor *x = rough_ramp(shapes[i], 40);
        check_positions(OP_CUMARGMAX, x);
        check_positions(OP_CUMARGMIN, ty_where(ty_eq(x, ty_float(30)), ty_float(NAN), ty_neg(x)));
    }
}

TEST(a_product_of_f32_recovers_from_leaving_its_range) {
    ty_tensor *large = F32(0x1p100, 0x1p100, 0x1p-100, 0x1p-100), *small = F32(0x1p-100, 0x1p-100, 0x1p100, 0x1p100);
    expect_values(ty_cumprod(large, 0), 0x1p100, INFINITY, 0x1p100, 1);
    expect_values(ty_cumprod(small, 0), 0x1p-100, 0, 0x1p-100, 1);
    ty_tensor *columns = ty_cumprod(ty_mul(ty_reshape(large, TY_DIMS(4, 1)), ty_ones(TY_DIMS(4, 19), TY_F32)), 0);
    expect_values(ty_select(columns, 1, 18), 0x1p100, INFINITY, 0x1p100, 1);
}
