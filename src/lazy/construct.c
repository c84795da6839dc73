/* The constructor of each primitive op. They check everything that the scheduler and the backends rely on, so any
 * graph that can be built is safe to run. They also keep narrow floats and bools out of arithmetic. */
#include "lazy/node.h"

#include "base/memory.h"

#include <limits.h>
#include <string.h>

static const ty_dims rank_0 = {0};

static node *like(op o, ty_dtype dtype, node *const *sources, size_t count, const attributes *with) {
    return node_new_like(o, dtype, sources[0], sources, count, with);
}

static bool check_takes(op o, ty_dtype dtype) {
    return op_takes(o, dtype) ||
           error_false(TY_ERROR_DTYPE, "%s is not defined for %s", op_table[o].name, dtype_name(dtype));
}

static bool check_dtype(const node *n, ty_dtype expected) {
    return n->dtype == expected ||
           error_false(TY_ERROR_DTYPE, "an operand is %s, but must be %s", dtype_name(n->dtype), dtype_name(expected));
}

/* x with the expected extents on every axis but `free_axis`, which may be -1. */
static node *conformed(node *x, const ty_dims *expected, int free_axis) {
    ty_dims shape = node_shape(x), wanted = *expected;
    if (free_axis >= 0) wanted.at[free_axis] = shape.at[free_axis];
    if (shape_equal(&shape, &wanted)) return x;
    if (!shape_assume_equal(&shape, &wanted))
        return error_null(TY_ERROR_SHAPE, "shapes %s and %s must match%s", shape_name(expected).text,
                          shape_name(&shape).text, free_axis < 0 ? "" : " but for the axis worked along");
    layout view;
    node *base = node_unview(x, &view);
    view.shape = wanted;
    return node_view(base, &view);
}

node *node_conform(node *x, const ty_dims *shape) { return x ? conformed(x, shape, -1) : NULL; }

static node *conformed_to(node *x, const node *model) {
    if (node_same_shape(x, model)) return x;
    ty_dims shape = node_shape(model);
    return conformed(x, &shape, -1);
}

static bool check_axis(const node *n, int axis) {
    return (axis >= 0 && axis < n->rank) ||
           error_false(TY_ERROR_INDEX, "axis %d is out of range for rank %d", axis, n->rank);
}

static bool check_view(const node *x, const layout *view) {
    if (shape_count(&view->shape) == 0) return true;
    sym first, last;
    layout_span(view, &first, &last);
    if (first == SYM_INVALID || last == SYM_INVALID) return false;
    if (!shape_is_static(&view->shape) || !(sym_lt(first, 0) || sym_le(x->count, last))) return true;
    return error_false(TY_ERROR_INDEX, "a view of shape %s reaches elements %s to %s, but its storage has %s",
                       shape_name(&view->shape).text, extent_name(first).text, extent_name(last).text,
                       extent_name(x->count).text);
}

static node *holding(node *n, buffer *b) {
    if (!n) return NULL;
    n->backend = b->backend;
    atomic_init(&n->value, buffer_retain(b));
    return n;
}

node *node_buffer(buffer *b, const ty_dims *shape, ty_dtype dtype) {
    return b ? holding(node_new(OP_BUFFER, dtype, shape, NULL, 0, NULL), b) : NULL;
}

node *node_buffer_like(buffer *b, const node *model) {
    return holding(node_new_like(OP_BUFFER, model->dtype, model, NULL, 0, NULL), b);
}

node *node_input(int number, const ty_dims *shape, ty_dtype dtype, ty_backend backend) {
    node *n = node_new(OP_INPUT, dtype, shape, NULL, 0, &(attributes){.number = number});
    if (!n) return NULL;
    n->backend = backend;
    n->traced = true;
    return n;
}

static node *uniform(op o, scalar bits, const ty_dims *shape, ty_dtype dtype) {
    return node_new(o, dtype, shape, NULL, 0, &(attributes){.bits = bits});
}

node *node_const(scalar bits, const ty_dims *shape, ty_dtype dtype) { return uniform(OP_CONST, bits, shape, dtype); }
node *node_scalar(scalar bits, const ty_dims *shape, ty_dtype dtype) { return uniform(OP_SCALAR, bits, shape, dtype); }

