#include "backends/codegen/gpu/gemm.h"

bool gemm_shape_find(gemm_shape *c, const gpu_order *order, const kernel_stage *stage) {
    if (!stage_contracts_floats(stage)) return false;
    const kernel_factor *factors = stage->contraction.factors;
    bool swap = factors[0].axes & axis_bit(vector_axis_of_stores(order, stage, outer_axes(stage)).axis);
    if (stage->contraction.group && factors[swap].offset != NO_VALUE) swap = !swap;
    *c = (gemm_shape){{&factors[swap], &factors[!swap]}};
    int64_t m = stage_volume(stage, factors[0].axes), n = stage_volume(stage, factors[1].axes);
    return lesser(m, n) >= order->gemm.min_short_side && greater(m, n) >= order->gemm.min_long_side &&
           stage_volume(stage, stage->contraction.k) >= order->gemm.min_depth;
}

/* The narrow float in which both factors are stored, which tensor cores can take as it is; or else the accumulator's
 * dtype. */
static ty_dtype source_dtype(const gemm_shape *c, const kernel_stage *stage) {
    const kernel_factor *m = c->factors[SIDE_M], *n = c->factors[SIDE_N];
    ty_dtype sum = stage->contraction.accumulator;
    bool unscaled = m->scale == NO_VALUE && n->scale == NO_VALUE;
    return unscaled && m->dtype == n->dtype && dtype_is_narrow_float(m->dtype) && sum == TY_F32 ? m->dtype : sum;
}

engine engine_for(ty_dtype source, const gpu_device *device, bool tf32) {
    if (source == TY_F16 || (source == TY_BF16 && device->arch >= 80)) return ENGINE_HALF;
    return source == TY_F32 && tf32 && device->arch >= 80 ? ENGINE_TF32 : ENGINE_FMA;
}

const char *engine_name(engine e) {
    return e == ENGINE_FMA ? "FMA" : e == ENGINE_HALF ? "tensor cores" : "tf32 tensor cores";
}

/* Pads the axes for vectors, if the vector axis is their fastest. Gives the lanes that an access may then have. */
static int pad_for_vectors(flat_axes *over, vector_axis along) {
    if (along.axis == NO_AXIS || over->fastest != along.axis) return 1;
    over->padding = (int)greater(over->padding, along.lanes);
    return along.lanes;
}

/* Whether cp.async can fetch the value: a plain load from an argument, with no stride that is known to misalign its
 * vectors. */
static bool suits_copying(const kernel_stage *stage, const kernel_value *v, vector_axis along) {
    if (v->kind != VALUE_LOAD || v->operands[0] != NO_VALUE || v->access.scratch) return false;
    for (const kernel_term *term = v->access.terms; term < v->access.terms + v->access.term_count; term++) {
        const kernel_value *index = &stage->values[term->index], *stride = &stage->values[term->stride];
        if (index->kind != VALUE_AXIS) return false;
        if (index->number != along.axis && stride->kind == VALUE_CONST && stride->bits % (scalar)along.lanes)
            return false;
    }
    return access_is_dense(stage, &v->access, along.axis);
}

static void plan_reading(block_gemm *p, gemm_operand *x, vector_axis along) {
    const thread_view *tv = p->view;
    int most_lanes = GPU_VECTOR_BYTES / (int)dtype_size(p->staged_dtype);
    along.lanes = (int)lesser(along.lanes, most_lanes);
    x->reads_along_k = p->depth.axes & axis_bit(along.axis);
    x->lies_along_k = x->reads_along_k && p->engine != ENGINE_FMA;
    x->lanes = pad_for_vectors(x->reads_along_k ? &p->depth : &x->side, along);
    const kernel_value *v = &tv->stage->values[x->value];
    x->is_copied = gpu_copies_async(tv->builder) && x->lanes == most_lanes && x->lies_along_k == x->reads_along_k &&
                   v->dtype == p->staged_dtype && suits_copying(tv->stage, v, along);
}

/* The last axis of K is padded to whole periods, so no period has two scales. */
static int period_of(const gemm_shape *c, const kernel_stage *stage) {
    int64_t last = stage->axes[stage->axis_count - 1].magnitude;
    if (!stage->contraction.group || c->factors[SIDE_M]->offset != NO_VALUE || last < 16) return 0;
    return last > 16 ? GEMM_DEEP_SLICE : 16;
}

