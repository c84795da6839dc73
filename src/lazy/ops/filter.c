#include "lazy/ops/filter.h"

#include "lazy/ops/arith.h"
#include "lazy/ops/literal.h"

/* The cubic is that of Keys, in factors, so that it is exactly 0 at the distances 1 and 2. */
node *filter_weight(ty_filter filter, double cubic_slope, node *distance) {
    node *past_one = arith_offset(distance, -1);
    if (filter == TY_FILTER_LINEAR) return arith_neg(past_one);
    node *slope = literal_scalar(distance, cubic_slope);
    node *curve = arith_mul(arith_offset(slope, 2), arith_square(distance));
    node *near = arith_sub(curve, arith_offset(distance, 1));
    node *far = arith_mul(slope, arith_square(arith_offset(distance, -2)));
    return arith_mul(past_one, arith_where(arith_compare(OP_LE, distance, 1), near, far));
}
