/* Writes whose source, or whose earlier readers, share the destination's storage. */
#include "support.h"

static ty_tensor *from(ty_tensor *x, int64_t start) { return ty_slice(x, 0, start, TY_END, 1); }

TEST(a_pending_read_does_not_see_a_later_write) {
    ty_tensor *x = F32(3, 4), *before = ty_mul(x, ty_int(2));
    expect_ok(ty_copy_(from(x, 1), F32(-1)));
    expect_values(x, 3, -1);
    expect_values(before, 6, 8);
}

TEST(a_shift_onto_itself_reads_before_it_writes) {
    const int64_t lengths[] = {4, 1 << 18}; /* the second is split over threads */
    for (size_t i = 0; i < LENGTH_OF(lengths); i++) {
        ty_tensor *x = counting(TY_DIMS(lengths[i]), TY_I64);
        expect_ok(ty_copy_(from(x, 1), ty_clone(ty_slice(x, 0, 0, -1, 1))));
        expect_ok(ty_eval(&x, 1));
        expect_ok(ty_copy_(from(x, 1), ty_slice(x, 0, 0, -1, 1)));
        expect_same(from(x, 2), counting(TY_DIMS(lengths[i] - 2), TY_I64));
    }
}

TEST(a_tensor_takes_a_permutation_of_itself) {
    ty_tensor *m = TENSOR(TY_F32, TY_DIMS(2, 2), 1, 2, 3, 4), *v = F32(1, 2, 4);
    expect_ok(ty_copy_(m, ty_add(ty_transpose(m, 0, 1), ty_int(10))));
    expect_ok(ty_add_(v, ty_flip(v, TY_ALL)));
    expect_values(m, 11, 13, 12, 14);
    expect_values(v, 5, 4, 5);
}

TEST(an_index_may_be_the_tensor_that_it_writes_to) {
    ty_tensor *x = I64(1, 2, 0);
    expect_ok(ty_scatter_(x, 0, x, x));
    expect_values(x, 0, 1, 2);
}

TEST(a_destination_that_repeats_elements_is_refused) {
    ty_tensor *x = F32(1);
    expect_error(ty_add_(ty_expand(x, TY_DIMS(2)), F32(1, 2)), TY_ERROR_ARGUMENT, "add_", "twice");
    expect_values(x, 1);
}
