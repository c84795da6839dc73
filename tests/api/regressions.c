/* Faults that the random tests found, each cut down to a small case. */
#include "support.h"

TEST(a_write_may_have_its_own_base_as_an_operand) {
    ty_tensor *x = counting(TY_DIMS(3, 3), TY_F32), *y = I64(1, 2, 0), *z = I64(1, 2, 0);
    expect_ok(ty_copy_(ty_transpose(x, 0, 1), x));
    expect_values(x, 0, 3, 6, 1, 4, 7, 2, 5, 8);
    expect_ok(ty_index_copy_(y, 0, I64(1, 2, 0), y));
    expect_values(y, 0, 1, 2);
    expect_ok(ty_scatter_add_(z, 0, z, I64(10, 20, 30)));
    expect_values(z, 31, 12, 20);
}

static ty_status clear_later_columns(ty_tensor *const *in, ty_tensor **out, void *user) {
    (void)out, (void)user;
    return ty_zero_(ty_slice(in[0], -1, 1, TY_END, 1));
}

TEST(a_slice_under_two_dynamic_axes_may_be_written) {
    ty_tensor *x = counting(TY_DIMS(2, 2, 2), TY_F32);
    ty_function *f = ty_compile(clear_later_columns, NULL, 1, 0, NULL);
    expect_ok(ty_function_dynamic(f, 0, 1, "rows", 40));
    expect_ok(ty_function_dynamic(f, 0, 2, "columns", 20));
    expect_ok(ty_call(f, &x, 1, NULL, 0));
    ty_function_free(f);
    expect_values(x, 0, 0, 2, 0, 4, 0, 6, 0);
}
