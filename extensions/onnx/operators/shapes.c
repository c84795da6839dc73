/* Operators that rearrange, cut, join and pad. */
#include "operators/known.h"

static ty_tensor *reshape(onnx_call *c) {
    ty_dims shape = onnx_dims(c, onnx_sizes(c, 1));
    bool allows_zero = onnx_int(c, "allowzero", 0);
    for (int axis = 0; axis < shape.rank && !allows_zero; axis++)
        if (shape.at[axis] == 0) shape.at[axis] = c->in[0]->shape.at[onnx_axis(c, axis, c->in[0]->shape.rank)];
    return onnx_failed(c) ? NULL : onnx_set_value(c, 0, onnx_reshape(c, c->in[0], shape));
}

static ty_tensor *flatten(onnx_call *c) {
    const ty_dims *shape = &c->in[0]->shape;
    int64_t given = onnx_int(c, "axis", 1);
    int first = given == shape->rank ? shape->rank : onnx_axis(c, given, shape->rank);
    ty_dims flat = TY_DIMS(1, 1);
    for (int axis = 0; axis < shape->rank; axis++)
        flat.at[axis >= first] = onnx_checked(c, ty_sym_mul(flat.at[axis >= first], shape->at[axis]));
    return onnx_set_value(c, 0, onnx_reshape(c, c->in[0], flat));
}

/* An attribute up to opset 12, and an input from then on. */
static ty_dims listed_axes(onnx_call *c) {
    return c->opset < 13 ? onnx_ints(c, "axes", TY_SCALAR) : onnx_dims(c, onnx_numbers(c, 1));
}

static unsigned axis_set(onnx_call *c, ty_dims axes, int rank) {
    unsigned set = 0;
    for (int i = 0; i < axes.rank; i++) set |= 1U << onnx_axis(c, axes.at[i], rank);
    return set;
}

static ty_tensor *squeeze(onnx_call *c) {
    const ty_dims *old = &c->in[0]->shape;
    ty_dims axes = listed_axes(c), shape = TY_SCALAR;
    unsigned listed = axis_set(c, axes, old->rank);
    for (int axis = 0; axis < old->rank; axis++) {
        int64_t extent = old->at[axis];
        bool is_listed = listed >> axis & 1;
        /* An extent that depends on data is taken to be what the node needs, and the reshape has each call check it. */
        bool goes = (is_listed || !listed) && (onnx_is_decidable(extent) ? ty_sym_eq(extent, 1) == 1 : is_listed);
        if (is_listed && !goes) return onnx_fail(c, TY_ERROR_SHAPE, "the extent of axis %d is not 1", axis);
        if (!goes) shape.at[shape.rank++] = extent;
    }
    return onnx_set_value(c, 0, onnx_reshape(c, c->in[0], shape));
}

static ty_tensor *unsqueeze(onnx_call *c) {
    const ty_dims *old = &c->in[0]->shape;
    ty_dims axes = listed_axes(c), shape = {old->rank + axes.rank, {0}};
    if (shape.rank > TY_MAX_RANK) return onnx_fail(c, TY_ERROR_SHAPE, "its output's rank is above %d", TY_MAX_RANK);
    unsigned added = axis_set(c, axes, shape.rank);
    if (__builtin_popcount(added) != axes.rank) return onnx_fail(c, TY_ERROR_ARGUMENT, "it lists an axis twice");
    for (int axis = 0, kept = 0; axis < shape.rank; axis++) shape.at[axis] = added >> axis & 1 ? 1 : old->at[kept++];
    return onnx_set_value(c, 0, onnx_reshape(c, c->in[0], shape));
}

static ty_tensor *transpose(onnx_call *c) {
    ty_dims reversed = c->in[0]->shape;
    for (int axis = 0; axis < reversed.rank; axis++) reversed.at[axis] = reversed.rank - 1 - axis;
    return onnx_set_value(c, 0, onnx_permute(c, c->in[0], onnx_ints(c, "perm", reversed)));
}

static ty_tensor *expand(onnx_call *c) {
    ty_dims shape = onnx_dims(c, onnx_extents(c, 1));
    if (!onnx_ok(c, ty_broadcast_shapes(c->in[0]->shape, shape, &shape))) return NULL;
    return onnx_set_value(c, 0, onnx_expand(c, c->in[0], shape));
}

static ty_tensor *tile(onnx_call *c) {
    ty_dims counts = onnx_dims(c, onnx_extents(c, 1));
    if (counts.rank != c->in[0]->shape.rank) return onnx_fail(c, TY_ERROR_SHAPE, "it needs a count for each axis");
    return ty_repeat(onnx_input(c, 0), counts);
}

