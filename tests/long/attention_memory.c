/* The scores of this one call would take 3 GiB. */
#include "support.h"

#include <sys/resource.h>

TEST(attention_over_8192_positions_peaks_under_400_mib) {
    ty_attention_options o = ty_attention_defaults();
    o.causal = TY_CAUSAL_START;
    ty_dims shape = TY_DIMS(1, 12, 8192, 64);
    ty_tensor *in[3], *results[4];
    for (int i = 0; i < 3; i++) in[i] = ty_parameter(ty_randn(shape, TY_F32));
    ty_tensor *seed = ty_randn(shape, TY_F32);
    expect_ok(ty_eval((ty_tensor *[]){in[0], in[1], in[2], seed}, 4));

    results[3] = ty_scaled_dot_product_attention(in[0], in[1], in[2], &o);
    expect_ok(ty_gradients_with(results[3], seed, in, 3, results));
    expect_ok(ty_eval(results, 4));
    struct rusage usage;
    assert_int_equal(getrusage(RUSAGE_SELF, &usage), 0);
    print_message("peak: %ld MiB of tensors, %ld MiB resident\n", (long)(ty_stat(TY_STAT_BYTES_PEAK) >> 20),
                  usage.ru_maxrss >> 10);
    assert_true(ty_stat(TY_STAT_BYTES_PEAK) < 400 << 20);

    /* Each query's weights sum to 1, so the values' gradients sum to those of the outputs. */
    expect_close(ty_sum(results[2], TY_DIMS(2), false), ty_sum(seed, TY_DIMS(2), false), 1e-3);
}
