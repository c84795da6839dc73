#include "frontend/tensor/body.h"

static _Thread_local body_frame *innermost;

bool body_begin(body_frame *f) {
    static _Atomic uint64_t last_id;
    *f = (body_frame){.id = ++last_id, .depth = innermost ? innermost->depth + 1 : 1, .outer = innermost};
    innermost = f;
    return control_check_depth(f->depth);
}

void body_end(body_frame *f) {
    for (const lifted_cell *l = f->lifted.at; l < f->lifted.at + f->lifted.count; l++) {
        node_release(cell_exchange(l->cell, l->outer));
        l->cell->frame = l->outer_frame;
    }
    innermost = f->outer;
}

void body_free(body_frame *f) {
    for (const lifted_cell *l = f->lifted.at; l < f->lifted.at + f->lifted.count; l++) {
        node_release(l->outer);
        node_release(l->parameter);
        cell_release(l->cell);
    }
    LIST_FREE(&f->lifted);
}

uint64_t body_id(void) { return innermost ? innermost->id : 0; }

/* A number such as ty_int(1) stands for itself, so that it still makes a fixed size in the body. */
static node *stand_in_for(node *outer) {
    if (outer->weak && (node_is_uniform(outer) || outer->op == OP_SIZE)) return outer;
    node *parameter = control_parameter(outer, false, outer->requires_grad);
    if (!parameter) return NULL;
    parameter->weak = outer->weak;
    parameter->blocked_by = outer->blocked_by;
    return parameter;
}

/* The recursion is as deep as the frames. */
static bool lift_into(body_frame *f, cell *c) {
    if (!f || c->frame >= f->id) return true;
    if (!lift_into(f->outer, c)) return false;
    node *parameter = stand_in_for(c->node);
    if (!parameter || !LIST_PUSH(&f->lifted, (lifted_cell){c, c->node, parameter, c->frame, c->growth.length, false}))
        return false;
    cell_retain(c);
    cell_exchange(c, node_retain(parameter)); /* the list takes over the reference to the outer node */
    c->frame = f->id;
    return true;
}

cell *body_lift(cell *c) {
    if (!c || !innermost) return c;
    size_t mark = node_pool_mark();
    bool lifted = lift_into(innermost, c);
    node_pool_drain(mark);
    return lifted ? c : NULL;
}

static lifted_cell *find_lifted(const body_frame *f, const cell *c) {
    for (size_t i = 0; i < f->lifted.count; i++)
        if (f->lifted.at[i].cell == c) return &f->lifted.at[i];
    return NULL;
}

bool body_has_lifted(const cell *c) { return innermost && find_lifted(innermost, c); }

node *body_unwritten_value(const cell *c) {
    node *value = c->node;
    for (const body_frame *f = innermost; f; f = f->outer) {
        const lifted_cell *l = find_lifted(f, c);
        if (l && l->parameter == value) value = l->outer;
    }
    return value;
}

void body_fix(const cell *c) {
    for (const body_frame *f = innermost; f; f = f->outer) {
        lifted_cell *l = find_lifted(f, c);
        if (l) l->is_fixed = true;
    }
}

const node *body_outer_value(const cell *c) {
    const node *value = c->node;
    for (const body_frame *f = innermost; f; f = f->outer) {
        const lifted_cell *l = find_lifted(f, c);
        if (l) value = l->outer;
    }
    return value;
}

bool body_forbids(const char *what) {
    return innermost && !error_false(TY_ERROR_STATE, "in a compiled function, a branch or a loop cannot %s", what);
}
