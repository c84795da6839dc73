/* Each function gives the invariant that the node breaks, or NULL. Symbolic sizes are a fault only where they are
 * provably wrong, since guards decide the rest when a plan runs. */
#include "lazy/verify.h"

#include "base/backends.h"
#include "base/lock.h"
#include "base/settings.h"
#include "lazy/control.h"
#include "lazy/walk.h"

#define REQUIRE(condition, invariant)                                                                                  \
    do {                                                                                                               \
        if (!(condition)) return invariant;                                                                            \
    } while (0)

/* Sizes that memory ran out in computing are taken as equal: the verifier blames only what it has seen. */
static bool equal(sym computed, sym stored) { return computed == stored || computed == SYM_INVALID; }

static bool same_shape_off(const node *a, const node *b, axis_set free_axes) {
    bool same = a->rank == b->rank;
    for (int i = 0; same && i < a->rank; i++) same = (free_axes >> i & 1) || a->extents[i] == b->extents[i];
    return same;
}

static const char *check_arithmetic(const node *n, ty_dtype operands) {
    REQUIRE(op_takes(n->op, operands), "the op takes its operands' dtype");
    REQUIRE(op_working_dtype(n->op, operands) == operands, "narrow floats and bools do not reach arithmetic");
    if (n->op == OP_CAST) return NULL;
    if (n->op == OP_BITCAST) return dtype_size(n->dtype) == dtype_size(operands) ? NULL : "a bitcast keeps the size";
    ty_dtype result = op_is_comparison(n->op) ? TY_BOOL : op_gives_positions(n->op) ? TY_I64 : operands;
    return n->dtype == result ? NULL : "the dtype follows from the operands'";
}

static const char *check_elementwise(const node *n) {
    ty_dtype operands = n->sources[n->source_count - 1]->dtype;
    for (int i = 0; i < n->source_count; i++) {
        REQUIRE(node_same_shape(n, n->sources[i]), "the sources have the node's shape");
        REQUIRE(n->sources[i]->dtype == (n->op == OP_WHERE && i == 0 ? TY_BOOL : operands),
                "the operands have one dtype, and a condition is bool");
    }
    return check_arithmetic(n, operands);
}

static const char *check_reduction(const node *n) {
    axis_set axes = op_is(n->op, OP_CLASS_REDUCE) ? n->attributes.axes : 0;
    REQUIRE(same_shape_off(n, n->sources[0], axes), "the axes that are not reduced keep their extents");
    for (int i = 0; i < n->rank; i++) REQUIRE(!(axes >> i & 1) || n->extents[i] == 1, "a reduced axis has extent 1");
    return check_arithmetic(n, n->sources[0]->dtype);
}

static const char *check_strided(const node *n) {
    const node *base = n->sources[0], *viewed = n->op == OP_UPDATE ? n->sources[1] : n;
    REQUIRE(n->attributes.view.strides.count == viewed->rank, "a view has a stride for each axis");
    REQUIRE(n->op == OP_VIEW || (node_same_shape(n, base) && viewed->dtype == n->dtype),
            "an update has its base's shape and its values' dtype");
    layout view = node_layout(n);
    if (viewed->count == 0 || !shape_is_static(&view.shape)) return NULL;
    sym first, last;
    layout_span(&view, &first, &last);
    if (first == SYM_INVALID || last == SYM_INVALID) return NULL;
    return sym_lt(first, 0) || sym_le(base->count, last) ? "a view lies within its base" : NULL;
}

static const char *check_pad(const node *n) {
    const node *x = n->sources[0], *fill = n->sources[1];
    size_list before = n->attributes.pad.before, after = n->attributes.pad.after;
    REQUIRE(fill->rank == 0 && fill->dtype == n->dtype, "the fill has rank 0 and the node's dtype");
    REQUIRE(n->rank == x->rank && before.count == x->rank && after.count == x->rank, "each axis has its padding");
    for (int i = 0; i < n->rank; i++) {
        REQUIRE(sym_high(before.at[i]) >= 0 && sym_high(after.at[i]) >= 0, "no padding is negative");
        REQUIRE(equal(sym_add(x->extents[i], sym_add(before.at[i], after.at[i])), n->extents[i]),
                "an extent is the source's and the padding");
    }
    return NULL;
}

