#include "backends/codegen/gpu/product.h"

/* A block may hold this much of its results in shared memory at once, even on a GPU that has little. */
#define RESULT_BYTES (36 * 1024)

bool contraction_find(contraction *c, const kernel_stage *stage, int m_axis) {
    if (!stage_contracts_floats(stage)) return false;
    const kernel_factor *factors = stage->contraction.factors;
    bool swap = m_axis != NO_AXIS ? factors[1].axes & axis_bit(m_axis)
                                  : factors[0].axes & axis_bit(grain_of_stores(stage, outer_axes(stage)).axis);
    c->sum = stage->reduction;
    for (int side = 0; side < SIDE_COUNT; side++) {
        c->factors[side] = &factors[side ^ swap];
        c->sides[side] = c->factors[side]->axes;
    }
    int64_t m = stage_volume(stage, c->sides[SIDE_M]), n = stage_volume(stage, c->sides[SIDE_N]);
    return lesser(m, n) >= 4 && greater(m, n) >= 16 && stage_volume(stage, inner_axes(stage)) >= 16;
}

ty_dtype contraction_source_dtype(const contraction *c, const kernel_stage *stage) {
    const kernel_factor *m = c->factors[SIDE_M], *n = c->factors[SIDE_N];
    ty_dtype sum = stage->contraction.accumulator;
    bool unscaled = m->scale == NO_VALUE && n->scale == NO_VALUE;
    return unscaled && m->dtype == n->dtype && dtype_is_narrow_float(m->dtype) && sum == TY_F32 ? m->dtype : sum;
}

static engine engine_for(ty_dtype source, const gpu_device *device, bool tf32) {
    if (source == TY_F16 || (source == TY_BF16 && device->arch >= 80)) return ENGINE_HALF;
    return source == TY_F32 && tf32 && device->arch >= 80 ? ENGINE_TF32 : ENGINE_FMA;
}

/* Makes the span serve a vector along the grain, if that is its fastest axis. Gives the lanes that it then serves. */
static int serve(const site *s, span *over, grain g) {
    if (g.axis == NO_AXIS || over->fastest != g.axis || !span_can_pad(s, *over)) return 1;
    over->padding = (int)greater(over->padding, g.lanes);
    return g.lanes;
}

/* A plain load from an argument, with no stride that is known to put its vectors out of alignment. */
static bool suits_copying(const kernel_stage *stage, const kernel_value *v, grain g) {
    if (v->kind != VALUE_LOAD || v->operands[0] != NO_VALUE || v->access.scratch) return false;
    for (const kernel_term *term = v->access.terms; term < v->access.terms + v->access.term_count; term++) {
        const kernel_value *index = &stage->values[term->index], *stride = &stage->values[term->stride];
        if (index->kind != VALUE_AXIS) return false;
        if (index->number != g.axis && stride->kind == VALUE_CONST && stride->bits % (scalar)g.lanes) return false;
    }
    return access_is_dense(stage, &v->access, g.axis);
}

static void plan_reading(product *p, factor *x, grain g) {
    const site *s = p->site;
    int most_lanes = GPU_VECTOR_BYTES / (int)dtype_size(p->staged_dtype);
    g.lanes = (int)lesser(g.lanes, most_lanes);
    x->reads_along_k = p->depth.axes & axis_bit(g.axis);
    x->lies_along_k = x->reads_along_k && p->engine != ENGINE_FMA;
    x->lanes = serve(s, x->reads_along_k ? &p->depth : &x->side, g);
    const kernel_value *v = &s->stage->values[x->value];
    x->is_copied = s->builder->device->arch >= 80 && x->lanes == most_lanes && x->lies_along_k == x->reads_along_k &&
                   p->depth.axes == axis_bit(p->depth.fastest) && suits_copying(s->stage, v, g);
}