bool gemm_plan_operands(block_gemm *p, const thread_view *tv, const gemm_shape *c) {
    const kernel_stage *stage = tv->stage;
    const gpu_order *order = tv->builder->order;
    *p = (block_gemm){.view = tv, .dtype = stage->contraction.accumulator, .period = period_of(c, stage)};
    p->group_numbers[SCALE_OF_M] = p->period ? c->factors[SIDE_M]->scale : NO_VALUE;
    p->group_numbers[SCALE_OF_N] = p->period ? c->factors[SIDE_N]->scale : NO_VALUE;
    p->group_numbers[OFFSET_OF_N] = p->period ? c->factors[SIDE_N]->offset : NO_VALUE;
    ty_dtype source = p->period ? TY_F16 : source_dtype(c, stage);
    p->engine = engine_for(source, tv->builder->device, tv->builder->device->tf32);
    p->staged_dtype = p->engine == ENGINE_HALF ? source : p->dtype;

    vector_axis dense[SIDE_COUNT], stored = vector_axis_of_stores(order, stage, c->factors[SIDE_N]->axes & tv->free);
    for (int side = 0; side < SIDE_COUNT; side++) {
        gemm_operand *x = &p->factors[side];
        x->value = p->engine == ENGINE_HALF ? c->factors[side]->stored : c->factors[side]->value;
        const bool *uses = thread_view_uses(tv, x->value);
        if (!uses) return false;
        dense[side] = vector_axis_of_loads(order, stage, uses, (c->factors[side]->axes | inner_axes(stage)) & tv->free);
        /* The loads come first, since there are some in every slice. */
        bool loads_across = c->factors[side]->axes & axis_bit(dense[side].axis) && dense[side].lanes > 1;
        int fastest = side == SIDE_N && stored.axis != NO_AXIS && !loads_across ? stored.axis : dense[side].axis;
        x->side = flatten_axes(tv, c->factors[side]->axes, (vector_axis){fastest, 1, 1});
    }
    int along_k = dense[inner_axes(stage) & axis_bit(dense[SIDE_M].axis) ? SIDE_M : SIDE_N].axis;
    p->depth =
        flatten_axes(tv, inner_axes(stage),
                     p->period ? (vector_axis){stage->axis_count - 1, p->period, 1} : (vector_axis){along_k, 1, 1});
    for (int side = 0; side < SIDE_COUNT; side++) plan_reading(p, &p->factors[side], dense[side]);
    p->store_lanes = pad_for_vectors(&p->factors[SIDE_N].side, stored);
    return true;
}

bool gemm_is_direct(const block_gemm *p) {
    return p->engine != ENGINE_FMA && p->factors[SIDE_M].is_copied && p->factors[SIDE_N].is_copied;
}

bool gemm_suits_warpgroups(const block_gemm *p, const int *tiles) {
    return gpu_has_warpgroups(p->view->builder) && p->engine == ENGINE_HALF && !p->period && gemm_is_direct(p) &&
           tiles[SIDE_M] >= WARPGROUP_ROWS && tiles[SIDE_N] >= PANEL_WIDTH;
}

/* Rows in shared memory are padded against bank conflicts: by 16 bytes, or by 32 where tf32 fragments are read across
 * K. */
static int pitch_of(const block_gemm *p, const gemm_operand *x) {
    int padding = GPU_VECTOR_BYTES / (int)dtype_size(p->staged_dtype);
    if (p->by_warpgroups) return x->lies_along_k ? p->slice : x->tile;
    if (x->lies_along_k) return p->slice + padding;
    return x->tile + (p->engine == ENGINE_TF32 ? 2 * padding : padding);
}

/* The depth of a slice. The shallowest is the K of one mma, and 8 without tensor cores. */
static int slice_of(const block_gemm *p, int threads) {
    const gemm_operand *m = &p->factors[SIDE_M], *n = &p->factors[SIDE_N];
    const struct gpu_gemm_tuning *t = &p->view->builder->tuning->gemm;
    int fetches_per_k = m->tile / m->lanes + n->tile / n->lanes, shallowest = p->engine == ENGINE_HALF ? 16 : 8;
    if (2 * shallowest * fetches_per_k > t->max_fetches * threads) return shallowest;
    if (p->engine == ENGINE_FMA) return m->tile * n->tile > t->large_tile ? shallowest : 2 * shallowest;
    return GEMM_DEEP_SLICE * fetches_per_k <= t->deep_fetches * threads ? GEMM_DEEP_SLICE : 2 * shallowest;
}

static const char *route_of(const gemm_operand *x) {
    return x->is_packed ? "cp.async, packed" : x->is_copied ? "cp.async" : "registers";
}

static void note_plan(const block_gemm *p) {
    const gemm_operand *m = &p->factors[SIDE_M], *n = &p->factors[SIDE_N];
    ir_note(p->view->f, "GEMM of %s by %s: tile %d x %d x %d, %d x %d warps, %d stages, M by %s, N by %s",
            dtype_name(p->staged_dtype), p->by_warpgroups ? "warpgroups" : engine_name(p->engine), m->tile, n->tile,
            p->slice, m->warps, n->warps, p->buffers, route_of(m), route_of(n));
    if (p->period) ir_note(p->view->f, "codes, scaled every %d terms", p->period);
}