static const char *check_concat(const node *n) {
    int axis = n->attributes.axis;
    sym total = 0;
    for (int i = 0; i < n->source_count; i++) {
        REQUIRE(n->sources[i]->dtype == n->dtype && same_shape_off(n, n->sources[i], (axis_set)1 << axis),
                "the parts have one dtype, and one shape off the axis");
        total = sym_add(total, n->sources[i]->extents[axis]);
    }
    return equal(total, n->extents[axis]) ? NULL : "the parts' extents add up to the node's";
}

static const char *check_indexed(const node *n) {
    const node *base = n->sources[0], *index = n->sources[1];
    REQUIRE(index->dtype == TY_I64, "an index is i64");
    REQUIRE(same_shape_off(base, index, (axis_set)1 << n->attributes.axis),
            "an index has the base's shape off the axis");
    if (n->op == OP_GATHER) return node_same_shape(n, index) ? NULL : "a gather has its index's shape";
    REQUIRE(node_same_shape(n, base), "a scatter has its base's shape");
    REQUIRE(node_same_shape(n->sources[2], index) && n->sources[2]->dtype == n->dtype,
            "the values have the index's shape and the base's dtype");
    return n->op == OP_SCATTER_ADD ? check_arithmetic(n, n->dtype) : NULL;
}

static const char *check_movement(const node *n) {
    REQUIRE(n->dtype == n->sources[0]->dtype, "movement keeps the dtype");
    if (n->op == OP_VIEW || n->op == OP_UPDATE) return check_strided(n);
    return n->op == OP_PAD ? check_pad(n) : n->op == OP_CONCAT ? check_concat(n) : check_indexed(n);
}

static const char *check_leaf(const node *n) {
    REQUIRE(n->op != OP_BUFFER, "a buffer has a value");
    REQUIRE((n->op != OP_INPUT && n->op != OP_PARAMETER) || n->traced, "a placeholder is traced");
    REQUIRE((n->op != OP_SIZE && n->op != OP_IOTA) || n->dtype == TY_I64, "sizes and positions are i64");
    bool fits = !node_is_uniform(n) || n->attributes.bits == scalar_load(&n->attributes.bits, n->dtype);
    return fits ? NULL : "the bits are one element of the dtype";
}

/* A marker, or an EXCHANGE, whose data comes last. */
static const char *check_passed_on(const node *n) {
    const node *x = n->sources[n->op == OP_EXCHANGE ? n->source_count - 1 : 0];
    REQUIRE(n->op != OP_AWAIT, "only the scheduler makes an await");
    REQUIRE(n->dtype == x->dtype && node_same_shape(n, x), "the node has its source's dtype and shape");
    REQUIRE(op_takes(n->op, n->dtype), "the op takes its operands' dtype");
    return n->op != OP_COMPOSITE || n->composite ? NULL : "a composite has a gradient rule";
}

/* control_finish has checked the bodies' types. */
static const char *check_control(const node *n) {
    const node *call = n->op == OP_RESULT ? n->sources[0] : n;
    REQUIRE(call->op == OP_CONTROL && call->attachment && n->traced, "a control is traced, and has its bodies");
    const control *c = control_of(call);
    REQUIRE((size_t)call->source_count == c->inputs.count, "a control has an argument for each parameter");
    return n == call || (size_t)n->attributes.number < control_result_count(c) ? NULL : "the result exists";
}

static const char *check_sources(const node *n) {
    int arity = op_table[n->op].arity;
    REQUIRE(arity < 0 ? n->source_count > 0 || n->op == OP_CONTROL : n->source_count == arity,
            "the op has its number of sources");
    bool gradient_reaches = false;
    for (int i = 0; i < n->source_count; i++) {
        const node *source = n->sources[i];
        REQUIRE(n->op == OP_COPY || source->backend == TY_BACKEND_ANY || source->backend == n->backend,
                "only a copy crosses backends");
        REQUIRE(n->traced || !source->traced, "what depends on a traced node is traced");
        gradient_reaches |= source->requires_grad;
    }
    REQUIRE(!n->requires_grad || n->op == OP_LEAF || n->op == OP_PARAMETER || gradient_reaches,
            "a gradient that is required reaches a leaf");
    return NULL;
}

