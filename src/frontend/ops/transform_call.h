/* What the transforms share: their lists, calling a user's body inside a frame, and handing out results. */
#ifndef TARRY_FRONTEND_OPS_TRANSFORM_CALL_H
#define TARRY_FRONTEND_OPS_TRANSFORM_CALL_H

#include "frontend/ops/control_call.h"
#include "frontend/tensor/transform_frame.h"

bool transform_check_list(const void *list, size_t count, const char *what);

/* Calls the body in the frame, on new tensors of these values, which it may not write to. The results are as for
 * control_call, and are tensors rather than numbers. */
bool transform_call(transform_frame *f, ty_body body, void *user, node *const *values, size_t value_count,
                    node **results, size_t *count);

/* Room for a call's results, of which the first `count` are given and the rest are NULL. */
typedef struct result_list {
    ty_tensor **out;
    size_t capacity, count;
} result_list;

/* Ends the call. `results` has the lists' nodes one after the other, and is NULL for a failure. */
ty_status transform_results(call *c, node *const *results, const result_list *lists, size_t list_count);

#endif