bool gemm_start(block_gemm *p, const int *tiles) {
    gpu_builder *b = p->view->builder;
    gemm_operand *m = &p->factors[SIDE_M], *n = &p->factors[SIDE_N];
    int threads = b->shape->threads;
    m->tile = tiles[SIDE_M];
    n->tile = tiles[SIDE_N];
    p->by_warpgroups = gemm_suits_warpgroups(p, tiles);
    /* Each warp's tile is kept as square as can be, but a warpgroup takes whole rows. */
    for (m->warps = n->warps = 1; m->warps * n->warps * GPU_WARP < threads;)
        *(p->by_warpgroups || m->tile / m->warps > n->tile / n->warps ? &m->warps : &n->warps) *= 2;

    p->slice = (int)greater(slice_of(p, threads), p->period);
    p->buffers = gemm_is_direct(p) ? b->tuning->gemm.async_stages : 2;
    if (p->by_warpgroups) {
        p->slice = PANEL_WIDTH;
        p->buffers = b->tuning->warpgroup.stages + (n->tile > b->tuning->gemm.max_tile);
    }
    m->pitch = pitch_of(p, m);
    n->pitch = pitch_of(p, n);

    p->accumulator_count = m->tile * n->tile / threads / 4;
    note_plan(p);
    if (!ir_fits(b->f, p->accumulator_count, GEMM_MOST_ACCUMULATORS, "accumulators")) return false;
    ir_value zeros = ir_const(b->f, ir_vector(p->dtype, 4), 0);
    for (int i = 0; i < p->accumulator_count; i++) p->accumulators[i] = ir_variable(b->f, zeros);
    return true;
}

/* Writes the thread's accumulators into a matrix in shared memory that has the tile's rows from `first_row`. */
static void stage_results(const block_gemm *p, ir_value results, int pitch, ir_value first_row) {
    ir_function *f = p->view->f;
    for (int i = 0; i < p->accumulator_count; i++) {
        static const uint8_t lanes[] = {0, 1, 2, 3};
        ir_value place[SIDE_COUNT], sums = ir_get(f, p->accumulators[i]);
        int run = warp_place(p, i, place);
        ir_value row = ir_offset(f, results, gpu_times(f, ir_sub(f, place[SIDE_M], first_row), pitch));
        for (int lane = 0; lane < 4; lane += run)
            ir_write(f, row, gpu_plus(f, place[SIDE_N], lane ? 8 * pitch : 0),
                     ir_shuffle(f, sums, sums, &lanes[lane], run));
    }
}

/* The results pass through shared memory in as few strips of rows as leave room for a second block. With one strip, the
 * accumulators are dead during the epilogue, whose registers then do not add to theirs. */
static int strips_for(const block_gemm *p, int bytes) {
    const gpu_builder *b = p->view->builder;
    if (p->by_warpgroups) return 1;
    int64_t room = greater(b->tuning->gemm.epilogue_bytes, b->device->shared_bytes / 2 - b->shared_used);
    /* A strip has whole warps' rows, and at least a vector for each thread. */
    int64_t most = lesser(p->factors[SIDE_M].warps, p->accumulator_count * 4 / p->store_lanes);
    int strips = 1;
    while (strips < most && bytes / strips > room) strips *= 2;
    return strips;
}

void gemm_store(const block_gemm *p, const ir_value *tile, const split_totals *totals, ir_value split) {
    const thread_view *tv = p->view;
    gpu_builder *b = tv->builder;
    ir_function *f = tv->f;
    const gemm_operand *m = &p->factors[SIDE_M], *n = &p->factors[SIDE_N];
    int mark = b->shared_used, pitch = n->tile + (p->engine == ENGINE_FMA ? 4 : 8), lanes = p->store_lanes;
    int strips = strips_for(p, m->tile * pitch * (int)dtype_size(p->dtype));
    int rows = m->tile / strips, in_row = n->tile / lanes;
    ir_value results = gpu_shared(b, p->dtype, (int64_t)rows * pitch);

    point at = tv->point;
    point_load_scalars(&at);
    ir_value strip = ir_repeat(f, ir_int(f, strips)), first_row = gpu_times(f, strip, rows);
    ir_if(f, ir_equal(f, ir_with_int(f, OP_DIV, warp_rank(p, SIDE_M), m->warps / strips), strip));
    stage_results(p, results, pitch, first_row);
    ir_end(f);
    ir_barrier(f);

    ir_value step = ir_repeat(f, ir_int(f, rows * in_row / b->shape->threads));
    ir_value row = ir_add(f, gpu_times(f, step, b->shape->threads), b->thread);
    ir_value column = gpu_times(f, gpu_peel(f, &row, ir_int(f, in_row)), lanes);
    ir_value exists =
        flat_enter(tv, &at, m->side, ir_add(f, ir_add(f, gpu_times(f, tile[SIDE_M], m->tile), first_row), row), 1);
    ir_value across = ir_add(f, gpu_times(f, tile[SIDE_N], n->tile), column);
    ir_if(f, ir_both(f, exists, flat_enter(tv, &at, n->side, across, lanes)));
    ir_value sums =
        ir_load(f, ir_offset(f, results, ir_add(f, gpu_times(f, row, pitch), column)), lanes, IR_NONE, IR_NONE);
    point_substitute(&at, tv->stage->reduction, sums, NULL);
    if (totals)
        split_totals_store(totals, &at, split, (partial){sums, IR_NONE});
    else
        point_store_all(&at);
    ir_end(f);
    ir_end(f);
    ir_barrier(f);
    ir_end(f);
    b->shared_used = mark;
}