static const char *check_attributes(const node *n) {
    for (const attribute *which = op_table[n->op].attributes; *which; which++) {
        attribute_type type = attribute_table[*which].type;
        const attributes *a = &n->attributes;
        if (type == TYPE_AXIS)
            REQUIRE((unsigned)ATTRIBUTE(const int, a, *which) < (unsigned)n->rank, "the axis exists");
        if (type == TYPE_AXES) REQUIRE(ATTRIBUTE(const axis_set, a, *which) >> n->rank == 0, "the axes exist");
        if (type == TYPE_STRING) REQUIRE(ATTRIBUTE(const char *const, a, *which), "the op's strings are set");
    }
    attributes_summary summary = attributes_summarise(n->op, &n->attributes);
    REQUIRE(!summary.invalid, "sizes are valid");
    return n->traced || !summary.symbolic ? NULL : "what has a symbolic size is traced";
}

static const char *check_type(const node *n) {
    REQUIRE(dtype_valid(n->dtype) && backends_name(n->backend), "the dtype and the backend exist");
    REQUIRE(n->rank >= 0 && n->rank <= TY_MAX_RANK, "the rank is within the limit");
    ty_dims shape = node_shape(n);
    for (int i = 0; i < n->rank; i++) REQUIRE(sym_high(n->extents[i]) >= 0, "no extent is negative");
    REQUIRE(equal(shape_count(&shape), n->count), "the count is the product of the extents");
    REQUIRE(n->traced || shape_is_static(&shape), "what has a symbolic size is traced");
    return !n->requires_grad || dtype_is_float(n->dtype) ? NULL : "only floats require a gradient";
}

static const char *check_value(const node *n, const buffer *value) {
    REQUIRE(value->backend == n->backend, "a value is on its node's backend");
    bool fits = !sym_is_constant(n->count) || (size_t)n->count * dtype_size(n->dtype) <= value->bytes;
    return fits ? NULL : "a buffer holds all of its node's elements";
}

static const char *check_node(const node *n) {
    const char *fault = check_type(n);
    if (fault || n->replacement) return fault;
    if (node_value(n)) return check_value(n, node_value(n));
    fault = check_sources(n);
    if (!fault) fault = check_attributes(n);
    if (fault) return fault;
    switch (op_table[n->op].class) {
    case OP_CLASS_ELEMENTWISE: return check_elementwise(n);
    case OP_CLASS_REDUCE:
    case OP_CLASS_SCAN: return check_reduction(n);
    case OP_CLASS_MOVEMENT: return check_movement(n);
    case OP_CLASS_LEAF: return check_leaf(n);
    case OP_CLASS_MARKER:
    case OP_CLASS_EFFECT: return check_passed_on(n);
    case OP_CLASS_CONTROL: return check_control(n);
    }
    return NULL;
}

static bool report(const char *pass, const char *op_name, const char *fault) {
    return !fault ||
           error_false(TY_ERROR_INTERNAL, "in %s, a node of op %s breaks the invariant that %s", pass, op_name, fault);
}

bool node_verify(const node *n, const char *pass) {
    if (!settings_verify()) return true;
    if ((unsigned)n->op >= OP_COUNT) return report(pass, "?", "the op exists");
    return report(pass, op_table[n->op].name, check_node(n));
}

bool node_verify_gradient(const node *n, const node *gradient) {
    if (!settings_verify() || (gradient->dtype == n->dtype && node_same_shape(gradient, n))) return true;
    return report("autograd", op_table[n->op].name, "its gradient has its dtype and shape");
}

bool node_verify_graph(node *const *roots, size_t count, const char *pass) {
    if (!settings_verify()) return true;
    node_walk w = {0};
    lock_acquire(LOCK_GRAPH);
    bool ok = node_walk_add(&w, roots, count);
    if (!ok && error_status() == TY_ERROR_INTERNAL) error_set(TY_ERROR_INTERNAL, "in %s, the nodes form a cycle", pass);
    for (size_t i = 0; ok && i < w.entries.count; i++) ok = node_verify(w.entries.at[i].node, pass);
    lock_release(LOCK_GRAPH);
    node_walk_free(&w);
    return ok;
}