node *node_number(scalar bits, ty_dtype dtype) {
    node *n = node_scalar(bits, &rank_0, dtype);
    if (n) n->weak = true;
    return n;
}

/* A new node with the same value, whose flags may be set. */
static node *twin(node *x) {
    return node_is_uniform(x) ? node_new_like(x->op, x->dtype, x, NULL, 0, &x->attributes) : node_marker(OP_ALIAS, x);
}

node *node_weaken(node *x) {
    if (!x || x->weak) return x;
    node *n = twin(x);
    if (n) n->weak = true;
    return n;
}

node *node_size(sym size) {
    if (sym_is_constant(size)) return node_scalar((scalar)size, &rank_0, TY_I64);
    return node_new(OP_SIZE, TY_I64, &rank_0, NULL, 0, &(attributes){.value = size});
}

node *node_iota(const ty_dims *shape) { return node_new(OP_IOTA, TY_I64, shape, NULL, 0, NULL); }

static node *fold_or_make(op o, ty_dtype dtype, node *const *sources, int count) {
    scalar operands[3];
    op folded = OP_CONST;
    for (int i = 0; i < count; i++) {
        if (!op_table[o].exact || !node_is_uniform(sources[i])) return like(o, dtype, sources, (size_t)count, NULL);
        operands[i] = sources[i]->attributes.bits;
        if (sources[i]->op == OP_SCALAR) folded = OP_SCALAR;
    }
    scalar bits = scalar_apply(o, dtype, sources[count - 1]->dtype, operands);
    return node_new_like(folded, dtype, sources[0], NULL, 0, &(attributes){.bits = bits});
}

node *node_cast(node *x, ty_dtype dtype) {
    if (x && x->dtype == dtype) return x->weak ? twin(x) : x;
    return x && dtype_check(dtype) ? fold_or_make(OP_CAST, dtype, &x, 1) : NULL;
}

node *node_bitcast(node *x, ty_dtype dtype) {
    if (!x || !dtype_check(dtype)) return NULL;
    if (x->dtype == dtype) return node_cast(x, dtype);
    if (!check_takes(OP_BITCAST, x->dtype) || !check_takes(OP_BITCAST, dtype)) return NULL;
    if (dtype_size(x->dtype) != dtype_size(dtype))
        return error_null(TY_ERROR_DTYPE, "%s has %zu bytes and %s has %zu, but they must be of one size",
                          dtype_name(x->dtype), dtype_size(x->dtype), dtype_name(dtype), dtype_size(dtype));
    return fold_or_make(OP_BITCAST, dtype, &x, 1);
}

static node *elementwise(op o, node **sources, int count) {
    bool weak = true;
    for (int i = 0; i < count; i++) {
        if (!sources[i]) return NULL;
        weak &= sources[i]->weak;
    }
    if (!op_is(o, OP_CLASS_ELEMENTWISE) || op_table[o].arity != count || o == OP_CAST || o == OP_BITCAST)
        return error_null(TY_ERROR_INTERNAL, "%s is no elementwise op of %d operands", op_table[o].name, count);
    ty_dtype dtype = sources[count - 1]->dtype;
    if (!check_takes(o, dtype)) return NULL;
    if (dtype == TY_BOOL) o = o == OP_ADD || o == OP_MAX ? OP_OR : o == OP_MUL || o == OP_MIN ? OP_AND : o;

    ty_dtype working = op_working_dtype(o, dtype);
    for (int i = 0; i < count; i++) {
        bool condition = o == OP_WHERE && i == 0;
        sources[i] = conformed_to(sources[i], sources[0]);
        if (!sources[i] || !check_dtype(sources[i], condition ? TY_BOOL : dtype)) return NULL;
        if (working != dtype) sources[i] = node_cast(sources[i], working);
        if (!sources[i]) return NULL;
    }
    node *result = fold_or_make(o, op_is_comparison(o) ? TY_BOOL : working, sources, count);
    if (!op_is_comparison(o)) result = node_cast(result, dtype);
    if (result) result->weak = weak;
    return result;
}

