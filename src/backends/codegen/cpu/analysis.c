#include "backends/codegen/cpu/analysis.h"

#include "base/integers.h"

#define SATURATED ((int64_t)1 << 40)

stride_sets analysis_access(const analysis *s, const kernel_access *access) {
    stride_sets rows = {0}, within = access_strides(s->stage, access);
    if (!access->scratch) return within;
    rows.varies = rows.linear = axes_below(s->kernel->row_axes);
    if (s->rows_interleaved) within.unit = 0;
    if (s->rows_interleaved || s->kernel->scratches[access->number].row_elements <= 1)
        rows.unit = axis_bit(last_axis(rows.varies));
    return strides_of_sum(rows, within);
}

bool analyse_stage(analysis *s, arena *a, const target *t, const vector_costs *costs, const kernel *k,
                   const kernel_stage *stage) {
    *s = (analysis){.kernel = k, .stage = stage, .costs = costs, .values = stage->strides, .fold = stage->reduction};
    s->outer = stage_kept_axes(stage, k->row_axes);
    s->inner = stage_reduced_axes(stage, k->row_axes);
    s->marks = ARENA_NEW(a, bool, stage->value_count);
    if (!s->marks) return false;
    s->lanes = t->vector_bytes / (int)sizeof(float);
    for (const kernel_value *v = stage->values; v < stage->values + stage->value_count; v++)
        if (v->dtype == TY_F64 && v->axes) s->lanes = t->vector_bytes / (int)sizeof(double);
    for (int axis = 0; axis < stage->axis_count; axis++) {
        const kernel_value *extent = &stage->values[stage->axes[axis].extent];
        s->bound[axis] = stage->axes[axis].magnitude > 1 ? stage->axes[axis].magnitude : 1;
        s->size[axis] = extent->kind == VALUE_CONST ? (int64_t)extent->bits : s->bound[axis] - s->bound[axis] / 4;
        if (s->size[axis] < 1) s->size[axis] = 1;
        s->whole_size[axis] = s->size[axis];
    }
    return true;
}

void analysis_narrow(analysis *s, int64_t tile_rows, bool interleaved) {
    for (int axis = 0; axis < s->kernel->row_axes; axis++) {
        int64_t most = axis == s->kernel->row_axes - 1 ? tile_rows : 1;
        if (s->bound[axis] > most) s->bound[axis] = most;
        if (s->size[axis] > most) s->size[axis] = most;
    }
    s->rows_interleaved = interleaved;
}

void analysis_mark(const analysis *s, value_id root) { analysis_mark_until(s, root, NULL); }

void analysis_mark_until(const analysis *s, value_id root, const bool *given) {
    for (value_id id = 0; id < s->stage->value_count; id++) s->marks[id] = id == root;
    if (root == STORES) stage_mark_stores(s->stage, s->marks);
    stage_mark_uses(s->stage, s->marks, given);
}

axis_set analysis_axes_over(const analysis *s, int64_t bound) {
    axis_set axes = 0;
    for (int axis = 0; axis < s->stage->axis_count; axis++)
        if (s->bound[axis] > bound) axes |= axis_bit(axis);
    return axes;
}

static int64_t product_over(const int64_t *extents, axis_set axes) {
    return lesser(axes_volume(extents, axes), SATURATED);
}

int64_t analysis_bound(const analysis *s, axis_set axes) { return product_over(s->bound, axes); }
int64_t analysis_size(const analysis *s, axis_set axes) { return product_over(s->size, axes); }

int64_t analysis_whole_size(const analysis *s, axis_set axes) { return product_over(s->whole_size, axes); }

int analysis_lanes(const analysis *s, int axis) {
    int lanes = axis == NO_AXIS ? 1 : s->lanes;
    while (lanes > 1 && lanes / 2 >= s->bound[axis]) lanes /= 2;
    return lanes;
}

int64_t analysis_work(const analysis *s, value_id root) {
    int64_t work = root == STORES ? s->costs->access_work * s->stage->store_count : 1;
    analysis_mark(s, root);
    for (value_id id = 0; id < s->stage->value_count; id++) {
        const kernel_value *v = &s->stage->values[id];
        if (!s->marks[id] || !s->values[id].varies || s->values[id].linear) continue;
        work += v->kind == VALUE_LOAD ? s->costs->access_work : op_table[v->op].cost;
    }
    return work > 0 ? work : 1;
}

static double load_cost(const analysis *s, stride_sets address, int axis, axis_set transposable) {
    if (!(address.varies & axis_bit(axis))) return s->costs->broadcast;
    if (address.unit & axis_bit(axis)) return s->costs->load;
    if (address.unit & transposable & analysis_axes_over(s, s->costs->short_axis)) return s->costs->transposed_load;
    return s->costs->gather_lane * analysis_lanes(s, axis);
}

double analysis_vector_cost(const analysis *s, value_id root, int axis, axis_set transposable) {
    const vector_costs *c = s->costs;
    double cost = c->loop;
    analysis_mark(s, root);
    for (value_id id = 0; id < s->stage->value_count; id++) {
        const kernel_value *v = &s->stage->values[id];
        if (!s->marks[id] || id == s->fold || !(s->values[id].varies & axis_bit(axis))) continue;
        if (v->kind == VALUE_LOAD) cost += load_cost(s, analysis_access(s, &v->access), axis, transposable);
        if (v->kind == VALUE_OP && !(s->values[id].linear & axis_bit(axis))) cost += c->op * op_table[v->op].cost;
    }
    /* Results lie in the order of the axes, so across many faster ones each lane has a cache line to itself. */
    bool far = axis != NO_AXIS && analysis_bound(s, s->outer & ~axes_below(axis + 1)) > IR_MAX_LANES;
    for (int i = 0; root == STORES && i < s->stage->store_count; i++) {
        bool contiguous = analysis_access(s, &s->stage->stores[i].access).unit & axis_bit(axis);
        cost += contiguous ? c->store : (far ? c->far_scatter_lane : c->scatter_lane) * analysis_lanes(s, axis);
    }
    return cost;
}

double analysis_position_cost(const analysis *s, value_id root, int axis, axis_set transposable) {
    double likely = s->costs->occupancy * (double)s->bound[axis], used = likely < s->lanes ? likely : s->lanes;
    return analysis_vector_cost(s, root, axis, transposable) / used;
}

axis_list analysis_order(const analysis *s, value_id root, axis_set axes) {
    int best = NO_AXIS;
    double least = 0;
    for (int axis = 0; axis < s->stage->axis_count; axis++) {
        if (!(axes & axis_bit(axis))) continue;
        double cost = analysis_position_cost(s, root, axis, axes);
        if (best != NO_AXIS && cost > least) continue;
        best = axis;
        least = cost;
    }
    return axes_ending_with(axes, best);
}