static ty_tensor *concat(onnx_call *c) {
    for (size_t i = 0; i < c->input_count; i++)
        if (!c->in[i]) return onnx_fail(c, TY_ERROR_FORMAT, "it lacks input %zu", i);
    int axis = onnx_axis(c, onnx_required_int(c, "axis"), c->in[0]->shape.rank);
    return onnx_failed(c) ? NULL : onnx_set_value(c, 0, onnx_cat(c, c->in, c->input_count, axis));
}

/* Without a list, the parts have ceil(extent / count) each, and the last has what is left. */
static onnx_list even_parts(onnx_call *c, int64_t extent) {
    int64_t count = (int64_t)c->output_count, *sizes = onnx_scratch(c, c->output_count, sizeof *sizes);
    int64_t each = ty_sym_floor_divide(ty_sym_add(extent, count - 1), count);
    for (int64_t i = 0; sizes && i < count; i++)
        sizes[i] = onnx_checked(c, i + 1 < count ? each : ty_sym_sub(extent, ty_sym_mul(each, count - 1)));
    return (onnx_list){c->output_count, sizes};
}

static ty_tensor *split(onnx_call *c) {
    const onnx_value *x = c->in[0];
    int axis = onnx_axis(c, onnx_int(c, "axis", 0), x->shape.rank);
    onnx_list sizes = c->opset < 13 ? onnx_int_list(c, "split") : onnx_sizes(c, 1);
    if (sizes.count == 0) sizes = even_parts(c, x->shape.at[axis]);
    if (sizes.count != c->output_count)
        return onnx_fail(c, TY_ERROR_SHAPE, "it has %zu sizes for %zu outputs", sizes.count, c->output_count);
    ty_tensor **parts = (ty_tensor **)onnx_scratch(c, sizes.count, sizeof *parts);
    if (!parts || !onnx_ok(c, ty_split_with_sizes(onnx_input(c, 0), sizes.at, axis, parts, sizes.count))) return NULL;
    int64_t start = 0;
    for (size_t i = 0; i < sizes.count; start = ty_sym_add(start, sizes.at[i++])) {
        if (x->elements)
            onnx_set_value(c, i, onnx_slice(c, x, axis, start, ty_sym_add(start, sizes.at[i]), 1));
        else
            onnx_set(c, i, parts[i]);
    }
    return NULL;
}

static ty_tensor *slice(onnx_call *c) {
    bool is_old = c->opset < 10;
    onnx_list starts = is_old ? onnx_int_list(c, "starts") : onnx_sizes(c, 1);
    onnx_list ends = is_old ? onnx_int_list(c, "ends") : onnx_sizes(c, 2);
    onnx_list axes = is_old ? onnx_int_list(c, "axes") : onnx_numbers(c, 3), steps = onnx_numbers(c, 4);
    size_t count = starts.count;
    if (ends.count != count || (axes.count && axes.count != count) || (steps.count && steps.count != count))
        return onnx_fail(c, TY_ERROR_SHAPE, "its starts, ends, axes and steps must have one length");
    const onnx_value *y = c->in[0];
    for (size_t i = 0; i < count && y; i++) {
        int axis = onnx_axis(c, axes.count ? axes.at[i] : (int64_t)i, y->shape.rank);
        y = onnx_failed(c) ? NULL : onnx_slice(c, y, axis, starts.at[i], ends.at[i], steps.count ? steps.at[i] : 1);
    }
    return onnx_set_value(c, 0, y);
}

static ty_dims one_sided(ty_dims amounts, int64_t (*extreme)(int64_t, int64_t)) {
    for (int i = 0; i < amounts.rank; i++) amounts.at[i] = extreme(amounts.at[i], 0);
    return amounts;
}

