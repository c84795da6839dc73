#include "backends/codegen/cpu/windows.h"

#include <stdlib.h>

/* Whether the axes of no greater stride reach past one step of this one. */
static bool overlaps(const analysis *s, const windows *w, axis_set axes, int axis) {
    int64_t span = 1;
    for (int other = 0; other < s->stage->axis_count; other++)
        if (other != axis && axes & axis_bit(other) && llabs(w->strides[other]) <= llabs(w->strides[axis]))
            span += (s->size[other] - 1) * llabs(w->strides[other]);
    return span > llabs(w->strides[axis]);
}

windows windows_find(const analysis *s, int side, axis_set axes) {
    const kernel_factor *factor = &s->stage->contraction.factors[side];
    windows w = {.load = &s->stage->values[factor->stored]};
    if (factor->stored == factor->value || factor->scale != NO_VALUE || !dtype_is_float(factor->dtype)) return w;
    if (w.load->kind != VALUE_LOAD || w.load->operands[0] != NO_VALUE || w.load->access.scratch) return w;
    for (const kernel_term *term = w.load->access.terms; term < w.load->access.terms + w.load->access.term_count;
         term++) {
        const kernel_value *index = &s->stage->values[term->index], *stride = &s->stage->values[term->stride];
        if (index->kind != VALUE_AXIS || stride->kind != VALUE_CONST) return w;
        w.strides[index->number] = (int64_t)stride->bits;
    }
    int64_t widest = 0;
    for (int axis = 0; axis < s->stage->axis_count; axis++) {
        if (!(axes & axis_bit(axis))) continue;
        if (s->stage->values[s->stage->axes[axis].extent].kind != VALUE_CONST) return w;
        if (overlaps(s, &w, axes, axis)) widest = greater(widest, llabs(w.strides[axis]));
    }
    for (int axis = 0; widest && axis < s->stage->axis_count; axis++)
        if (llabs(w.strides[axis]) <= widest) w.run |= axes & axis_bit(axis);
    return w;
}

int64_t windows_span(const windows *w, const int64_t *counts) {
    int64_t span = 1;
    for (int axis = 0; axis < KERNEL_MAX_AXES; axis++)
        if (w->run & axis_bit(axis)) span += (counts[axis] - 1) * llabs(w->strides[axis]);
    return span;
}

static ir_value lowest_position(ir_function *f, const windows *w, const region *r, int axis) {
    return w->strides[axis] < 0 ? ir_add(f, r->first[axis], ir_with_int(f, OP_SUB, r->count[axis], 1)) : r->first[axis];
}

void windows_lay_out(ir_function *f, const windows *w, const region *r, axis_set axes, view *v) {
    for (int axis = 0; axis < KERNEL_MAX_AXES; axis++) {
        if (!(w->run & axes & axis_bit(axis))) continue;
        v->strides[axis] = ir_int(f, w->strides[axis]);
        v->base = ir_offset(f, v->base, ir_with_int(f, OP_MUL, lowest_position(f, w, r, axis), -w->strides[axis]));
    }
}

static void widen_at(const point *p, ir_value from, ir_value to, ir_value at, int lanes) {
    ir_value narrow = ir_load(p->f, ir_offset(p->f, from, at), lanes, IR_NONE, IR_NONE);
    ir_store(p->f, ir_offset(p->f, to, at), arithmetic_cast(p->f, p->target, narrow, ir_dtype(p->f, to)), IR_NONE);
}

void windows_widen(const windows *w, point p, const region *r, axis_set axes, const view *into, int lanes) {
    ir_function *f = p.f;
    axis_list others = axes_in(axes & ~w->run);
    ir_value span = ir_int(f, 1);
    region_enter(&p, r, &others);
    for (int axis = 0; axis < KERNEL_MAX_AXES; axis++) {
        if (!(w->run & axis_bit(axis))) continue;
        p.positions[axis] = lowest_position(f, w, r, axis);
        span =
            ir_add(f, span, ir_with_int(f, OP_MUL, ir_with_int(f, OP_SUB, r->count[axis], 1), llabs(w->strides[axis])));
    }
    ir_value from = point_address(&p, &w->load->access), to = view_address(&p, into);
    ir_value whole = ir_sub(f, span, ir_with_int(f, OP_REM, span, lanes));
    widen_at(&p, from, to, ir_loop(f, ir_int(f, 0), whole, ir_int(f, lanes)), lanes);
    ir_end(f);
    widen_at(&p, from, to, ir_loop(f, whole, span, ir_int(f, 1)), 1);
    ir_end(f);
    region_leave(&p, &others);
}
