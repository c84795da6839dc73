#include "frontend/tensor/transform_frame.h"

#include "lazy/ops/arith.h"
#include "lazy/ops/literal.h"

static _Thread_local transform_frame *innermost;
atomic_int transform_open_count;

const transform_frame *transform_own_frame(void) { return innermost; }

static const transform_frame *innermost_branch(void) {
    const transform_frame *f = transform_innermost();
    while (f && !f->active) f = f->outer;
    return f;
}

bool transform_begin(transform_frame *f) {
    static _Atomic uint64_t last_id;
    const transform_frame *around = f->active ? innermost_branch() : NULL;
    if (around) f->active = node_binary(OP_AND, around->active, f->active);
    f->id = ++last_id;
    f->outer = innermost;
    f->depth = innermost ? innermost->depth + 1 : 1;
    innermost = f;
    transform_open_count++;
    if (around && !f->active) return false;
    return f->depth <= TRANSFORM_MAX_DEPTH ||
           error_false(TY_ERROR_ARGUMENT, "transforms nest deeper than the limit of %d", TRANSFORM_MAX_DEPTH);
}

void transform_end(transform_frame *f) {
    innermost = f->outer;
    transform_open_count--;
}

const transform_frame *transform_mapping(const transform_frame *f) {
    while (f && !f->batch.id) f = f->outer;
    return f;
}

bool transform_differentiates(void) {
    const transform_frame *f = transform_innermost();
    while (f && (f->batch.id || f->active)) f = f->outer;
    return f != NULL;
}

bool transform_allows_write(const cell *c, const node *value) {
    const transform_frame *f = transform_innermost();
    if (!f || c->trace) return true;
    const transform_frame *branch = innermost_branch();
    if (branch && c->frame < branch->id)
        return error_false(TY_ERROR_STATE, "under vmap, a branch or a loop that samples take differently cannot draw "
                                           "random numbers, or write to a tensor from outside it");
    while (f->outer) f = f->outer;
    return !value->traced || c->frame >= f->id ||
           error_false(TY_ERROR_STATE, "under vmap, a value that differs between samples cannot be written to a tensor "
                                       "from outside the body; return it");
}

bool transform_allows_draw(void) {
    for (const transform_frame *f = transform_mapping(transform_innermost()); f; f = transform_mapping(f->outer))
        if (f->randomness == TY_RANDOMNESS_ERROR)
            return error_false(TY_ERROR_STATE, "under vmap, a random draw needs the option `randomness`, which says "
                                               "whether the samples get the same numbers or different ones");
    return true;
}

/* The stream scrambles its seed, so seeds that differ at all give unrelated numbers. */
node *transform_seed(node *seed) {
    for (const transform_frame *f = transform_mapping(transform_innermost()); f; f = transform_mapping(f->outer)) {
        if (f->randomness != TY_RANDOMNESS_DIFFERENT) continue;
        node *scaled = node_binary(OP_MUL, arith_offset(seed, 1), node_const(0x2545f4914f6cdd1d, &TY_SCALAR, TY_I64));
        node *position = batch_sample(&f->batch, node_iota(&TY_DIMS(f->batch.size)));
        seed = node_binary(OP_ADD, scaled, position);
    }
    return seed;
}

node *transform_guard_value(const cell *c, node *value) {
    const transform_frame *branch = value && value->requires_grad && node_grad_mode() ? innermost_branch() : NULL;
    if (!branch || c->frame >= branch->id) return value;
    return arith_where(branch->active, value, node_marker(OP_DETACH, value));
}

node *transform_guard_index(node *index, sym low) {
    const transform_frame *branch = index ? innermost_branch() : NULL;
    if (!branch) return index;
    index = node_cast(index, TY_I64);
    return arith_where(branch->active, index, literal_size(index, low));
}

node *transform_guard_condition(node *goes_on) {
    const transform_frame *branch = innermost_branch();
    return branch ? node_binary(OP_AND, branch->active, goes_on) : goes_on;
}
