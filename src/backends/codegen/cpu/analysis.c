/* Costs are in cycles, as a guess: only their order matters. */
#include "backends/codegen/cpu/analysis.h"

#define SATURATED ((int64_t)1 << 40)
#define TRANSPOSED_LOAD_COST 5.0
#define GATHER_LANE_COST 0.75
#define SCATTER_LANE_COST 1.5
#define FAR_LANE_COST 6.0

static bool is_one(const analysis *s, value_id id) {
    return s->stage->values[id].kind == VALUE_CONST && s->stage->values[id].bits == 1;
}

static stride_sets strides_of_sum(stride_sets a, stride_sets b) {
    uint32_t uneven = (a.varies & ~a.linear) | (b.varies & ~b.linear), varies = a.varies | b.varies;
    return (stride_sets){varies, varies & ~uneven, (a.unit & ~b.varies) | (b.unit & ~a.varies)};
}

static stride_sets strides_of_op(const analysis *s, const kernel_value *v) {
    stride_sets of[3] = {{0}};
    for (int i = 0; i < op_table[v->op].arity; i++) of[i] = s->values[v->operands[i]];
    stride_sets result = {of[0].varies | of[1].varies | of[2].varies, 0, 0};
    if (op_is(v->op, OP_CLASS_REDUCE)) return (stride_sets){s->outer, 0, 0};
    if (v->dtype != TY_I64) return result;
    if (v->op == OP_SUB) of[1].unit = 0;
    if (v->op == OP_ADD || v->op == OP_SUB) return strides_of_sum(of[0], of[1]);
    if (v->op == OP_MUL && !(of[0].varies && of[1].varies)) result.linear = of[0].linear | of[1].linear;
    return result;
}

stride_sets analysis_access(const analysis *s, const kernel_access *access) {
    stride_sets address = {0};
    bool spread = access->scratch && s->rows_interleaved;
    if (access->scratch && s->kernel->row_axes > 0) {
        address.varies = address.linear = axes_below(s->kernel->row_axes);
        if (spread || s->kernel->scratches[access->number].row_elements <= 1)
            address.unit = axis_bit(s->kernel->row_axes - 1);
    }
    for (int i = 0; i < access->term_count; i++) {
        stride_sets term = s->values[access->terms[i].index];
        if (spread || !is_one(s, access->terms[i].stride)) term.unit = 0;
        address = strides_of_sum(address, term);
    }
    return address;
}

static void find_strides(analysis *s) {
    for (value_id id = 0; id < s->stage->value_count; id++) {
        const kernel_value *v = &s->stage->values[id];
        stride_sets *result = &s->values[id];
        if (v->kind == VALUE_AXIS) result->varies = result->linear = result->unit = axis_bit(v->number);
        if (v->kind == VALUE_OP) *result = strides_of_op(s, v);
        if (v->kind != VALUE_LOAD) continue;
        result->varies = analysis_access(s, &v->access).varies;
        if (v->operands[0] != NO_VALUE) result->varies |= s->values[v->operands[0]].varies;
    }
}

