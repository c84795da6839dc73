/* Values that a body reads on the host, and that its trace is then tied to. */
#include "frontend/tensor/tensor.h"
#include "frontend/tensor/trace.h"

#include <tarry/function.h>
#include <tarry/tensor.h>

/* The number of the input that t is, if the body has not written to it; or -1. */
static int32_t unwritten_input(const trace *now, const ty_tensor *t) {
    const cell *c = t->cell;
    if (!t->whole || c->trace != now->id || c->binding < 0 || c->growable) return -1;
    if (body_unwritten_value(c) != now->bindings.at[c->binding].initial_value) return -1;
    for (size_t i = 0; i < now->inputs.count; i++)
        if (now->inputs.at[i]->cell == c) return (int32_t)i;
    return -1;
}

bool ty_can_read_fixed(const ty_tensor *t) {
    if (!t || t->status != TY_OK) return false;
    if (!trace_id()) return !t->cell->node->traced;
    const node *n = body_unwritten_value(t->cell);
    if (!sym_is_constant(n->count) || n->count > FIXED_MAX_ELEMENTS) return false;
    bool is_constant = t->whole && t->cell->trace == trace_id() && !n->traced;
    return is_constant || unwritten_input(trace_current(), t) >= 0;
}

/* The real node behind an input, whose values the trace notes. */
static node *fix_input(trace *now, const ty_tensor *t, int32_t input) {
    node *real = now->bindings.at[t->cell->binding].real->node;
    for (size_t i = 0; i < now->fixed_inputs.count; i++)
        if (now->fixed_inputs.at[i].input == input) return real;
    size_t bytes = (size_t)real->count * dtype_size(real->dtype);
    fixed_input fixed = {input, t->cell->binding, arena_allocate(&now->arena, bytes, 1), bytes};
    bool noted = fixed.data && data_read_as(real, fixed.data, real->dtype) == TY_OK &&
                 LIST_PUSH_IN(&now->arena, &now->fixed_inputs, fixed);
    return noted ? real : NULL;
}

ty_status ty_read_fixed(ty_tensor *t, void *destination, size_t bytes, ty_dtype as) {
    call c = call_begin("read_fixed");
    node *value = call_input(&c, t);
    if (value && trace_id() && !ty_can_read_fixed(t))
        value = error_null(TY_ERROR_STATE, "a trace can read only an input or a constant, of at most %d elements",
                           FIXED_MAX_ELEMENTS);
    int32_t input = value && trace_id() ? unwritten_input(trace_current(), t) : -1;
    if (value && trace_id()) {
        body_fix(t->cell);
        value = body_unwritten_value(t->cell);
    }
    if (input >= 0) value = fix_input(trace_current(), t, input);
    if (!value) return call_end(&c, error_status());
    ty_dims shape = node_shape(value);
    bool fits = tensor_check_bytes(destination, bytes, &shape, as);
    return call_end(&c, fits ? data_read_as(value, destination, as) : error_status());
}
