#include "lazy/ops/dense.h"

#include "lazy/ops/arith.h"
#include "lazy/ops/lookup.h"
#include "lazy/ops/move.h"
#include "lazy/ops/operand.h"
#include "lazy/ops/product.h"
#include "lazy/ops/promote.h"

node *dense_linear_wide(node *x, node *weight, node *bias) {
    if (!operand_has_dtype(weight, x, "weight")) return NULL;
    if (x->rank < 1 || weight->rank < 1 || weight->rank > 2 ||
        !assume_equal(x->extents[x->rank - 1], weight->extents[weight->rank - 1])) {
        ty_dims x_shape = node_shape(x), weight_shape = node_shape(weight);
        return error_null(TY_ERROR_SHAPE,
                          "an input of shape %s does not fit a weight of shape %s; expected (..., in) and (out, in)",
                          shape_name(&x_shape).text, shape_name(&weight_shape).text);
    }
    node *y = product_matmul_wide(x, weight->rank == 2 ? move_transpose(weight, 0, 1) : weight);
    if (y && bias) {
        ty_dims shape = node_shape(y);
        if (!operand_has_dtype(bias, x, "bias") || !operand_expands_to(bias, &shape, "bias")) return NULL;
        y = arith_add(y, promote_like(bias, y));
    }
    return y;
}

node *dense_linear(node *x, node *weight, node *bias) { return promote_like(dense_linear_wide(x, weight, bias), x); }

node *dense_embedding(node *indices, node *weight, sym frozen_row) {
    node *rows = lookup_take(weight, 0, indices);
    if (!rows || frozen_row < 0 || !rows->requires_grad) return rows;
    node *frozen = arith_binary(OP_EQ, indices, node_size(frozen_row));
    return arith_where(move_unsqueeze(frozen, indices->rank), node_marker(OP_DETACH, rows), rows);
}
