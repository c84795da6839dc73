/* NonMaxSuppression. Each class has its boxes from the best score down. Every turn of the loop keeps the first that is
 * left in each class, and drops those that overlap it. */
#include "operators/operands.h"

typedef struct suppression {
    ty_tensor *low, *high; /* corners: (batch, classes, boxes, 2) */
    ty_tensor *most_kept, *most_overlap;
} suppression;

enum { LEFT, KEPT, TURNS, CARRIED };

static ty_status has_boxes_left(ty_tensor *const *in, ty_tensor **out, void *user) {
    const suppression *s = user;
    out[0] = ty_logical_and(ty_any(in[LEFT], TY_ALL, false), ty_lt(in[TURNS], s->most_kept));
    return ty_check(out[0]);
}

static ty_tensor *area_between(ty_tensor *low, ty_tensor *high) {
    ty_tensor *sides = ty_relu(ty_sub(high, low));
    return ty_mul(ty_select(sides, -1, 0), ty_select(sides, -1, 1));
}

static ty_status keep_best(ty_tensor *const *in, ty_tensor **out, void *user) {
    const suppression *s = user;
    ty_tensor *best = ty_argmax(in[LEFT], TY_DIMS(2), true, TY_I64);
    ty_tensor *is_best = ty_logical_and(in[LEFT], ty_eq(ty_arange_along(in[LEFT], 2), best));
    ty_tensor *low = ty_take_along_dim(s->low, ty_unsqueeze(best, -1), 2);
    ty_tensor *high = ty_take_along_dim(s->high, ty_unsqueeze(best, -1), 2);
    ty_tensor *shared = area_between(ty_maximum(low, s->low), ty_minimum(high, s->high));
    ty_tensor *joined = ty_sub(ty_add(area_between(low, high), area_between(s->low, s->high)), shared);
    ty_tensor *overlaps = ty_gt(ty_div(shared, joined), s->most_overlap);
    out[LEFT] = ty_logical_and(in[LEFT], ty_logical_not(ty_logical_or(is_best, overlaps)));
    out[KEPT] = ty_logical_or(in[KEPT], is_best);
    out[TURNS] = ty_add(in[TURNS], ty_int(1));
    return ty_check(out[LEFT]);
}

static ty_tensor *non_max_suppression(onnx_call *c) {
    bool has_centres = onnx_int(c, "center_point_box", 0);
    if (!onnx_rank_within(c, 0, 3, 3) || !onnx_rank_within(c, 1, 3, 3)) return NULL;
    suppression s = {.most_kept = onnx_scalar_input(c, 2), .most_overlap = onnx_scalar_input(c, 3)};
    if (!s.most_kept) return ty_zeros(TY_DIMS(0, 3), TY_I64);
    if (!s.most_overlap) s.most_overlap = ty_float(0);

    /* One more box, which is never left, gives the loop something to look at when there are none. */
    ty_tensor *sorted[2], *threshold = onnx_scalar_input(c, 4), *out[CARRIED];
    if (!onnx_ok(c, ty_sort(ty_detach(onnx_input(c, 1)), 2, true, sorted))) return NULL;
    ty_tensor *left = threshold ? ty_gt(sorted[0], threshold) : ty_cast(ty_ones_like(sorted[0]), TY_BOOL);
    left = ty_pad(left, TY_DIMS(0, 1), TY_PAD_CONSTANT, NULL);
    ty_tensor *boxes = ty_take_along_dim(ty_unsqueeze(ty_detach(onnx_input(c, 0)), 1), ty_unsqueeze(sorted[1], -1), 2);
    boxes = ty_unflatten(ty_pad(boxes, TY_DIMS(0, 0, 0, 1), TY_PAD_CONSTANT, NULL), 3, TY_DIMS(2, 2));
    ty_tensor *a = ty_select(boxes, 3, 0), *b = ty_select(boxes, 3, 1), *half = ty_mul(b, ty_float(0.5));
    s.low = has_centres ? ty_sub(a, half) : ty_minimum(a, b);
    s.high = has_centres ? ty_add(a, half) : ty_maximum(a, b);
    ty_tensor *first[CARRIED] = {left, ty_zeros_like(left), ty_zeros(TY_SCALAR, TY_I64)};
    if (!onnx_ok(c, ty_while_loop(has_boxes_left, keep_best, &s, first, CARRIED, out))) return NULL;

    ty_tensor *kept = ty_nonzero(ty_slice(out[KEPT], 2, 0, -1, 1));
    ty_index_item where[3];
    for (int axis = 0; axis < 3; axis++) where[axis] = ty_by(ty_select(kept, 1, axis));
    return ty_stack((ty_tensor *[]){where[0].tensor, where[1].tensor, ty_index(sorted[1], where, 3)}, 3, 1);
}

const onnx_operator onnx_suppression_operators[] = {{"NonMaxSuppression", 10, 2, 5, .build = non_max_suppression}, {0}};
