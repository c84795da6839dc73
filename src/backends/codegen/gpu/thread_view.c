#include "backends/codegen/gpu/thread_view.h"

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

static vector_axis best_vector_axis(const gpu_order *order, const kernel_stage *stage, const tally *tallies) {
    int best = NO_AXIS;
    for (int axis = 0; axis < stage->axis_count; axis++) {
        if (tallies[axis].elements == 0) continue;
        bool tied = best != NO_AXIS && tallies[axis].elements == tallies[best].elements;
        if (best == NO_AXIS || tallies[axis].elements > tallies[best].elements ||
            (tied && stage->axes[axis].magnitude >= stage->axes[best].magnitude))
            best = axis;
    }
    if (best == NO_AXIS) return NO_VECTORS;
    int bytes = tallies[best].element_bytes;
    bool is_short = stage->axes[best].magnitude < order->vector_extent;
    return (vector_axis){best, is_short ? 1 : gpu_clamp(GPU_VECTOR_BYTES / bytes, 1, order->max_lanes), bytes};
}

vector_axis vector_axis_of_loads(const gpu_order *order, const kernel_stage *stage, const bool *uses, axis_set among) {
    tally tallies[KERNEL_MAX_AXES] = {{0}};
    for (int axis = 0; axis < stage->axis_count; axis++)
        if (among & axis_bit(axis)) tallies[axis] = tally_loads(stage, uses, axis);
    return best_vector_axis(order, stage, tallies);
}

vector_axis vector_axis_of_stores(const gpu_order *order, const kernel_stage *stage, axis_set among) {
    tally tallies[KERNEL_MAX_AXES] = {{0}};
    for (int axis = 0; axis < stage->axis_count; axis++)
        if (among & axis_bit(axis)) tallies[axis] = tally_stores(stage, axis);
    return best_vector_axis(order, stage, tallies);
}

double most_positions(const kernel_stage *stage, axis_set axes) {
    double count = 1;
    for (int axis = 0; axis < stage->axis_count; axis++) {
        const kernel_value *extent = &stage->values[stage->axes[axis].extent];
        if (axes & axis_bit(axis))
            count *= (double)(extent->kind == VALUE_CONST ? (int64_t)extent->bits : stage->axes[axis].magnitude);
    }
    return count;
}

bool thread_view_start(thread_view *tv, gpu_builder *b, const kernel_stage *stage) {
    *tv = (thread_view){.builder = b, .f = b->f, .stage = stage, .free = axes_below(stage->axis_count)};
    if (!point_start(&tv->point, b->f, &b->target, b->kernel, stage)) return false;
    tv->point.scratches = b->scratches;
    tv->present = ir_bool(b->f, true);
    for (int axis = 0; axis < stage->axis_count; axis++) {
        tv->point.positions[axis] = ir_int(b->f, 0);
        tv->extents[axis] = point_extent(&tv->point, axis);
    }
    return true;
}

bool gpu_begin_stage(gpu_builder *b, thread_view *tv, const kernel_stage *stage, const char *schedule, int threads) {
    if (!gpu_begin(b, schedule, threads) || !thread_view_start(tv, b, stage)) return false;
    const kernel *k = b->kernel;
    for (int i = 0; i < k->scratch_count; i++) {
        scratch_view *scratch = &b->scratches[i];
        ir_value elements = ir_int(b->f, k->scratches[i].row_elements);
        for (int axis = k->row_axes - 1; axis >= 0; axis--) {
            scratch->rows.strides[axis] = elements;
            elements = ir_mul(b->f, elements, tv->extents[axis]);
        }
        scratch->rows.base = gpu_workspace(b, k->scratches[i].dtype, elements);
        scratch->stride = ir_int(b->f, 1);
    }
    return true;
}

void thread_view_fix(thread_view *tv, int axis, ir_value position) {
    tv->free &= ~axis_bit(axis);
    tv->point.positions[axis] = position;
}

void point_load_scalars(point *p) {
    for (value_id id = 0; id < p->stage->value_count && p->substitute_count < POINT_MAX_SUBSTITUTES / 2; id++) {
        const kernel_value *v = &p->stage->values[id];
        if (v->kind == VALUE_LOAD && !v->axes && !v->access.scratch) point_substitute(p, id, point_value(p, id), NULL);
    }
}

bool *thread_view_uses(const thread_view *tv, value_id id) {
    bool *uses = ARENA_NEW(&tv->f->memory, bool, tv->stage->value_count);
    if (!uses) return NULL;
    uses[id] = true;
    stage_mark_uses(tv->stage, uses, NULL);
    return uses;
}

flat_axes flatten_axes(const thread_view *tv, axis_set axes, vector_axis along) {
    flat_axes over = {axes & tv->free, along.axis, along.lanes};
    return over.axes & axis_bit(along.axis) ? over : (flat_axes){over.axes, last_axis(over.axes), 1};
}

static bool is_multiple(const ir_function *f, ir_value x, int power_of_two) {
    return ir_at(f, x)->range.zeros >= __builtin_ctz((unsigned)power_of_two);
}

static ir_value padded_extent(const thread_view *tv, flat_axes over, int axis) {
    ir_value extent = tv->extents[axis];
    return axis != over.fastest || is_multiple(tv->f, extent, over.padding) ? extent
                                                                            : ir_round_up(tv->f, extent, over.padding);
}

ir_value flat_size(const thread_view *tv, flat_axes over) {
    ir_value size = ir_int(tv->f, 1);
    for (int axis = 0; axis < tv->stage->axis_count; axis++)
        if (over.axes & axis_bit(axis)) size = ir_mul(tv->f, size, padded_extent(tv, over, axis));
    return size;
}

int64_t flat_volume(const thread_view *tv, flat_axes over) { return stage_volume(tv->stage, over.axes); }

ir_value flat_enter(const thread_view *tv, point *p, flat_axes over, ir_value index, int lanes) {
    ir_function *f = tv->f;
    ir_value exists = ir_less(f, index, flat_size(tv, over));
    axis_set rest = over.axes;
    for (int axis = over.fastest; axis != NO_AXIS; axis = last_axis(rest)) {
        rest &= ~axis_bit(axis);
        ir_value position = rest ? gpu_peel(f, &index, padded_extent(tv, over, axis)) : index;
        p->positions[axis] = position;
        if (axis != over.fastest) continue;
        ir_value extent = tv->extents[axis];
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

ir_value value_or_zeros(const point *p, value_id id, ty_dtype dtype, ir_value exists) {
    ir_function *f = p->f;
    ir_value zeros = ir_const(f, ir_vector(dtype, p->lanes), 0), held = ir_variable(f, zeros);
    ir_if(f, exists);
    ir_value value = arithmetic_cast(f, p->target, point_value(p, id), dtype);
    ir_set(f, held, p->active ? ir_select(f, point_mask(p), value, zeros) : value);
    ir_end(f);
    return ir_get(f, held);
}
