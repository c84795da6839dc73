#include "lazy/ops/product.h"

#include "lazy/ops/move.h"
#include "lazy/ops/promote.h"
#include "lazy/ops/reduce.h"

/* The cast goes beneath a view of a whole node, such as a transposed weight. That view then merges with the expansion,
 * and the gradient is summed straight into the node's own order. */
node *product_widen(node *x) {
    if (!x || !dtype_is_narrow_float(x->dtype)) return x;
    layout view;
    node *base = node_unview(x, &view);
    return sym_le(base->count, x->count) ? node_view(promote_widen(base), &view) : promote_widen(x);
}

node *product_sum(node *a, node *b, axis_set axes) {
    node *pair[] = {product_widen(a), product_widen(b)};
    if (!promote_broadcast(pair, 2)) return NULL;
    node *products = node_binary(OP_MUL, pair[0], pair[1]);
    return axes ? reduce_finish(node_reduce(OP_SUM, products, axes), axes, false) : products;
}

/* Checks the operands, and gives the axes that they have before their matrices, broadcast. */
static bool matmul_batch(const node *a, const node *b, ty_dims *batch) {
    ty_dims left = node_shape(a), right = node_shape(b), left_batch = left, right_batch = right;
    if (a->dtype != b->dtype || a->dtype == TY_BOOL)
        return error_false(TY_ERROR_DTYPE, "the operands are %s and %s, but must have one dtype, and not bool",
                           dtype_name(a->dtype), dtype_name(b->dtype));
    if (a->rank == 0 || b->rank == 0)
        return error_false(TY_ERROR_SHAPE, "shapes %s and %s must both have at least one axis", shape_name(&left).text,
                           shape_name(&right).text);
    sym columns = left.at[left.rank - 1], rows = right.at[right.rank > 1 ? right.rank - 2 : 0];
    if (!assume_equal(columns, rows))
        return error_false(TY_ERROR_SHAPE,
                           "shapes %s and %s do not fit: the first has %s columns, so the second must have "
                           "as many rows, but has %s",
                           shape_name(&left).text, shape_name(&right).text, extent_name(columns).text,
                           extent_name(rows).text);
    left_batch.rank = left.rank > 2 ? left.rank - 2 : 0;
    right_batch.rank = right.rank > 2 ? right.rank - 2 : 0;
    return shape_broadcast(&left_batch, &right_batch, batch) ||
           error_false(TY_ERROR_SHAPE, "shapes %s and %s do not fit: their leading axes %s and %s must broadcast",
                       shape_name(&left).text, shape_name(&right).text, shape_name(&left_batch).text,
                       shape_name(&right_batch).text);
}

/* The matrices of x over the whole batch, as one axis. */
static node *merge_batch(node *x, const ty_dims *batch) {
    if (!x) return NULL;
    ty_dims shape = *batch;
    shape.at[shape.rank++] = x->extents[x->rank - 2];
    shape.at[shape.rank++] = x->extents[x->rank - 1];
    return move_flatten(node_expand(x, &shape), 0, batch->rank - 1);
}

node *product_matmul_wide(node *a, node *b) {
    ty_dims shape;
    if (!a || !b || !matmul_batch(a, b, &shape)) return NULL;
    node *left = product_widen(a), *right = product_widen(b);
    if (a->rank == 1) left = move_unsqueeze(left, 0);
    if (b->rank == 1) right = move_unsqueeze(right, 1);
    if (shape.rank + 2 == TY_MAX_RANK) { /* the products need one more axis */
        left = merge_batch(left, &shape);
        right = merge_batch(right, &shape);
    }
    if (!left || !right) return NULL;
    if (a->rank > 1) shape.at[shape.rank++] = a->extents[a->rank - 2];
    if (b->rank > 1) shape.at[shape.rank++] = b->extents[b->rank - 1];

    int last = left->rank > right->rank ? left->rank : right->rank;
    node *rows = move_unsqueeze(left, left->rank - 1); /* (..., m, 1, k) */
    node *columns =
        move_unsqueeze(move_transpose(right, right->rank - 2, right->rank - 1), right->rank - 2); /* (..., 1, n, k) */
    return node_reshape(product_sum(rows, columns, (axis_set)1 << last), &shape);
}

node *product_matmul(node *a, node *b) { return promote_like(product_matmul_wide(a, b), a); }
