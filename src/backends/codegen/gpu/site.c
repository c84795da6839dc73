#include "backends/codegen/gpu/site.h"

#define MOST_LANES 8
/* Along a shorter axis, vectors would be mostly padding. */
#define SHORTEST_VECTOR_AXIS 16

/* The elements that are accessed densely along one axis, and the widest of them. */
typedef struct tally {
    double elements;
    int element_bytes;
} tally;

static void count_access(tally *t, const kernel_stage *stage, const kernel_access *access, const kernel_value *v,
                         axis_set varying, int axis) {
    if (!access_is_dense(stage, access, axis)) return;
    t->elements += (double)stage_volume(stage, varying);
    t->element_bytes = (int)greater(t->element_bytes, (int64_t)dtype_size(v->dtype));
}

static tally tally_loads(const kernel_stage *stage, const bool *uses, int axis) {
    tally t = {0};
    for (value_id id = 0; id < stage->value_count; id++) {
        const kernel_value *v = &stage->values[id];
        if (v->kind == VALUE_LOAD && (!uses || uses[id])) count_access(&t, stage, &v->access, v, v->axes, axis);
    }
    return t;
}

static tally tally_stores(const kernel_stage *stage, int axis) {
    tally t = {.element_bytes = tally_loads(stage, NULL, axis).element_bytes};
    for (int i = 0; i < stage->store_count; i++)
        count_access(&t, stage, &stage->stores[i].access, &stage->values[stage->stores[i].value], 0, axis);
    return t;
}

static grain best_grain(const kernel_stage *stage, const tally *tallies) {
    int best = NO_AXIS;
    for (int axis = 0; axis < stage->axis_count; axis++) {
        if (tallies[axis].elements == 0) continue;
        bool tied = best != NO_AXIS && tallies[axis].elements == tallies[best].elements;
        if (best == NO_AXIS || tallies[axis].elements > tallies[best].elements ||
            (tied && stage->axes[axis].magnitude >= stage->axes[best].magnitude))
            best = axis;
    }
    if (best == NO_AXIS) return (grain){NO_AXIS, 1, 1};
    int bytes = tallies[best].element_bytes;
    bool is_short = stage->axes[best].magnitude < SHORTEST_VECTOR_AXIS;
    return (grain){best, is_short ? 1 : gpu_clamp(GPU_VECTOR_BYTES / bytes, 1, MOST_LANES), bytes};
}

grain grain_of_loads(const kernel_stage *stage, const bool *uses, axis_set among) {
    tally tallies[KERNEL_MAX_AXES] = {{0}};
    for (int axis = 0; axis < stage->axis_count; axis++)
        if (among & axis_bit(axis)) tallies[axis] = tally_loads(stage, uses, axis);
    return best_grain(stage, tallies);
}

grain grain_of_stores(const kernel_stage *stage, axis_set among) {
    tally tallies[KERNEL_MAX_AXES] = {{0}};
    for (int axis = 0; axis < stage->axis_count; axis++)
        if (among & axis_bit(axis)) tallies[axis] = tally_stores(stage, axis);
    return best_grain(stage, tallies);
}

bool site_start(site *s, gpu_builder *b, const kernel_stage *stage) {
    *s = (site){.builder = b, .f = b->f, .stage = stage, .free = axes_below(stage->axis_count)};
    if (!point_start(&s->point, b->f, &b->target, b->kernel, stage)) return false;
    s->point.scratches = b->scratches;
    s->present = ir_bool(b->f, true);
    for (int axis = 0; axis < stage->axis_count; axis++) {
        s->point.positions[axis] = ir_int(b->f, 0);
        s->extents[axis] = point_extent(&s->point, axis);
    }
    return true;
}

void site_fix(site *s, int axis, ir_value position) {
    s->free &= ~axis_bit(axis);
    s->point.positions[axis] = position;
}

bool *site_uses(const site *s, value_id id) {
    bool *uses = ARENA_NEW(&s->f->memory, bool, s->stage->value_count);
    if (!uses) return NULL;
    uses[id] = true;
    stage_mark_uses(s->stage, uses, NULL);
    return uses;
}

static const window *window_on(const site *s, axis_set axes) {
    for (int i = 0; axes && i < WINDOW_COUNT; i++)
        if (s->windows[i].axes == axes) return &s->windows[i];
    return NULL;
}

bool span_can_pad(const site *s, span over) { return !window_on(s, over.axes) || over.axes == axis_bit(over.fastest); }

span span_along(const site *s, axis_set axes, grain g) {
    span over = {axes & s->free, g.axis, g.lanes};
    return over.axes & axis_bit(g.axis) && span_can_pad(s, over) ? over : (span){over.axes, last_axis(over.axes), 1};
}

static bool is_multiple(const ir_function *f, ir_value x, int power_of_two) {
    return ir_at(f, x)->range.zeros >= __builtin_ctz((unsigned)power_of_two);
}

static ir_value padded_extent(const site *s, span over, int axis) {
    ir_value extent = s->extents[axis];
    return axis != over.fastest || is_multiple(s->f, extent, over.padding) ? extent
                                                                           : ir_round_up(s->f, extent, over.padding);
}

ir_value span_size(const site *s, span over) {
    ir_value size = ir_int(s->f, 1);
    for (int axis = 0; axis < s->stage->axis_count; axis++)
        if (over.axes & axis_bit(axis)) size = ir_mul(s->f, size, padded_extent(s, over, axis));
    const window *w = window_on(s, over.axes);
    if (!w) return size;
    return ir_with_int(s->f, OP_MAX, ir_with_int(s->f, OP_MIN, ir_sub(s->f, size, w->origin), w->size), 0);
}

int64_t span_volume(const site *s, span over) {
    const window *w = window_on(s, over.axes);
    return lesser(stage_volume(s->stage, over.axes), w ? w->size : MOST_VOLUME);
}

ir_value span_enter(const site *s, point *p, span over, ir_value index, int lanes) {
    ir_function *f = s->f;
    ir_value exists = ir_less(f, index, span_size(s, over));
    const window *w = window_on(s, over.axes);
    if (w) index = ir_add(f, w->origin, index);
    axis_set rest = over.axes;
    for (int axis = over.fastest; axis != NO_AXIS; axis = last_axis(rest)) {
        rest &= ~axis_bit(axis);
        ir_value position = rest ? gpu_peel(f, &index, padded_extent(s, over, axis)) : index;
        p->positions[axis] = position;
        if (axis != over.fastest) continue;
        ir_value extent = s->extents[axis];
        if (lanes < over.padding && !is_multiple(f, extent, over.padding))
            exists = ir_both(f, exists, ir_less(f, position, extent));
        if (lanes == 1) continue;
        p->vector_axis = axis;
        p->lanes = lanes;
        p->active =
            is_multiple(f, extent, lanes) ? IR_NONE : ir_with_int(f, OP_MIN, ir_sub(f, extent, position), lanes);
    }
    return exists;
}
