/* Whether a kernel suits `flash`, and its engine, splits and tiles. The first three decide the order of sums, as does
 * the step of an online softmax, so they follow from magnitudes. */
#include "backends/codegen/gpu/flash.h"
#include "schedule/kernel/rows.h"

bool flash_is_linear_comparison(const flash_stage *p, value_id id) {
    const kernel_stage *stage = p->view.stage;
    const kernel_value *v = &stage->values[id];
    if (!value_is_op(v, OP_LT) && !value_is_op(v, OP_LE)) return false;
    stride_sets both = strides_of_sum(stage->strides[v->operands[0]], stage->strides[v->operands[1]]);
    return both.linear == both.varies && both.varies & p->columns.axes;
}

/* Whether registers can stand in for the stage's loads of columns. Two more substitutes are the sum and the shift. */
static bool has_room_for_substitutes(const flash_stage *p) {
    int count = 2;
    for (value_id id = 0; id < p->view.stage->value_count; id++) {
        const kernel_value *v = &p->view.stage->values[id];
        if (v->kind == VALUE_LOAD && access_has_columns(&v->access) && !value_loads_columns(v)) return false;
        count += value_loads_columns(v) || flash_is_linear_comparison(p, id);
    }
    return count <= POINT_MAX_SUBSTITUTES;
}

static bool loads_columns(const kernel_stage *stage, value_id id, bool *uses) {
    for (value_id i = 0; i < stage->value_count; i++) uses[i] = i == id;
    stage_mark_uses(stage, uses, NULL);
    for (value_id i = 0; i <= id; i++)
        if (uses[i] && value_loads_columns(&stage->values[i])) return true;
    return false;
}

static axis_set varies(const flash_stage *p, value_id id) { return p->view.stage->strides[id].varies; }

/* Finds the stage's factors. Gives whether it is a GEMM of the form that flash.h describes. */
static bool find_factors(flash *x, flash_stage *p, bool *uses) {
    const kernel_stage *stage = p->view.stage;
    if (!stage_contracts_floats(stage)) return false;
    value_id a = stage->contraction.factors[0].value, b = stage->contraction.factors[1].value;
    bool swap = p->role == ROLE_REDUCER ? loads_columns(stage, b, uses) : varies(p, a) & p->columns.axes;
    p->of_rows = (flash_factor){.value = swap ? b : a, .scale = NO_VALUE};
    p->of_columns = (flash_factor){.value = swap ? a : b, .scale = NO_VALUE};
    x->row_axes &= ~varies(p, p->of_columns.value);
    if (loads_columns(stage, p->of_columns.value, uses)) return false;
    return !(varies(p, p->of_rows.value) & (p->role == ROLE_REDUCER ? p->features.axes : p->columns.axes));
}

static flat_axes row_major(axis_set axes) { return (flat_axes){axes, last_axis(axes), 1}; }

static bool classify_stage(flash *x, flash_stage *p, bool *uses) {
    const kernel_stage *stage = p->view.stage;
    const struct gpu_flash_order *t = &x->builder->order->flash;
    if (p->role == ROLE_PLAIN) return true;
    if (stage_volume(stage, p->columns.axes) < t->min_side || !has_room_for_substitutes(p)) return false;
    if (stage->kind == STAGE_MAP) return true;
    p->features =
        row_major(axes_below(stage->axis_count) & ~axes_below(x->builder->kernel->row_axes) & ~p->columns.axes);
    if (p->role == ROLE_REDUCER && !p->features.axes) return !op_gives_positions(stage->values[stage->reduction].op);

    ty_dtype dtype = stage_accumulator(stage);
    if (!find_factors(x, p, uses) || (x->dtype != TY_BOOL && x->dtype != dtype)) return false;
    if (stage_volume(stage, p->features.axes) > t->max_width / (dtype == TY_F64 ? 2 : 1)) return false;
    x->dtype = dtype;
    p->is_gemm = true;
    p->width = (int)rounded_up(greater((int64_t)most_positions(stage, p->features.axes), 1), 16);
    return true;
}

static value_id narrow_float_under(const kernel_stage *stage, value_id id) {
    const kernel_value *v = &stage->values[id];
    return value_is_op(v, OP_CAST) && dtype_is_narrow_float(stage->values[v->operands[0]].dtype) ? v->operands[0]
                                                                                                 : NO_VALUE;
}