node *node_unary(op o, node *x) { return elementwise(o, (node *[]){x}, 1); }
node *node_binary(op o, node *a, node *b) { return elementwise(o, (node *[]){a, b}, 2); }
node *node_ternary(op o, node *a, node *b, node *c) { return elementwise(o, (node *[]){a, b, c}, 3); }

static node *accumulate(op o, node *x, const ty_dims *shape, attributes with) {
    if (!check_takes(o, x->dtype)) return NULL;
    node *wide = node_cast(x, op_working_dtype(o, x->dtype));
    if (!wide) return NULL;
    node *result = node_new(o, op_gives_positions(o) ? TY_I64 : wide->dtype, shape, &wide, 1, &with);
    return op_gives_positions(o) ? result : node_cast(result, x->dtype);
}

node *node_reduce(op o, node *x, axis_set axes) {
    if (!x) return NULL;
    if (axes >> x->rank) return error_null(TY_ERROR_INDEX, "an axis is out of range for rank %d", x->rank);
    if (x->dtype == TY_BOOL) o = o == OP_SUM ? OP_REDUCE_MAX : o == OP_PROD ? OP_REDUCE_MIN : o;
    ty_dims shape = node_shape(x);
    for (int i = 0; i < x->rank; i++)
        if (axes >> i & 1) shape.at[i] = 1;
    return accumulate(o, x, &shape, (attributes){.axes = axes});
}

node *node_scan(op o, node *x, int axis) {
    if (!x || !check_axis(x, axis)) return NULL;
    ty_dims shape = node_shape(x);
    return accumulate(o, x, &shape, (attributes){.axis = axis});
}

static node *with_layout(op o, const ty_dims *shape, node *const *sources, size_t count, const layout *view) {
    sym strides[TY_MAX_RANK];
    int rank = view->shape.rank;
    for (int i = 0; i < rank; i++) strides[i] = view->shape.at[i] == 1 ? 0 : view->strides[i];
    return node_new(o, sources[0]->dtype, shape, sources, count,
                    &(attributes){.view = {{strides, rank}, view->offset}});
}

node *node_unview(node *x, layout *view) {
    if (!x) return NULL;
    /* A view that was made while gradients were off must go on hiding its source from them. */
    if (x->op == OP_VIEW && (x->requires_grad == x->sources[0]->requires_grad || !node_grad_mode())) {
        *view = node_layout(x);
        return x->sources[0];
    }
    ty_dims shape = node_shape(x);
    *view = layout_dense(&shape);
    return x;
}

node *node_view(node *x, const layout *view) {
    if (!x) return NULL;
    ty_dims shape = node_shape(x);
    bool whole = layout_is_whole(view, x->count);
    if (whole && shape_equal(&shape, &view->shape)) return x;
    if (!check_view(x, view)) return NULL;
    if (node_is_uniform(x)) return uniform(x->op, x->attributes.bits, &view->shape, x->dtype);

    layout inner;
    node *base = node_unview(x, &inner);
    if (base != x && layout_is_contiguous(&inner)) {
        layout shifted = *view;
        shifted.offset = sym_add(view->offset, inner.offset);
        return node_view(base, &shifted);
    }
    if (base != x && whole && layout_reshape(&inner, &view->shape)) return node_view(base, &inner);
    return with_layout(OP_VIEW, &view->shape, &x, 1, view);
}

node *node_reshape(node *x, const ty_dims *shape) {
    if (!x) return NULL;
    ty_dims old = node_shape(x);
    if (!assume_equal(shape_count(shape), x->count))
        return error_null(TY_ERROR_SHAPE, "shape %s has %s elements, so it cannot become %s", shape_name(&old).text,
                          extent_name(x->count).text, shape_name(shape).text);
    layout dense = layout_dense(shape);
    return node_view(x, &dense);
}

node *node_expand(node *x, const ty_dims *shape) {
    if (!x) return NULL;
    if (x->rank == shape->rank && memcmp(x->extents, shape->at, (size_t)x->rank * sizeof(sym)) == 0) return x;
    if (x->rank == 0 && node_is_uniform(x)) return uniform(x->op, x->attributes.bits, shape, x->dtype);
    layout view;
    node *base = node_unview(x, &view);
    return layout_expand(&view, shape) ? node_view(base, &view) : NULL;
}

