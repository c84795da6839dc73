#include "lazy/ops/bitcast.h"

#include "lazy/ops/arith.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/promote.h"

static ty_dtype unsigned_of_size(size_t bytes) {
    return bytes == 1 ? TY_U8 : bytes == 2 ? TY_U16 : bytes == 4 ? TY_U32 : TY_U64;
}

/* Where the pieces along the last axis lie in their word, the lowest first. */
static node *piece_shifts(const node *pieces, size_t piece_bytes) {
    if (!pieces) return NULL;
    ty_dims shape = node_shape(pieces);
    return promote_like(arith_scale(literal_positions(&shape, shape.rank - 1), 8.0 * (double)piece_bytes), pieces);
}

/* Unsigned integers regrouped into those of another size. */
static node *regroup(node *x, ty_dtype dtype) {
    size_t from = dtype_size(x->dtype), to = dtype_size(dtype);
    ty_dims shape = node_shape(x);
    sym *last = &shape.at[shape.rank ? shape.rank - 1 : 0], ratio = (sym)(from > to ? from / to : to / from);
    if (shape.rank == 0 || (from < to && !assume_divides(ratio, *last, NULL)))
        return error_null(TY_ERROR_SHAPE,
                          "shape %s has no last axis that makes whole elements of %zu bytes from its own of %zu",
                          shape_name(&shape).text, to, from);
    if (from > to) {
        *last = sym_mul(*last, ratio);
        node *words = node_expand(node_reshape(x, &TY_DIMS(x->count, 1)), &TY_DIMS(x->count, ratio));
        return node_reshape(node_cast(node_binary(OP_SHR, words, piece_shifts(words, to)), dtype), &shape);
    }
    *last = sym_floor_div(*last, ratio);
    node *pieces = node_cast(node_reshape(x, &TY_DIMS(shape_count(&shape), ratio)), dtype);
    return node_reshape(node_reduce(OP_SUM, node_binary(OP_SHL, pieces, piece_shifts(pieces, from)), 1 << 1), &shape);
}

node *bitcast_regrouping(node *x, ty_dtype dtype) {
    if (!x || !dtype_check(dtype)) return NULL;
    if (x->dtype == TY_BOOL) x = node_cast(x, TY_U8);
    if (x && dtype_size(x->dtype) != dtype_size(dtype)) {
        x = node_bitcast(x, unsigned_of_size(dtype_size(x->dtype)));
        x = x ? regroup(x, unsigned_of_size(dtype_size(dtype))) : NULL;
    }
    return dtype == TY_BOOL ? node_cast(x, TY_BOOL) : node_bitcast(x, dtype);
}