/* The factor as widen(value) or widen(value) * scale, with a narrow float as the value; or else as it is. */
static flash_factor narrowed(const flash_stage *p, flash_factor factor) {
    const kernel_stage *stage = p->view.stage;
    const kernel_value *v = &stage->values[factor.value];
    value_id narrow = narrow_float_under(stage, factor.value);
    if (narrow != NO_VALUE) return (flash_factor){.value = narrow, .scale = NO_VALUE};
    for (int i = 0; i < 2 && value_is_op(v, OP_MUL); i++) {
        narrow = narrow_float_under(stage, v->operands[i]);
        if (narrow != NO_VALUE && !(varies(p, v->operands[!i]) & p->features.axes))
            return (flash_factor){.value = narrow, .scale = v->operands[!i]};
    }
    return factor;
}

/* Beside inputs in half precision, a relaxed kernel's weights may be rounded to that too; or to tf32, if only some of
 * its inputs are narrow. */
static void choose_engine(flash *x) {
    const gpu_builder *b = x->builder;
    flash_stage *const end = x->stages + b->kernel->stage_count;
    unsigned dtypes = 0, halves = 1U << TY_F16 | 1U << TY_BF16;
    for (const flash_stage *p = x->stages; p < end; p++) {
        if (!p->is_gemm) continue;
        dtypes |= 1U << p->view.stage->values[narrowed(p, p->of_columns).value].dtype;
        if (p->role != ROLE_REDUCER) dtypes |= 1U << p->view.stage->values[narrowed(p, p->of_rows).value].dtype;
    }
    bool may_round = b->kernel->relaxed && x->dtype == TY_F32 && dtypes & halves;
    ty_dtype source = may_round && !(dtypes & (dtypes - 1)) ? (ty_dtype)__builtin_ctz(dtypes) : x->dtype;
    x->engine = engine_for(source, b->device, b->device->tf32 || may_round);
    x->staged_dtype = x->engine == ENGINE_HALF ? source : x->dtype;
    x->target = b->target;
    x->target.rough_exp = may_round;
    for (flash_stage *p = x->stages; p < end && x->engine == ENGINE_HALF; p++) {
        if (p->is_gemm) p->of_columns = narrowed(p, p->of_columns);
        if (flash_makes_scores(p)) p->of_rows = narrowed(p, p->of_rows);
    }
}

/* The columns can be split if one loop, which comes first, serves all the consumers, and those only reduce. */
static bool choose_splits(flash *x, arena *a) {
    const kernel *k = x->builder->kernel;
    const struct gpu_flash_order *t = &x->builder->order->flash;
    int first = 0;
    while (first < k->stage_count - 1 && x->stages[first].role == ROLE_PRODUCER) first++;
    x->splits = 1;
    if (x->stages[first].role != ROLE_REDUCER) return true;
    if (!chunk_loop_plan(&x->loop, &x->columns, first, 0, a)) return false;
    for (const flash_stage *p = x->stages; p < x->stages + k->stage_count; p++)
        if (p->role == ROLE_WRITER || (p->role == ROLE_REDUCER && !flash_in_loop(x, p))) return true;
    const kernel_stage *stage = &k->stages[first];
    int64_t rows = stage_volume(stage, x->row_axes), columns = stage_volume(stage, x->columns.axes[first]);
    if (rows > t->split_rows) return true;
    int64_t batch = stage_volume(stage, axes_below(k->row_axes) & ~x->row_axes);
    int64_t splits = lesser(t->split_warps / batch / greater(rows / 16, 1), columns / t->split_columns);
    if (splits >= t->min_splits) x->splits = (int)lesser(splits, t->max_splits);
    return true;
}

static int shortest_step(const flash *x) { return x->engine == ENGINE_FMA ? 8 : 16; }

static int online_step(const flash *x) {
    const struct gpu_flash_order *t = &x->builder->order->flash;
    int64_t widest = 1;
    for (const flash_stage *p = x->stages; p < x->stages + x->builder->kernel->stage_count; p++)
        if (p->is_gemm) widest = greater(widest, stage_volume(p->view.stage, p->features.axes));
    return gpu_clamp(t->step_bytes / (widest * (int64_t)dtype_size(x->staged_dtype)), 16, t->max_step);
}

/* A band of 16 rows takes half a value in each thread for each of its columns or features. */
static int registers_for(const flash *x, int columns) { return x->bands * columns * (int)dtype_size(x->dtype) / 8; }

/* Of the elementwise work on one score. Random words and f64s take several instructions an op. */
static int cost_of_score(const flash *x) {
    const gpu_builder *b = x->builder;
    int cost = 0;
    for (const flash_stage *p = x->stages; p < x->stages + b->kernel->stage_count; p++) {
        for (value_id id = 0; id < p->view.stage->value_count; id++) {
            const kernel_value *v = &p->view.stage->values[id];
            if (v->kind != VALUE_OP || !(varies(p, id) & p->columns.axes) || varies(p, id) & p->features.axes) continue;
            cost += op_table[v->op].cost * (v->dtype == TY_U64 || v->dtype == TY_F64 ? b->tuning->map.f64_cost : 1);
        }
    }
    return cost;
}

