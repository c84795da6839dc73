/* Activation checkpointing. The body runs once, as any code does, and its nodes are only marked. The scheduler repeats
 * their kernels (schedule/recompute.c), so no second copy of them exists for CSE to merge, and a random draw, which is
 * a function of its counter, comes out the same. */
#include <tarry/autograd.h>

#include "base/memory.h"
#include "frontend/ops/control_call.h"

/* A result is stored, and is no longer part of the region: it is what the next region starts from. */
static node *held(node *result) {
    return result->recomputed && result->backend != TY_BACKEND_ANY ? node_marker(OP_CONTIGUOUS, result) : result;
}

static bool run_region(call *c, ty_body body, void *user, ty_tensor *const *in, size_t inputs, node **results,
                       size_t *count) {
    for (size_t i = 0; i < inputs; i++)
        if (!call_accept(c, in[i])) return false;
    bool outer = node_set_recomputing(node_grad_mode());
    bool ok = control_call(body, user, in, results, count);
    node_set_recomputing(outer);
    for (size_t i = 0; ok && i < *count; i++) results[i] = held(results[i]);
    return ok;
}

ty_status ty_checkpoint(ty_body body, void *user, ty_tensor *const *in, size_t inputs, ty_tensor **out,
                        size_t outputs) {
    call c = call_begin("checkpoint");
    node **results = body && (in || !inputs) && (out || !outputs)
                         ? (node **)memory_zeroed(outputs, sizeof(node *))
                         : error_null(TY_ERROR_ARGUMENT, "the body, its inputs or the place for its outputs is NULL");
    size_t count = outputs;
    bool ok = results && run_region(&c, body, user, in, inputs, results, &count);
    ty_status status = ok ? call_results(&c, results, out, count) : call_fail_all(&c, out, outputs);
    for (size_t i = count; ok && i < outputs; i++) out[i] = status == TY_OK ? NULL : out[0];
    memory_free((void *)results);
    return status;
}
