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