node *node_permute(node *x, const int *order) {
    if (!x) return NULL;
    layout view;
    node *base = node_unview(x, &view);
    layout_permute(&view, order);
    return node_view(base, &view);
}

node *node_slice(node *x, int axis, sym start, sym count, int64_t step) {
    if (!x || !check_axis(x, axis)) return NULL;
    layout view;
    node *base = node_unview(x, &view);
    layout_slice(&view, axis, start, count, step);
    return node_view(base, &view);
}

node *node_pad(node *x, const sym *before, const sym *after, node *fill) {
    if (!x || !fill || !check_dtype(fill, x->dtype) || !node_conform(fill, &rank_0)) return NULL;
    ty_dims old = node_shape(x), shape = old;
    for (int i = 0; i < x->rank; i++) {
        if (sym_lt(before[i], 0) || sym_lt(after[i], 0)) return error_null(TY_ERROR_SHAPE, "padding is negative");
        shape.at[i] = sym_add(shape.at[i], sym_add(before[i], after[i]));
    }
    if (shape_equal(&old, &shape)) return x;
    attributes with = {.pad = {{before, x->rank}, {after, x->rank}}};
    return node_new(OP_PAD, x->dtype, &shape, (node *[]){x, fill}, 2, &with);
}

/* `alike` receives the parts, conformed to the first. */
static node *join(node *const *parts, size_t count, int axis, node **alike) {
    ty_dims first = node_shape(parts[0]), shape = first;
    shape.at[axis] = 0;
    for (size_t i = 0; i < count; i++) {
        alike[i] = conformed(parts[i], &first, axis);
        if (!alike[i] || !check_dtype(parts[i], parts[0]->dtype)) return NULL;
        shape.at[axis] = sym_add(shape.at[axis], parts[i]->extents[axis]);
    }
    return node_new(OP_CONCAT, parts[0]->dtype, &shape, alike, count, &(attributes){.axis = axis});
}

node *node_concat(node *const *parts, size_t count, int axis) {
    if (count == 0 || count > INT_MAX) return error_null(TY_ERROR_ARGUMENT, "cannot join %zu tensors", count);
    for (size_t i = 0; i < count; i++)
        if (!parts[i]) return NULL;
    if (!check_axis(parts[0], axis)) return NULL;
    if (count == 1) return parts[0];
    node **alike = (node **)memory_zeroed(count, sizeof(node *));
    node *joined = alike ? join(parts, count, axis, alike) : NULL;
    memory_free((void *)alike);
    return joined;
}

/* The index, checked and conformed to x off the axis. */
static node *index_into(const node *x, node *index, int axis) {
    if (!x || !index || !check_axis(x, axis) || !check_dtype(index, TY_I64)) return NULL;
    ty_dims shape = node_shape(x);
    index = conformed(index, &shape, axis);
    if (!index || x->extents[axis] != 0 || assume_equal(index->count, 0)) return index;
    return error_null(TY_ERROR_INDEX, "an index is out of range for axis %d, of extent 0", axis);
}

node *node_gather(node *x, node *index, int axis) {
    index = index_into(x, index, axis);
    if (!index) return NULL;
    ty_dims shape = node_shape(index);
    return node_new(OP_GATHER, x->dtype, &shape, (node *[]){x, index}, 2, &(attributes){.axis = axis});
}

node *node_scatter(op o, node *base, node *index, node *values, int axis) {
    index = values ? index_into(base, index, axis) : NULL;
    values = index && check_dtype(values, base->dtype) ? conformed_to(values, index) : NULL;
    if (!values) return NULL;
    ty_dtype dtype = base->dtype;
    ty_dtype working = o == OP_SCATTER ? dtype : dtype == TY_BOOL ? TY_I64 : op_working_dtype(o, dtype);
    node *sources[] = {node_cast(base, working), index, node_cast(values, working)};
    if (!sources[0] || !sources[2]) return NULL;
    return node_cast(like(o, working, sources, 3, &(attributes){.axis = axis}), dtype);
}

