#include "lazy/rebuild.h"

#include "lazy/control.h"
#include "lazy/exchange.h"

operation node_operation(const node *n) {
    return (operation){n->op, n->dtype, n->backend, node_shape(n), n->attributes, n->composite, n->attachment};
}

static node *no_constructor(op o) { return error_null(TY_ERROR_INTERNAL, "%s has no constructor", op_table[o].name); }

static bool check_length(const attributes *a, attribute which, int rank) {
    int count = ATTRIBUTE(const size_list, a, which).count;
    return count == rank || error_false(TY_ERROR_SHAPE, "'%s' has %d entries, but must have %d",
                                        attribute_table[which].name, count, rank);
}

static node *apply_elementwise(const operation *what, node *const *x) {
    if (what->op == OP_CAST) return node_cast(x[0], what->dtype);
    if (what->op == OP_BITCAST) return node_bitcast(x[0], what->dtype);
    if (op_table[what->op].arity == 1) return node_unary(what->op, x[0]);
    return op_table[what->op].arity == 2 ? node_binary(what->op, x[0], x[1]) : node_ternary(what->op, x[0], x[1], x[2]);
}

layout operation_layout(const operation *what, node *const *sources) {
    const attributes *a = &what->attributes;
    layout view = {.shape = what->op == OP_UPDATE ? node_shape(sources[1]) : what->shape, .offset = a->view.offset};
    for (int i = 0; i < a->view.strides.count; i++) view.strides[i] = a->view.strides.at[i];
    return view;
}

static node *apply_strided(const operation *what, node *const *x) {
    layout view = operation_layout(what, x);
    if (!check_length(&what->attributes, ATTR_STRIDES, view.shape.rank)) return NULL;
    return what->op == OP_UPDATE ? node_update(x[0], &view, x[1]) : node_view(x[0], &view);
}

static node *apply_movement(const operation *what, node *const *x, size_t count) {
    const attributes *a = &what->attributes;
    switch (what->op) {
    case OP_VIEW:
    case OP_UPDATE: return apply_strided(what, x);
    case OP_PAD:
        if (!check_length(a, ATTR_BEFORE, x[0]->rank) || !check_length(a, ATTR_AFTER, x[0]->rank)) return NULL;
        return node_pad(x[0], a->pad.before.at, a->pad.after.at, x[1]);
    case OP_CONCAT: return node_concat(x, count, a->axis);
    case OP_GATHER: return node_gather(x[0], x[1], a->axis);
    case OP_SCATTER:
    case OP_SCATTER_ADD: return node_scatter(what->op, x[0], x[1], x[2], a->axis);
    default: return no_constructor(what->op);
    }
}

static node *apply_leaf(const operation *what) {
    const attributes *a = &what->attributes;
    switch (what->op) {
    case OP_INPUT: return node_input(a->number, &what->shape, what->dtype, what->backend);
    case OP_CONST: return node_const(a->bits, &what->shape, what->dtype);
    case OP_SCALAR: return node_scalar(a->bits, &what->shape, what->dtype);
    case OP_SIZE: return node_size(a->value);
    case OP_IOTA: return node_iota(&what->shape);
    default: return no_constructor(what->op);
    }
}

static node *apply_marker(const operation *what, node *const *x, size_t count) {
    const attributes *a = &what->attributes;
    switch (what->op) {
    case OP_ALIAS:
    case OP_CONTIGUOUS:
    case OP_DETACH: return node_marker(what->op, x[0]);
    case OP_TOGETHER: return node_together(x, count);
    case OP_TRANSIENT: return node_transient(x[0], a->tag);
    case OP_COPY: return node_copy(x[0], what->backend);
    case OP_CHECK:
        return node_check_with_message(x[0], a->check.low, a->check.extent, a->check.origin, a->check.message);
    case OP_LEAF: return node_leaf(x[0], what->attachment);
    case OP_COMPOSITE:
        return node_composite(what->composite, x[0], x + 1, count - 1, a->parameters.at, a->parameters.count,
                              what->attachment);
    default: return no_constructor(what->op);
    }
}

static node *apply_effect(const operation *what, node *const *x, size_t count) {
    if (what->op != OP_EXCHANGE) return no_constructor(what->op);
    const attributes *a = &what->attributes;
    exchange e = {(transport *)what->attachment, a->exchange.kind, a->exchange.reduction, a->exchange.root};
    return node_exchange(count > 1 ? x[0] : NULL, x[count - 1], &e);
}

static node *apply_control(const operation *what, node *const *x, size_t count) {
    if (what->op == OP_RESULT) return control_result(x[0], (size_t)what->attributes.number);
    return control_apply((const control *)what->attachment, x, count);
}

node *node_apply(const operation *what, node *const *sources, size_t count) {
    const op_info *info = &op_table[what->op];
    for (size_t i = 0; i < count; i++)
        if (!sources[i]) return NULL;
    if (info->arity < 0 ? count == 0 : count != (size_t)info->arity)
        return error_null(TY_ERROR_INTERNAL, "%s cannot have %zu sources", info->name, count);
    switch (info->class) {
    case OP_CLASS_ELEMENTWISE: return apply_elementwise(what, sources);
    case OP_CLASS_REDUCE: return node_reduce(what->op, sources[0], what->attributes.axes);
    case OP_CLASS_SCAN: return node_scan(what->op, sources[0], what->attributes.axis);
    case OP_CLASS_MOVEMENT: return apply_movement(what, sources, count);
    case OP_CLASS_LEAF: return apply_leaf(what);
    case OP_CLASS_MARKER: return apply_marker(what, sources, count);
    case OP_CLASS_EFFECT: return apply_effect(what, sources, count);
    case OP_CLASS_CONTROL: return apply_control(what, sources, count);
    }
    return no_constructor(what->op);
}

node *node_rebuild(node *n, node *const *sources, size_t count) {
    if (!n || count == 0) return n;
    operation what = node_operation(n);
    node *made = node_apply(&what, sources, count);
    /* An elementwise op's weakness follows from its sources. An ALIAS has it from node_weaken. */
    return n->op == OP_ALIAS && n->weak ? node_weaken(made) : made;
}
