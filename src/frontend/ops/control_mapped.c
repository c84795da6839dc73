#include "frontend/ops/control_mapped.h"

#include "frontend/tensor/transform_frame.h"
#include "lazy/ops/arith.h"
#include "lazy/ops/reduce.h"
#include "lazy/transforms/control_gradient.h"
#include "runtime/evaluate.h"

static bool run_branch(const branch *b, int body, ty_backend which, node **results, size_t *count) {
    transform_frame f = {.active = body == 0 ? b->predicate : arith_logical_not(b->predicate)};
    if (!f.active) return false;
    bool ok = transform_begin(&f) && control_call(b->bodies[body], b->user, b->operands, results, count);
    transform_end(&f);
    for (size_t i = 0; ok && i < *count; i++) {
        results[i] = control_as_tensor(results[i], which);
        ok = results[i] != NULL;
    }
    return ok;
}

static node *select_output(node *holds, node *first, node *second, size_t number) {
    if (first->dtype == second->dtype && node_same_shape(first, second)) return arith_where(holds, first, second);
    ty_dims shape = node_shape(first), other = node_shape(second);
    return error_null(first->dtype == second->dtype ? TY_ERROR_SHAPE : TY_ERROR_DTYPE,
                      "under vmap, output %zu is %s %s in one branch, but %s %s in the other", number,
                      dtype_name(first->dtype), shape_name(&shape).text, dtype_name(second->dtype),
                      shape_name(&other).text);
}

bool control_select_branch(branch *b, ty_backend which, node **results) {
    size_t count = b->outputs;
    node **others = (node **)memory_zeroed(count + 1, sizeof(node *));
    bool ok = others && run_branch(b, 0, which, results, &b->outputs) && run_branch(b, 1, which, others, &count) &&
              (count == b->outputs ||
               error_false(TY_ERROR_ARGUMENT, "one branch gives %zu outputs, but the other %zu", b->outputs, count));
    for (size_t i = 0; ok && i < count; i++) {
        results[i] = select_output(b->predicate, results[i], others[i], i);
        ok = results[i] != NULL;
    }
    memory_free((void *)others);
    return ok;
}

/* Batches the values through each vmap, from the innermost out, and comes back with samples. The recursion is as deep
 * as the frames. */
static bool settle(const transform_frame *f, node **values, size_t count, bool *any) {
    if (f) {
        if (!batch_build(&f->batch, values, count, values) || !settle(transform_mapping(f->outer), values, count, any))
            return false;
        for (size_t i = 0; i < count; i++) values[i] = batch_sample(&f->batch, values[i]);
        return true;
    }
    for (size_t i = 0; i < count; i++) {
        values[i] = node_marker(OP_DETACH, control_as_tensor(values[i], TY_BACKEND_ANY));
        if (!values[i]) return false;
    }
    node *answers = values[count - 1];
    return evaluate_nodes(values, count) == TY_OK &&
           tensor_read_node(reduce_any(answers, reduce_every_axis(answers->rank), false), any) == TY_OK;
}

bool control_settle_samples(node **values, size_t count, bool *any) {
    node **settled = (node **)memory_zeroed(count, sizeof(node *));
    for (size_t i = 0; settled && i < count; i++) settled[i] = values[i];
    bool grad_mode = node_set_grad_mode(false);
    bool ok = settled && settle(transform_mapping(transform_innermost()), settled, count, any);
    node_set_grad_mode(grad_mode);
    for (size_t i = 0; ok && i < count; i++) {
        values[i] = control_without_gradient(settled[i], values[i], "while_loop");
        ok = values[i] != NULL;
    }
    memory_free((void *)settled);
    return ok;
}

bool control_masked_step(loop *l, node *active, node *const *values, node **results) {
    transform_frame f = {.active = active};
    bool ok = transform_begin(&f) && control_step(l, values, results);
    transform_end(&f);
    if (ok && l->stacked)
        return error_false(TY_ERROR_STATE, "under vmap, a size or a position in a scan cannot differ between samples");
    for (size_t i = 0; ok && i < l->carried; i++) {
        results[i] = arith_where(active, results[i], values[i]);
        ok = results[i] != NULL;
    }
    return ok;
}