bool product_plan(product *p, const site *s, const contraction *c, bool tf32) {
    const kernel_stage *stage = s->stage;
    ty_dtype source = contraction_source_dtype(c, stage);
    *p = (product){.site = s, .sum = c->sum, .dtype = stage->values[c->sum].dtype};
    p->engine = engine_for(source, s->builder->device, tf32);
    p->staged_dtype = p->engine == ENGINE_HALF ? source : p->dtype;

    grain grains[SIDE_COUNT], stored = grain_of_stores(stage, c->sides[SIDE_N] & s->free);
    for (int side = 0; side < SIDE_COUNT; side++) {
        factor *x = &p->factors[side];
        x->value = p->engine == ENGINE_HALF ? c->factors[side]->stored : c->factors[side]->value;
        const bool *uses = site_uses(s, x->value);
        if (!uses) return false;
        grains[side] = grain_of_loads(stage, uses, (c->sides[side] | inner_axes(stage)) & s->free);
        int fastest = side == SIDE_N && stored.axis != NO_AXIS ? stored.axis : grains[side].axis;
        x->side = span_along(s, c->sides[side], (grain){fastest, 1, 1});
    }
    int along_k = grains[inner_axes(stage) & axis_bit(grains[SIDE_M].axis) ? SIDE_M : SIDE_N].axis;
    p->depth = span_along(s, inner_axes(stage), (grain){along_k, 1, 1});
    for (int side = 0; side < SIDE_COUNT; side++) plan_reading(p, &p->factors[side], grains[side]);
    p->store_lanes = serve(s, &p->factors[SIDE_N].side, stored);
    return true;
}

bool product_is_direct(const product *p) {
    return p->engine != ENGINE_FMA && p->factors[SIDE_M].is_copied && p->factors[SIDE_N].is_copied;
}

/* Rows are padded so that the threads which read or write together use different banks. */
static int pitch_of(const product *p, const factor *x) {
    int padding = GPU_VECTOR_BYTES / (int)dtype_size(p->staged_dtype);
    if (x->lies_along_k) return p->slice + padding;
    return x->tile + (p->engine == ENGINE_TF32 ? 2 * padding : padding);
}

/* A slice is shallower where a thread would otherwise have too much to hold while it multiplies. Tensor cores finish a
 * small tile's slice long before the next can arrive, so they take as much at a time as they can. */
static int slice_of(const product *p, int threads) {
    const factor *m = &p->factors[SIDE_M], *n = &p->factors[SIDE_N];
    int loads_for_each_k = m->tile / m->lanes + n->tile / n->lanes, shallowest = p->engine == ENGINE_HALF ? 16 : 8;
    if (2 * shallowest * loads_for_each_k > 8 * threads) return shallowest;
    if (p->engine == ENGINE_FMA) return m->tile * n->tile > 8192 ? shallowest : 2 * shallowest;
    return PRODUCT_DEEPEST_SLICE * loads_for_each_k <= 4 * threads ? PRODUCT_DEEPEST_SLICE : 2 * shallowest;
}

void product_start(product *p, int tile_m, int tile_n) {
    gpu_builder *b = p->site->builder;
    factor *m = &p->factors[SIDE_M], *n = &p->factors[SIDE_N];
    int threads = b->shape->threads;
    m->tile = tile_m;
    n->tile = tile_n;
    for (m->warps = n->warps = 1; m->warps * n->warps * GPU_WARP < threads;)
        *(m->tile / m->warps > n->tile / n->warps ? &m->warps : &n->warps) *= 2;

    p->slice = slice_of(p, threads);
    p->buffers = product_is_direct(p) ? 3 : 2;
    m->pitch = pitch_of(p, m);
    n->pitch = pitch_of(p, n);

    p->accumulator_count = tile_m * tile_n / threads / 4;
    ir_value zeros = ir_const(b->f, ir_vector(p->dtype, 4), 0);
    for (int i = 0; i < p->accumulator_count; i++) p->accumulators[i] = ir_variable(b->f, zeros);
}

