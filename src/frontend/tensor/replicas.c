#include "frontend/tensor/replicas.h"

#include "base/cancel.h"
#include "base/list.h"
#include "frontend/tensor/collective.h"
#include "frontend/tensor/handle.h"
#include "frontend/tensor/trace.h"
#include "runtime/evaluate.h"

#include <inttypes.h>

typedef struct description {
    int64_t dtype, trained, rank, extents[TY_MAX_RANK];
} description;

static ty_status explain_difference(size_t number, const description *first, int other, const description *theirs) {
    ty_dims ours = ty_dims_from(first->extents, (size_t)first->rank);
    ty_dims others = ty_dims_from(theirs->extents, (size_t)theirs->rank);
    return error_set(
        TY_ERROR_SHAPE, "the ranks' models differ: parameter %zu is %s%s %s on rank 0, but %s%s %s on rank %d", number,
        first->trained ? "" : "frozen ", dtype_name((ty_dtype)first->dtype), shape_name(&ours).text,
        theirs->trained ? "" : "frozen ", dtype_name((ty_dtype)theirs->dtype), shape_name(&others).text, other);
}

static ty_status compare_models(const replicas *r) {
    int other;
    int64_t own[] = {(int64_t)r->count, (int64_t)r->bucket_bytes}, first[2], theirs[2];
    TRY(group_compare(r->group, own, 2, &other, first, theirs));
    if (other >= 0 && first[0] == theirs[0])
        return error_set(TY_ERROR_ARGUMENT, "bucket_bytes differs between rank 0 and rank %d", other);
    if (other >= 0)
        return error_set(TY_ERROR_SHAPE,
                         "the ranks' models differ: rank 0 has %" PRId64 " parameters, but rank %d has %" PRId64,
                         first[0], other, theirs[0]);
    for (size_t i = 0; i < r->count; i++) {
        const node *n = r->cells[i]->node;
        description d = {n->dtype, r->cells[i]->leaf != NULL, n->rank, {0}}, of_first, of_other;
        for (int axis = 0; axis < n->rank; axis++) d.extents[axis] = n->extents[axis];
        TRY(group_compare(r->group, &d.dtype, sizeof d / sizeof(int64_t), &other, &of_first.dtype, &of_other.dtype));
        if (other >= 0) return explain_difference(i, &of_first, other, &of_other);
    }
    return TY_OK;
}

static ty_status broadcast_parameters(call *c, const replicas *r, ty_tensor *const *parameters) {
    node **values = (node **)memory_zeroed(r->count, sizeof(node *));
    bool ok = values != NULL, grad_mode = node_set_grad_mode(false);
    for (size_t i = 0; ok && i < r->count; i++) {
        values[i] = group_broadcast(r->group, r->cells[i]->node, 0);
        ok = values[i] != NULL;
    }
    node_set_grad_mode(grad_mode);
    ty_status status = ok ? tensor_commit(c, parameters, values, r->count, false) : error_status();
    memory_free((void *)values);
    return status == TY_OK ? group_flush(r->group) : status;
}

static bool check_parameters(ty_tensor *const *parameters, size_t count) {
    if (trace_id()) return error_false(TY_ERROR_STATE, "this cannot be done inside a compiled function");
    for (size_t i = 0; i < count; i++) {
        if (!parameters[i]->whole) return error_false(TY_ERROR_ARGUMENT, "parameter %zu is a view", i);
        if (parameters[i]->cell->replicas)
            return error_false(TY_ERROR_STATE, "parameter %zu is already distributed", i);
    }
    return true;
}

replicas *replicas_new(call *c, ty_group *g, ty_tensor *const *parameters, size_t count, size_t bucket_bytes) {
    static _Atomic uint64_t last_id;
    replicas *r = check_parameters(parameters, count) ? memory_allocate(sizeof *r + count * sizeof(cell *)) : NULL;
    if (!r) return NULL;
    *r = (replicas){++last_id, group_retain(g), bucket_bytes, mode_new(true), count};
    for (size_t i = 0; i < count; i++) {
        r->cells[i] = cell_retain(parameters[i]->cell);
        r->cells[i]->replicas = r;
    }
    bool ignored = cancel_set_ignored(true); /* the other ranks go through all of this */
    bool made = r->averaging && compare_models(r) == TY_OK && broadcast_parameters(c, r, parameters) == TY_OK;
    cancel_set_ignored(ignored);
    if (made) return r;
    replicas_free(r);
    return NULL;
}

void replicas_free(replicas *r) {
    if (!r) return;
    for (size_t i = 0; i < r->count; i++) {
        r->cells[i]->replicas = NULL;
        cell_release(r->cells[i]);
    }
    mode_release(r->averaging);
    ty_group_free(r->group);
    memory_free(r);
}

/* Gradients of one dtype that wait to travel together. */
typedef struct bucket {
    LIST(node **) places;
    LIST(node *) parts;
    size_t bytes;
} bucket;

static bool send(const replicas *r, bucket *b) {
    if (b->parts.count == 0) return true;
    node *average = group_all_reduce(r->group, node_concat(b->parts.at, b->parts.count, 0), TY_REDUCE_OP_AVG);
    sym start = 0;
    for (size_t i = 0; i < b->places.count; i++) {
        node **place = b->places.at[i];
        ty_dims shape = node_shape(*place);
        *place = node_reshape(node_slice(average, 0, start, (*place)->count, 1), &shape);
        if (!*place) return false;
        start += (*place)->count;
    }
    b->places.count = b->parts.count = b->bytes = 0;
    return true;
}

static bool add_to_bucket(const replicas *r, bucket *b, node **place) {
    node *flat = node_reshape(*place, &(ty_dims){1, {(*place)->count}});
    if (!flat) return false;
    bool joins =
        b->parts.count == 0 || (flat->dtype == b->parts.at[0]->dtype && flat->backend == b->parts.at[0]->backend);
    if ((!joins && !send(r, b)) || !LIST_PUSH(&b->places, place) || !LIST_PUSH(&b->parts, flat)) return false;
    b->bytes += (size_t)flat->count * dtype_size(flat->dtype);
    return b->bytes < r->bucket_bytes || send(r, b);
}

/* Goes from the last parameter to the first, the order in which a backward pass tends to finish them. A gradient that
 * fills a bucket by itself is sent alone, which needs no copy. */
bool replicas_average(const replicas *r, node **gradients) {
    bucket buckets[2] = {0};
    bool ok = trace_id() || group_flush(r->group) == TY_OK;
    for (size_t i = r->count; ok && i-- > 0;) {
        if (!gradients[i]) continue;
        bool large = (size_t)gradients[i]->count * dtype_size(gradients[i]->dtype) >= r->bucket_bytes;
        ok = add_to_bucket(r, &buckets[large], &gradients[i]);
    }
    ok = ok && send(r, &buckets[0]);
    for (int i = 0; i < 2; i++) {
        LIST_FREE(&buckets[i].places);
        LIST_FREE(&buckets[i].parts);
    }
    return ok;
}