node *node_update(node *base, const layout *view, node *values) {
    if (!base || !values || !check_dtype(values, base->dtype)) return NULL;
    /* Symbolic extents can hide that a view is disjoint, as a broadcast axis of extent 1 is. */
    layout fixed = *view;
    bool overlaps = layout_may_overlap(view);
    if (overlaps && layout_specialise(&fixed)) {
        view = &fixed;
        overlaps = layout_may_overlap(view);
    }
    values = node_conform(values, &view->shape);
    if (!values || !check_view(base, view)) return NULL;
    if (overlaps)
        return error_null(TY_ERROR_ARGUMENT, "the destination, of shape %s, names some elements twice; clone it first",
                          shape_name(&view->shape).text);
    ty_dims shape = node_shape(base);
    return with_layout(OP_UPDATE, &shape, (node *[]){base, values}, 2, view);
}

/* Detaching an evaluated node shares its buffer, so that the node's autograd history can be freed. */
node *node_marker(op o, node *x) {
    if (!x) return NULL;
    buffer *value = o == OP_DETACH ? node_shareable_value(x) : NULL;
    return value ? node_buffer_like(value, x) : like(o, x->dtype, &x, 1, NULL);
}

node *node_together(node *const *nodes, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!nodes[i]) return NULL;
    return like(OP_TOGETHER, nodes[0]->dtype, nodes, count, NULL);
}

node *node_transient(node *x, int tag) {
    return x ? like(OP_TRANSIENT, x->dtype, &x, 1, &(attributes){.tag = tag}) : NULL;
}

node *node_copy(node *x, ty_backend backend) {
    if (!x || x->backend == backend) return x;
    node *n = like(OP_COPY, x->dtype, &x, 1, NULL);
    if (n) n->backend = backend;
    return n;
}

node *node_check_with_message(node *value, sym low, sym extent, const char *origin, const char *message) {
    if (!value || !check_dtype(value, TY_I64)) return NULL;
    node *n = like(OP_CHECK, TY_I64, &value, 1, &(attributes){.check = {low, extent, origin, message}});
    if (n) n->unchecked = true;
    return n;
}

node *node_check(node *index, sym low, sym extent, const char *origin) {
    return node_check_with_message(index, low, extent, origin, NULL);
}

static node *attach(node *n, attachment *owner) {
    if (n && owner) {
        atomic_fetch_add_explicit(&owner->references, 1, memory_order_relaxed);
        n->attachment = owner;
    }
    return n;
}

node *node_leaf(node *x, attachment *owner) {
    if (!x) return NULL;
    if (!dtype_is_float(x->dtype))
        return error_null(TY_ERROR_DTYPE, "only floats can require a gradient, and this is %s", dtype_name(x->dtype));
    buffer *value = node_shareable_value(x);
    ty_dims shape = node_shape(x);
    node *n = node_new(OP_LEAF, x->dtype, &shape, &x, value ? 0 : 1, NULL);
    if (!n) return NULL;
    n->backend = x->backend;
    n->requires_grad = true;
    atomic_init(&n->value, buffer_retain(value));
    return attach(n, owner);
}

node *node_composite(const composite *kind, node *decomposition, node *const *inputs, size_t input_count,
                     const void *parameters, size_t parameter_bytes, attachment *owner) {
    bool differentiable = false;
    for (size_t i = 0; i < input_count; i++) {
        if (!inputs[i]) return NULL;
        differentiable |= inputs[i]->requires_grad;
    }
    if (!decomposition || !node_grad_mode() || (!differentiable && !decomposition->requires_grad)) return decomposition;

    node **sources = (node **)memory_zeroed(1 + input_count, sizeof(node *));
    if (!sources) return NULL;
    sources[0] = decomposition;
    for (size_t i = 0; i < input_count; i++) sources[1 + i] = inputs[i];
    attributes with = {.parameters = {parameters, parameter_bytes}};
    node *n = like(OP_COMPOSITE, decomposition->dtype, sources, 1 + input_count, &with);
    memory_free((void *)sources);
    if (n) n->composite = kind;
    return attach(n, owner);
}