void product_scale_rows(const product *p, ir_value factors) {
    ir_function *f = p->site->f;
    for (int i = 0; i < p->accumulator_count; i++) {
        ir_value place[SIDE_COUNT];
        int run = engine_place(p, i, place);
        ir_value scales = ir_splat(f, ir_read(f, factors, place[SIDE_M]), 4);
        for (int lane = run; lane < 4; lane++)
            scales = ir_insert(f, scales, ir_read(f, factors, gpu_plus(f, place[SIDE_M], 8)), lane);
        ir_set(f, p->accumulators[i], ir_mul(f, ir_get(f, p->accumulators[i]), scales));
    }
}

/* Writes the thread's accumulators into a matrix in shared memory that has the tile's rows from `first_row`. */
static void put_down_results(const product *p, ir_value results, int pitch, ir_value first_row) {
    ir_function *f = p->site->f;
    for (int i = 0; i < p->accumulator_count; i++) {
        static const uint8_t lanes[] = {0, 1, 2, 3};
        ir_value place[SIDE_COUNT], sums = ir_get(f, p->accumulators[i]);
        int run = engine_place(p, i, place);
        ir_value row = ir_offset(f, results, gpu_times(f, ir_sub(f, place[SIDE_M], first_row), pitch));
        for (int lane = 0; lane < 4; lane += run)
            ir_write(f, row, gpu_plus(f, place[SIDE_N], lane ? 8 * pitch : 0),
                     ir_shuffle(f, sums, sums, &lanes[lane], run));
    }
}

/* The results go out in as few bands of rows as leave room for a second block. With one, the accumulators are dead
 * during the epilogue, whose registers then do not add to theirs. */
static int bands_for(const product *p, int bytes) {
    const gpu_builder *b = p->site->builder;
    int64_t room = greater(RESULT_BYTES, b->device->shared_bytes / 2 - b->shared_used);
    int bands = 1;
    while (bands < p->factors[SIDE_M].warps && bytes / bands > room) bands *= 2;
    return bands;
}

void product_store(const product *p, const ir_value *tile, const piece_totals *totals, ir_value piece) {
    const site *s = p->site;
    gpu_builder *b = s->builder;
    ir_function *f = s->f;
    const factor *m = &p->factors[SIDE_M], *n = &p->factors[SIDE_N];
    int mark = b->shared_used, pitch = n->tile + (p->engine == ENGINE_FMA ? 4 : 8), lanes = p->store_lanes;
    int bands = bands_for(p, m->tile * pitch * (int)dtype_size(p->dtype));
    int rows = m->tile / bands, in_row = n->tile / lanes;
    ir_value results = gpu_shared(b, p->dtype, (int64_t)rows * pitch);

    ir_value band = ir_repeat(f, ir_int(f, bands)), first_row = gpu_times(f, band, rows);
    ir_if(f, ir_equal(f, ir_with_int(f, OP_DIV, factor_warp(p, SIDE_M), m->warps / bands), band));
    put_down_results(p, results, pitch, first_row);
    ir_end(f);
    ir_barrier(f);

    ir_value step = ir_repeat(f, ir_int(f, rows * in_row / b->shape->threads));
    ir_value row = ir_add(f, gpu_times(f, step, b->shape->threads), b->thread);
    ir_value column = gpu_times(f, gpu_peel(f, &row, ir_int(f, in_row)), lanes);
    point at = s->point;
    ir_value exists =
        span_enter(s, &at, m->side, ir_add(f, ir_add(f, gpu_times(f, tile[SIDE_M], m->tile), first_row), row), 1);
    ir_value across = ir_add(f, gpu_times(f, tile[SIDE_N], n->tile), column);
    ir_if(f, ir_both(f, exists, span_enter(s, &at, n->side, across, lanes)));
    ir_value sums =
        ir_load(f, ir_offset(f, results, ir_add(f, gpu_times(f, row, pitch), column)), lanes, IR_NONE, IR_NONE);
    point_substitute(&at, p->sum, sums, NULL);
    if (totals)
        pieces_store(totals, &at, piece, (partial){sums, IR_NONE});
    else
        point_store_all(&at);
    ir_end(f);
    ir_end(f);
    ir_barrier(f);
    ir_end(f);
    b->shared_used = mark;
}
