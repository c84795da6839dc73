#include "runtime/eager.h"

#include "base/lock.h"
#include "base/settings.h"
#include "runtime/device.h"
#include "runtime/evaluate.h"
#include "runtime/pool.h"

#include <string.h>

/* The pending nodes that one attempt may visit, which bounds its time and its recursion. */
enum { MAX_NODES = 24 };

typedef struct elements {
    scalar at[EAGER_MAX_ELEMENTS]; /* packed in the node's dtype */
} elements;

static bool is_readable(const buffer *b) { return device_of(b->backend)->host_memory && !b->unfinished; }

static const void *compute(const node *n, elements *space, int *budget);

static const void *compute_view(const node *n, elements *space, int *budget) {
    elements source_space;
    const char *source = compute(n->sources[0], &source_space, budget);
    if (!source) return NULL;
    layout cursor = node_layout(n);
    int64_t position[TY_MAX_RANK] = {0}, size = (int64_t)dtype_size(n->dtype);
    for (int64_t i = 0; i < n->count; i++, layout_advance(&cursor, position))
        memcpy((char *)space + i * size, source + cursor.offset * size, (size_t)size);
    return space;
}

static const void *compute_elementwise(const node *n, elements *space, int *budget) {
    elements spaces[3];
    const void *operands[3];
    for (int i = 0; i < n->source_count; i++) {
        operands[i] = compute(n->sources[i], &spaces[i], budget);
        if (!operands[i]) return NULL;
    }
    ty_dtype from = n->sources[n->source_count - 1]->dtype;
    scalar_apply_array(n->op, n->dtype, from, operands, space, (size_t)n->count);
    return space;
}

/* The node's elements, in `space` or where they already are; or NULL. */
static const void *compute(const node *n, elements *space, int *budget) {
    const buffer *value = node_value(n);
    if (value) return is_readable(value) && !(n->hints & HINT_CLAIMED) ? value->data : NULL;
    if (n->count > EAGER_MAX_ELEMENTS || n->replacement || --*budget < 0) return NULL;
    if (node_is_uniform(n) || n->op == OP_IOTA) {
        for (int64_t i = 0; i < n->count; i++)
            scalar_store((char *)space + i * (int64_t)dtype_size(n->dtype), n->dtype,
                         n->op == OP_IOTA ? (scalar)i : n->attributes.bits);
        return space;
    }
    if (n->op == OP_VIEW) return compute_view(n, space, budget);
    if (op_is(n->op, OP_CLASS_ELEMENTWISE)) return op_table[n->op].exact ? compute_elementwise(n, space, budget) : NULL;
    bool passes_value = op_is(n->op, OP_CLASS_MARKER) && n->op != OP_CHECK && !n->from_backward;
    return passes_value ? compute(n->sources[0], space, budget) : NULL;
}

void eager_try(node *n) {
    if (n->traced || n->count > EAGER_MAX_ELEMENTS || n->count == 0 || n->depth > MAX_NODES || node_value(n)) return;
    if (n->backend == TY_BACKEND_ANY || !device_of(n->backend)->host_memory || !settings_eager()) return;
    elements space;
    int budget = MAX_NODES;
    size_t bytes = (size_t)n->count * dtype_size(n->dtype);
    lock_acquire(LOCK_GRAPH);
    const void *result = compute(n, &space, &budget);
    buffer *value = result ? pool_allocate(n->backend, bytes) : NULL;
    if (value) memcpy(value->data, result, bytes);
    lock_release(LOCK_GRAPH);
    if (value) evaluate_assign(n, value);
    buffer_release(value);
}

buffer *eager_arithmetic(op o, const node *a, const node *b) {
    const buffer *left = node_value(a), *right = node_value(b);
    if (!left || a->count > EAGER_MAX_ELEMENTS || (a->dtype != TY_F32 && a->dtype != TY_F64)) return NULL;
    bool alike = right && b->dtype == a->dtype && b->backend == a->backend && node_same_shape(a, b);
    if (!alike && !(b->weak && node_is_uniform(b))) return NULL;
    if (!is_readable(left) || (alike && !is_readable(right)) || !settings_eager()) return NULL;

    elements number;
    size_t size = dtype_size(a->dtype);
    scalar bits = alike ? 0 : scalar_cast(b->attributes.bits, b->dtype, a->dtype);
    for (int64_t i = 0; !alike && i < a->count; i++) scalar_store((char *)&number + (size_t)i * size, a->dtype, bits);
    buffer *result = pool_allocate(a->backend, (size_t)a->count * size);
    const void *operands[] = {left->data, alike ? right->data : &number};
    if (result) scalar_apply_array(o, a->dtype, a->dtype, operands, result->data, (size_t)a->count);
    return result;
}