bool analyse_stage(analysis *s, arena *a, const target *t, const kernel *k, const kernel_stage *stage) {
    *s = (analysis){.kernel = k, .stage = stage, .fold = NO_VALUE, .lanes = t->vector_bytes / (int)sizeof(float)};
    s->outer = axes_below(stage->outer_count);
    s->inner = axes_below(stage->axis_count) & ~s->outer;
    if (stage->sums_rows) {
        s->outer &= ~axis_bit(k->row_axes - 1);
        s->inner |= axis_bit(k->row_axes - 1);
    }
    s->values = ARENA_NEW(a, stride_sets, stage->value_count);
    s->marks = ARENA_NEW(a, bool, stage->value_count);
    if (!s->values || !s->marks) return false;
    for (value_id id = 0; id < stage->value_count; id++) {
        const kernel_value *v = &stage->values[id];
        if (v->kind == VALUE_OP && !op_is(v->op, OP_CLASS_ELEMENTWISE)) s->fold = id;
        if (v->dtype == TY_F64 && v->axes) s->lanes = t->vector_bytes / (int)sizeof(double);
    }
    for (int axis = 0; axis < stage->axis_count; axis++) {
        const kernel_value *extent = &stage->values[stage->axes[axis].extent];
        s->bound[axis] = stage->axes[axis].magnitude > 1 ? stage->axes[axis].magnitude : 1;
        s->size[axis] = extent->kind == VALUE_CONST ? (int64_t)extent->bits : s->bound[axis] - s->bound[axis] / 4;
        if (s->size[axis] < 1) s->size[axis] = 1;
        s->whole_size[axis] = s->size[axis];
    }
    find_strides(s);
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

static void mark_terms(const analysis *s, const kernel_access *access) {
    for (int i = 0; i < access->term_count; i++) s->marks[access->terms[i].index] = true;
}

void analysis_mark(const analysis *s, value_id root) { analysis_mark_until(s, root, NULL); }

void analysis_mark_until(const analysis *s, value_id root, const bool *given) {
    for (value_id id = 0; id < s->stage->value_count; id++) s->marks[id] = id == root;
    for (int i = 0; root == STORES && i < s->stage->store_count; i++) {
        s->marks[s->stage->stores[i].value] = true;
        mark_terms(s, &s->stage->stores[i].access);
    }
    for (value_id id = s->stage->value_count - 1; id >= 0; id--) {
        const kernel_value *v = &s->stage->values[id];
        if (!s->marks[id] || id == s->fold || (given && given[id])) continue;
        if (v->kind == VALUE_LOAD) mark_terms(s, &v->access);
        if (v->kind == VALUE_LOAD && v->operands[0] != NO_VALUE) s->marks[v->operands[0]] = true;
        for (int i = 0; v->kind == VALUE_OP && i < op_table[v->op].arity; i++) s->marks[v->operands[i]] = true;
    }
}

bool analysis_factors(const analysis *s, value_id factors[2]) {
    if (s->fold == NO_VALUE) return false;
    const kernel_value *sum = &s->stage->values[s->fold], *product = &s->stage->values[sum->operands[0]];
    if (sum->op != OP_SUM || !dtype_is_float(sum->dtype)) return false;
    if (product->kind != VALUE_OP || product->op != OP_MUL) return false;
    factors[0] = product->operands[0];
    factors[1] = product->operands[1];
    return true;
}

static int64_t product_over(const int64_t *factors, uint32_t axes) {
    int64_t product = 1;
    for (int axis = 0; axis < KERNEL_MAX_AXES; axis++)
        if (axes & axis_bit(axis)) product = factors[axis] > SATURATED / product ? SATURATED : product * factors[axis];
    return product;
}

int64_t analysis_bound(const analysis *s, uint32_t axes) { return product_over(s->bound, axes); }
int64_t analysis_size(const analysis *s, uint32_t axes) { return product_over(s->size, axes); }

int64_t analysis_whole_size(const analysis *s, uint32_t axes) { return product_over(s->whole_size, axes); }

int analysis_lanes(const analysis *s, int axis) {
    int lanes = axis == NO_AXIS ? 1 : s->lanes;
    while (lanes > 1 && lanes / 2 >= s->bound[axis]) lanes /= 2;
    return lanes;
}

int analysis_paired_lanes(const analysis *s, int axis) {
    int lanes = analysis_lanes(s, axis);
    return axis != NO_AXIS && s->size[axis] >= (int64_t)8 * lanes && 2 * lanes <= IR_MAX_LANES ? 2 * lanes : lanes;
}

int64_t analysis_work(const analysis *s, value_id root) {
    int64_t work = root == STORES ? 2 * (int64_t)s->stage->store_count : 1;
    analysis_mark(s, root);
    for (value_id id = 0; id < s->stage->value_count; id++) {
        const kernel_value *v = &s->stage->values[id];
        if (!s->marks[id] || !s->values[id].varies || s->values[id].linear) continue;
        work += v->kind == VALUE_LOAD ? 2 : op_table[v->op].cost;
    }
    return work > 0 ? work : 1;
}

static double load_cost(const analysis *s, stride_sets address, int axis, uint32_t turnable) {
    if (!(address.varies & axis_bit(axis))) return 0.25;
    if (address.unit & axis_bit(axis)) return 1;
    for (int other = 0; other < s->stage->axis_count; other++)
        if (address.unit & turnable & axis_bit(other) && s->bound[other] > 4) return TRANSPOSED_LOAD_COST;
    return GATHER_LANE_COST * analysis_lanes(s, axis);
}

double analysis_vector_cost(const analysis *s, value_id root, int axis, uint32_t turnable) {
    double cost = 0.5;
    analysis_mark(s, root);
    for (value_id id = 0; id < s->stage->value_count; id++) {
        const kernel_value *v = &s->stage->values[id];
        if (!s->marks[id] || id == s->fold || !(s->values[id].varies & axis_bit(axis))) continue;
        if (v->kind == VALUE_LOAD) cost += load_cost(s, analysis_access(s, &v->access), axis, turnable);
        if (v->kind == VALUE_OP && !(s->values[id].linear & axis_bit(axis))) cost += 0.5 * op_table[v->op].cost;
    }
    /* Results lie in the order of the axes, so across many faster ones each lane has a cache line to itself. */
    bool far = axis != NO_AXIS && analysis_bound(s, s->outer & ~axes_below(axis + 1)) > IR_MAX_LANES;
    for (int i = 0; root == STORES && i < s->stage->store_count; i++) {
        bool contiguous = analysis_access(s, &s->stage->stores[i].access).unit & axis_bit(axis);
        cost += contiguous ? 1 : (far ? FAR_LANE_COST : SCATTER_LANE_COST) * analysis_lanes(s, axis);
    }
    return cost;
}

double analysis_position_cost(const analysis *s, value_id root, int axis, uint32_t turnable) {
    double likely = 0.7 * (double)s->bound[axis], used = likely < s->lanes ? likely : s->lanes;
    return analysis_vector_cost(s, root, axis, turnable) / used;
}

axis_list analysis_order(const analysis *s, value_id root, uint32_t axes) {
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
