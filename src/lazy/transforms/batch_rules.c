#include "lazy/transforms/batch_rules.h"

#include "base/memory.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/move.h"
#include "lazy/rebuild.h"

node *batch_spread(node *image, const node *n, sym size) {
    if (!image || is_batched(image, n)) return image;
    layout view;
    node *base = node_unview(image, &view);
    return layout_insert_axis(&view, 0, size, 0) ? node_view(base, &view) : NULL;
}

/* One value for each sample, repeated over the shape of `like`. */
static node *over_each_sample(node *values, const node *like) {
    if (!values || !like) return NULL;
    layout view;
    node *base = node_unview(values, &view);
    for (int axis = 1; axis < like->rank; axis++) layout_insert_axis(&view, axis, like->extents[axis], 0);
    return node_view(base, &view);
}

node *batch_select(node *holds, node *a, node *b) { return node_ternary(OP_WHERE, over_each_sample(holds, a), a, b); }

/* The same operation, with the axes that it names moved up by one, on sources that all have the batch axis. */
static node *shifted_rule(node *n, node *const *images, size_t count, sym size) {
    operation what = node_operation(n);
    if (op_table[n->op].attributes[0] == ATTR_AXIS) what.attributes.axis++;
    if (op_table[n->op].attributes[0] == ATTR_AXES) what.attributes.axes <<= 1;
    node **spread = (node **)memory_zeroed(count, sizeof(node *));
    for (size_t i = 0; spread && i < count; i++) spread[i] = batch_spread(images[i], n->sources[i], size);
    node *made = spread ? node_apply(&what, spread, count) : NULL;
    memory_free((void *)spread);
    return made;
}

/* A sample's elements follow those of the one before. */
static node *strided_rule(node *n, node *const *images, sym size) {
    layout view = node_layout(n);
    if (!layout_insert_axis(&view, 0, size, n->sources[0]->count)) return NULL;
    if (n->op == OP_VIEW) return node_view(images[0], &view);
    return node_update(batch_spread(images[0], n, size), &view, batch_spread(images[1], n->sources[1], size));
}

static node *pad_rule(node *n, node *const *images, sym size) {
    sym before[TY_MAX_RANK + 1] = {0}, after[TY_MAX_RANK + 1] = {0};
    for (int i = 0; i < n->rank; i++) {
        before[1 + i] = n->attributes.pad.before.at[i];
        after[1 + i] = n->attributes.pad.after.at[i];
    }
    node *x = batch_spread(images[0], n->sources[0], size), *fill = images[1];
    if (fill->rank == 0) return node_pad(x, before, after, fill);
    node *padded = node_pad(x, before, after, literal_zeros(&TY_SCALAR, n->dtype));
    if (!padded) return NULL;
    ty_dims shape = node_shape(x);
    node *inside = node_pad(node_const(1, &shape, TY_BOOL), before, after, literal_zeros(&TY_SCALAR, TY_BOOL));
    return node_ternary(OP_WHERE, inside, padded, over_each_sample(fill, padded));
}

/* All the samples look up one table at once. If the table were repeated instead, so would its gradient be. */
static node *shared_gather_rule(node *n, node *table, node *index) {
    int axis = n->attributes.axis;
    index = move_axis(index, 0, axis);
    return move_axis(move_reshape_as(node_gather(table, move_flatten(index, axis, axis + 1), axis), index), axis, 0);
}

/* The ops of three classes are all alike. */
#define CASE_OF_ELEMENTWISE(o) case o:
#define CASE_OF_REDUCE(o) case o:
#define CASE_OF_SCAN(o) case o:
#define CASE_OF_MOVEMENT(o)
#define CASE_OF_LEAF(o)
#define CASE_OF_MARKER(o)
#define CASE_OF_EFFECT(o)
#define CASE_OF_CONTROL(o)

/* The switch has no default, so a new op of any other class fails the build until it is given a rule here. */
node *batch_rule_apply(node *n, node *const *images, size_t count, sym size) {
    switch (n->op) {
    case OP_VIEW:
    case OP_UPDATE: return strided_rule(n, images, size);
    case OP_PAD: return pad_rule(n, images, size);
    case OP_GATHER:
        if (!is_batched(images[0], n)) return shared_gather_rule(n, images[0], images[1]);
        return shifted_rule(n, images, count, size);
    case OP_TOGETHER: return images[0];
    /* A parameter that the body made has the shape of one sample, and so cannot collect the batch's gradient. */
    case OP_LEAF: return node_marker(OP_DETACH, images[0]);
    case OP_EXCHANGE:
    case OP_AWAIT:
        return error_null(TY_ERROR_STATE, "under vmap, a collective cannot take a value of one sample");

        // clang-format off
#define OP(id, name, class, ...) CASE_OF_##class(OP_##id)
#include "lazy/ops.def"
    case OP_CONCAT: case OP_SCATTER: case OP_SCATTER_ADD:
    case OP_ALIAS: case OP_CONTIGUOUS: case OP_TRANSIENT: case OP_COPY: case OP_CHECK: case OP_DETACH:
        return shifted_rule(n, images, count, size);

    /* The pass itself has these, */
    case OP_COMPOSITE: case OP_CONTROL: case OP_RESULT:
    /* and these have no source. */
    case OP_BUFFER: case OP_INPUT: case OP_CONST: case OP_SCALAR: case OP_SIZE: case OP_IOTA: case OP_EMPTY:
    case OP_PARAMETER: break;
        // clang-format on
    }
    return error_null(TY_ERROR_INTERNAL, "%s has no batching rule", op_table[n->op].name);
}