static void choose_tiles(flash *x) {
    const gpu_builder *b = x->builder;
    const struct gpu_flash_tuning *t = &b->tuning->flash;
    int products = 0, features = 0, widest = 0;
    for (const flash_stage *p = x->stages; p < x->stages + b->kernel->stage_count; p++) {
        products += flash_makes_scores(p);
        if (!flash_takes_weights(p)) continue;
        features += p->width;
        widest = (int)greater(widest, p->width);
    }
    x->is_online = b->kernel->softmax.sums != 0;
    x->is_costly = cost_of_score(x) > t->score_cost;
    x->bands = 1;
    x->separates_gemms = !x->is_online && registers_for(x, features) > t->registers;
    if (x->separates_gemms) features = widest;
    const kernel_stage *stage = &b->kernel->stages[0];
    double rows = most_positions(stage, x->row_axes), all = most_positions(stage, axes_below(b->kernel->row_axes));
    const struct gpu_warpgroup_tuning *w = &b->tuning->warpgroup;
    x->by_warpgroups = gpu_has_warpgroups(b) && x->engine == ENGINE_HALF && 2 * rows > WARPGROUP_ROWS;
    x->step =
        x->is_online ? online_step(x) : gpu_clamp(x->by_warpgroups ? w->flash_step : t->step, 16, FLASH_LONGEST_STEP);
    while (!x->is_online && x->step > 16 && registers_for(x, features + products * x->step) > t->registers)
        x->step /= 2;

    x->warps = gpu_power_of_two(rows / 16, x->by_warpgroups ? w->flash_warps : t->warps);
    bool has_work = rows > flash_rows(x) && all * x->splits >= 2.0 * flash_rows(x) * b->device->processors;
    if (t->warp_rows > 16 && has_work && !x->is_costly && !x->by_warpgroups &&
        2 * registers_for(x, features + products * x->step) <= t->registers)
        x->bands = FLASH_MOST_BANDS;
    x->thread_rows = rows <= 8 ? 1 : 2 * x->bands;
    x->chunk = (int)greater(t->chunk, x->step);
    x->buffers = (int)greater(t->stages, 1);
}

/* The chunk gives way to make room for a second block, and the rest only to make room for one. */
bool flash_shrink(flash *x, int bytes) {
    int most = x->builder->device->shared_bytes;
    if (bytes > most / 2 && x->chunk > greater(x->step, 32))
        x->chunk /= 2;
    else if (bytes <= most)
        return false;
    else if (x->buffers > 1)
        x->buffers--;
    else if (x->chunk > (x->is_online ? x->step : shortest_step(x)))
        x->step = (int)lesser(x->step, x->chunk /= 2);
    else if (x->warps > 1)
        x->warps /= 2;
    else
        return false;
    x->by_warpgroups &= x->warps >= WARPGROUP_WARPS;
    return true;
}

static bool plan(flash *x, bool *suits, arena *a) {
    const kernel *k = x->builder->kernel;
    x->row_axes = axes_below(k->row_axes);
    x->dtype = TY_BOOL; /* until there is a GEMM */
    for (int i = 0; i < k->stage_count; i++) {
        flash_stage *p = &x->stages[i];
        p->view.stage = &k->stages[i];
        p->role = x->columns.roles[i];
        p->columns = row_major(x->columns.axes[i]);
        bool *uses = ARENA_NEW(a, bool, k->stages[i].value_count);
        if (!uses) return false;
        if (!classify_stage(x, p, uses)) return true;
    }
    if (x->dtype == TY_BOOL) return true;
    for (int i = 0; i < k->stage_count; i++) x->stages[i].rows = row_major(x->row_axes);
    choose_engine(x);
    if (!choose_splits(x, a)) return false;
    choose_tiles(x);
    *suits = stage_volume(&k->stages[0], x->row_axes) >= x->builder->order->flash.min_side || x->splits > 1 ||
             x->engine == ENGINE_HALF;
    return true;
}

bool flash_plan(flash *x, bool *suits) {
    const kernel *k = x->builder->kernel;
    *suits = false;
    if (k->row_axes == 0 || !columns_find(&x->columns, k)) return true;
    arena temporary = {0};
    bool ok = plan(x, suits, &temporary);
    arena_free(&temporary);
    return ok;
}