static ty_tensor *pad(onnx_call *c) {
    static const ty_pad_mode modes[] = {TY_PAD_CONSTANT, TY_PAD_REFLECT, TY_PAD_REPLICATE, TY_PAD_CIRCULAR};
    ty_pad_mode mode = modes[onnx_choice(c, "mode", "constant reflect edge wrap")];
    int rank = c->in[0]->shape.rank;
    onnx_list pads = c->opset < 11 ? onnx_int_list(c, "pads") : onnx_extents(c, 1), axes = onnx_numbers(c, 3);
    size_t count = onnx_has(c, 3) ? axes.count : (size_t)rank;
    if (pads.count != 2 * count)
        return onnx_fail(c, TY_ERROR_SHAPE, "it has %zu pads, but needs two for each of %zu axes", pads.count, count);
    ty_dims before = {rank, {0}}, after = before;
    for (size_t i = 0; i < count; i++) {
        int axis = onnx_axis(c, axes.count ? axes.at[i] : (int64_t)i, rank);
        before.at[axis] = pads.at[i];
        after.at[axis] = pads.at[count + i];
    }
    ty_tensor *fill = c->opset < 11 ? ty_float(onnx_float(c, "value", 0)) : NULL;
    if (onnx_has(c, 2) && onnx_small_count(c->in[2]->shape) != 0) fill = ty_reshape(onnx_input(c, 2), TY_SCALAR);
    if (mode != TY_PAD_CONSTANT) return onnx_pad(onnx_input(c, 0), before, after, mode, NULL);
    /* A negative amount may cut into what is added at the other end. */
    ty_tensor *y = onnx_pad(onnx_input(c, 0), one_sided(before, ty_sym_max), one_sided(after, ty_sym_max), mode, fill);
    return onnx_pad(y, one_sided(before, ty_sym_min), one_sided(after, ty_sym_min), mode, NULL);
}

ty_tensor *onnx_pad(ty_tensor *x, ty_dims before, ty_dims after, ty_pad_mode mode, ty_tensor *fill) {
    int64_t pairs[2 * TY_MAX_RANK];
    size_t count = 0;
    for (size_t i = 0; i < (size_t)before.rank; i++) {
        pairs[2 * i] = before.at[(size_t)before.rank - 1 - i];
        pairs[2 * i + 1] = after.at[(size_t)before.rank - 1 - i];
        if (pairs[2 * i] != 0 || pairs[2 * i + 1] != 0) count = 2 * i + 2;
    }
    return count ? ty_pad(x, ty_dims_from(pairs, count), mode, fill) : x;
}

static ty_tensor *trilu(onnx_call *c) {
    onnx_list diagonal = onnx_sizes(c, 1);
    return (onnx_int(c, "upper", 1) ? ty_triu : ty_tril)(onnx_input(c, 0), diagonal.count ? diagonal.at[0] : 0);
}

enum { TO_SPACE, TO_DEPTH };

/* The channels are (block, block, depth) in the mode DCR, and (depth, block, block) in CRD. */
static ty_tensor *move_blocks(onnx_call *c) {
    const int64_t *at = c->in[0]->shape.at;
    int64_t block = onnx_required_int(c, "blocksize");
    bool depth_first = onnx_choice(c, "mode", "DCR CRD");
    if (c->in[0]->shape.rank != 4 || block < 1)
        return onnx_fail(c, TY_ERROR_SHAPE, "its input must have rank 4, and its blocksize be positive");
    ty_tensor *x = onnx_input(c, 0);
    if (c->node->row->variant == TO_DEPTH) {
        x = ty_unflatten(x, 3, TY_DIMS(ty_sym_floor_divide(at[3], block), block));
        x = ty_unflatten(x, 2, TY_DIMS(ty_sym_floor_divide(at[2], block), block));
        return ty_flatten(ty_permute(x, depth_first ? TY_DIMS(0, 1, 3, 5, 2, 4) : TY_DIMS(0, 3, 5, 1, 2, 4)), 1, 3);
    }
    int64_t depth = ty_sym_floor_divide(at[1], ty_sym_mul(block, block));
    x = ty_unflatten(x, 1, depth_first ? TY_DIMS(depth, block, block) : TY_DIMS(block, block, depth));
    x = ty_permute(x, depth_first ? TY_DIMS(0, 1, 4, 2, 5, 3) : TY_DIMS(0, 3, 4, 1, 5, 2));
    return ty_flatten(ty_flatten(x, 4, 5), 2, 3);
}

const onnx_operator onnx_shapes_operators[] = {
    {"Concat", 4, 1, ONNX_MANY, concat, .folds = true},
    {"DepthToSpace", 1, 1, 1, move_blocks, .variant = TO_SPACE},
    {"Expand", 8, 2, 2, expand, .folds = true},
    {"Flatten", 1, 1, 1, flatten, .folds = true},
    {"Pad", 2, 1, 4, .build = pad},
    {"Reshape", 5, 2, 2, reshape, .folds = true},
    {"Slice", 1, 1, 5, slice, .folds = true},
    {"SpaceToDepth", 1, 1, 1, move_blocks, .variant = TO_DEPTH},
    {"Split", 2, 1, 2, split, .folds = true},
    {"Squeeze", 1, 1, 2, squeeze, .folds = true},
    {"Tile", 6, 2, 2, .build = tile},
    {"Transpose", 1, 1, 1, transpose, .folds = true},
    {"Trilu", 14, 1, 2, .build = trilu},
    {"Unsqueeze", 1, 1, 2, unsqueeze, .folds = true},
    {0},
};
