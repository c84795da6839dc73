#include "backends/codegen/gpu/product.h"

/* The most of its results that a block holds in shared memory at once. */
#define MOST_RESULT_BYTES (36 * 1024)
#define MOST_VECTORS_FOR_EACH_THREAD 32

bool contraction_find(contraction *c, const kernel_stage *stage, int m_axis) {
    if (stage->kind != STAGE_REDUCE) return false;
    c->sum = stage_reduction(stage);
    const kernel_value *sum = &stage->values[c->sum], *terms = &stage->values[sum->operands[0]];
    if (sum->op != OP_SUM || !dtype_is_float(sum->dtype) || terms->kind != VALUE_OP || terms->op != OP_MUL)
        return false;
    axis_mask first = stage->values[terms->operands[0]].axes & outer_axes(stage);
    axis_mask second = stage->values[terms->operands[1]].axes & outer_axes(stage);
    bool swap = m_axis != NO_AXIS ? second & ~first & axis_bit(m_axis)
                                  : first & ~second & axis_bit(grain_of_stores(stage, outer_axes(stage)).axis);
    c->factors[swap ? SIDE_N : SIDE_M] = terms->operands[0];
    c->factors[swap ? SIDE_M : SIDE_N] = terms->operands[1];
    c->sides[swap ? SIDE_N : SIDE_M] = first & ~second;
    c->sides[swap ? SIDE_M : SIDE_N] = second & ~first;
    int64_t m = stage_volume(stage, c->sides[SIDE_M]), n = stage_volume(stage, c->sides[SIDE_N]);
    return gpu_least(m, n) >= 4 && gpu_greatest(m, n) >= 16 && stage_volume(stage, inner_axes(stage)) >= 16;
}

static value_id before_cast(const kernel_stage *stage, value_id id) {
    const kernel_value *v = &stage->values[id];
    return v->kind == VALUE_OP && v->op == OP_CAST ? v->operands[0] : id;
}

ty_dtype contraction_source_dtype(const contraction *c, const kernel_stage *stage) {
    ty_dtype m = stage->values[before_cast(stage, c->factors[SIDE_M])].dtype;
    ty_dtype n = stage->values[before_cast(stage, c->factors[SIDE_N])].dtype;
    ty_dtype sum = stage->values[c->sum].dtype;
    return m == n && dtype_is_narrow_float(m) && sum == TY_F32 ? m : sum;
}

static engine engine_for(ty_dtype source, const gpu_device *device, bool tf32) {
    if (source == TY_F16 || (source == TY_BF16 && device->arch >= 80)) return ENGINE_HALF;
    return source == TY_F32 && tf32 && device->arch >= 80 ? ENGINE_TF32 : ENGINE_FMA;
}

/* Makes the span serve a vector along the grain, if that is its fastest axis. Gives the lanes that it then serves. */
static int serve(const site *s, span *over, grain g) {
    if (g.axis == NO_AXIS || over->fastest != g.axis || !span_can_pad(s, *over)) return 1;
    over->padding = (int)gpu_greatest(over->padding, g.lanes);
    return g.lanes;
}

/* Of an argument, at an address that takes no other load to work out. */
static bool is_plain_load(const kernel_stage *stage, const kernel_value *v) {
    if (v->kind != VALUE_LOAD || v->operands[0] != NO_VALUE || v->access.scratch) return false;
    for (int i = 0; i < v->access.term_count; i++)
        if (stage->values[v->access.terms[i].index].kind > VALUE_AXIS) return false;
    return true;
}

static void plan_reading(product *p, factor *x, grain g) {
    const site *s = p->site;
    int most_lanes = GPU_VECTOR_BYTES / (int)dtype_size(p->staged_dtype);
    g.lanes = (int)gpu_least(g.lanes, most_lanes);
    x->reads_along_k = p->depth.axes & axis_bit(g.axis);
    x->lies_along_k = x->reads_along_k && p->engine != ENGINE_FMA;
    x->lanes = serve(s, x->reads_along_k ? &p->depth : &x->side, g);
    const kernel_value *v = &s->stage->values[x->value];
    x->is_copied = s->builder->device->arch >= 80 && x->lanes == most_lanes && x->lies_along_k == x->reads_along_k &&
                   is_plain_load(s->stage, v) && access_is_dense(s->stage, &v->access, g.axis);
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
        x->value = p->engine == ENGINE_HALF ? before_cast(stage, c->factors[side]) : c->factors[side];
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

/* Rows are padded so that the threads which read or write together use different banks. */
static int pitch_of(const product *p, const factor *x) {
    int padding = GPU_VECTOR_BYTES / (int)dtype_size(p->staged_dtype);
    if (x->lies_along_k) return p->slice + padding;
    return x->tile + (p->engine == ENGINE_TF32 ? 2 * padding : padding);
}

void product_start(product *p, int tile_m, int tile_n) {
    gpu_builder *b = p->site->builder;
    factor *m = &p->factors[SIDE_M], *n = &p->factors[SIDE_N];
    int threads = b->shape->threads;
    m->tile = tile_m;
    n->tile = tile_n;
    for (m->warps = n->warps = 1; m->warps * n->warps * GPU_WARP < threads;)
        *(m->tile / m->warps > n->tile / n->warps ? &m->warps : &n->warps) *= 2;

    /* A slice is shallower where a thread would otherwise have too much to hold while it multiplies. */
    int loads_for_each_k = tile_m / m->lanes + tile_n / n->lanes, shallowest = p->engine == ENGINE_HALF ? 16 : 8;
    bool crowded =
        2 * shallowest * loads_for_each_k > 8 * threads || (p->engine == ENGINE_FMA && tile_m * tile_n > 8192);
    p->slice = crowded ? shallowest : 2 * shallowest;
    p->buffers = p->engine != ENGINE_FMA && m->is_copied && n->is_copied ? 3 : 2;
    m->pitch = pitch_of(p, m);
    n->pitch = pitch_of(p, n);

    p->accumulator_count = tile_m * tile_n / threads / 4;
    ir_value zeros = ir_const(b->f, ir_vector(p->dtype, 4), 0);
    for (int i = 0; i < p->accumulator_count; i++) p->accumulators[i] = ir_variable(b->f, zeros);
}

static int slice_elements(const product *p, const factor *x) {
    return (x->lies_along_k ? x->tile : p->slice) * x->pitch;
}

/* One of the vectors of a slice that a thread brings in. */
typedef struct share {
    ir_value across, k; /* in the slice */
    ir_value mine;      /* false for the threads that are left over */
    ir_value held;      /* a variable, unless the factor is copied */
} share;

static ir_value with_bits_swapped(const gpu_builder *b, int low, int high) {
    ir_value difference = ir_sub(b->f, gpu_rank(b, (gpu_team){2, low}), gpu_rank(b, (gpu_team){2, high}));
    ir_value swapped = ir_add(b->f, b->thread, gpu_times(b->f, difference, high - low));
    return ir_assume(b->f, swapped, 0, b->shape->threads - 1);
}

/* Neighbouring threads take neighbouring vectors. But where four vectors make a row along K, those that are stored
 * together would share banks, so some threads trade places. */
static ir_value place_in_line(const product *p, const factor *x, int in_row) {
    const gpu_builder *b = p->site->builder;
    if (!x->reads_along_k || in_row != 4) return b->thread;
    if (x->lies_along_k) return with_bits_swapped(b, 4, 16);
    return b->shape->threads > GPU_WARP ? with_bits_swapped(b, 2, GPU_WARP) : b->thread;
}

/* Gives the count of each thread's vectors. */
static int share_out(const product *p, const factor *x, share *shares) {
    gpu_builder *b = p->site->builder;
    ir_function *f = b->f;
    int threads = b->shape->threads, rows = x->reads_along_k ? x->tile : p->slice;
    int in_row = (x->reads_along_k ? p->slice : x->tile) / x->lanes, count = 0;
    ir_value place = place_in_line(p, x, in_row);
    for (int first = 0; first < rows * in_row; first += threads) {
        ir_value column = gpu_times(f, gpu_plus(f, ir_with_int(f, OP_REM, place, in_row), first % in_row), x->lanes);
        ir_value row = gpu_plus(f, ir_with_int(f, OP_DIV, place, in_row), first / in_row);
        share *next = &shares[count++];
        *next = (share){x->reads_along_k ? row : column, x->reads_along_k ? column : row, IR_NONE, IR_NONE};
        next->mine = ir_with_int(f, OP_LT, row, rows);
        if (!x->is_copied) next->held = ir_variable(f, ir_const(f, ir_vector(p->staged_dtype, x->lanes), 0));
    }
    return count;
}

/* Sets the variable to the factor at the point, with zeros beyond its ends. */
static void read_factor(const factor *x, const point *at, ir_value exists, ir_value variable) {
    ir_function *f = at->f;
    ir_value zeros = ir_const(f, ir_at(f, variable)->type, 0);
    ir_set(f, variable, zeros);
    ir_if(f, exists);
    ir_value value = point_value(at, x->value);
    ir_set(f, variable, at->active ? ir_select(f, point_mask(at), value, zeros) : value);
    ir_end(f);
}

/* cp.async takes only whole, aligned vectors. Any others go by way of registers. */
static void copy_factor(const product *p, const factor *x, const point *at, ir_value exists, ir_value to) {
    ir_function *f = at->f;
    ir_value from = point_address(at, &at->stage->values[x->value].access);
    ir_value misalignment = ir_with_int(f, OP_AND, ir_retype(f, from, ir_vector(TY_I64, 1)), GPU_VECTOR_BYTES - 1);
    ir_value whole = ir_both(f, exists, at->active ? ir_with_int(f, OP_EQ, at->active, x->lanes) : IR_NONE);
    ir_if(f, ir_both(f, whole, ir_with_int(f, OP_EQ, misalignment, 0)));
    gpu_emit(p->site->builder, IR_COPY_START, (ir_type){0}, (ir_value[3]){to, from}, 0);
    ir_else(f);
    ir_value held = ir_variable(f, ir_const(f, ir_vector(p->staged_dtype, x->lanes), 0));
    read_factor(x, at, exists, held);
    ir_store(f, to, ir_get(f, held), IR_NONE);
    ir_end(f);
}

static void fetch(const product *p, const factor *x, const share *part, ir_value tile, ir_value slice,
                  ir_value buffer) {
    const site *s = p->site;
    ir_function *f = s->f;
    point at = s->point;
    ir_value across = ir_add(f, gpu_times(f, tile, x->tile), part->across);
    ir_value k = ir_add(f, gpu_times(f, slice, p->slice), part->k);
    ir_value exists = span_enter(s, &at, x->side, across, x->reads_along_k ? 1 : x->lanes);
    exists = ir_both(f, exists, span_enter(s, &at, p->depth, k, x->reads_along_k ? x->lanes : 1));
    ir_if(f, part->mine);
    if (x->is_copied)
        copy_factor(p, x, &at, exists, factor_element(f, x, buffer, part->across, part->k));
    else
        read_factor(x, &at, exists, part->held);
    ir_end(f);
}

static void put_down(const product *p, const factor *x, const share *part, ir_value buffer) {
    ir_function *f = p->site->f;
    if (x->is_copied) return;
    ir_value held = ir_get(f, part->held);
    bool turned = x->reads_along_k != x->lies_along_k;
    for (int lane = 0; lane < (turned ? x->lanes : 1); lane++) {
        ir_value to = factor_element(f, x, buffer, part->across, gpu_plus(f, part->k, lane));
        ir_store(f, to, turned ? ir_extract(f, held, lane) : held, part->mine);
    }
}

/* Turn t fetches slice t and multiplies slice t - (buffers - 1). What it overwrites was last read in the turn before,
 * so one barrier a turn is enough. */
void product_accumulate(const product *p, const ir_value *tile, ir_value first, ir_value end) {
    gpu_builder *b = p->site->builder;
    ir_function *f = b->f;
    int mark = b->shared_used, counts[SIDE_COUNT];
    share shares[SIDE_COUNT][MOST_VECTORS_FOR_EACH_THREAD];
    ir_value filled[SIDE_COUNT], used[SIDE_COUNT];
    for (int side = 0; side < SIDE_COUNT; side++) counts[side] = share_out(p, &p->factors[side], shares[side]);
    bool copies = p->factors[SIDE_M].is_copied || p->factors[SIDE_N].is_copied;

    ir_value slices = ir_with_int(f, OP_MAX, ir_sub(f, end, first), 0);
    ir_value turn = ir_repeat(f, gpu_plus(f, slices, p->buffers - 1)), fetches = ir_less(f, turn, slices);
    ir_value slice = ir_with_int(f, OP_MAX, ir_min(f, ir_add(f, first, turn), gpu_plus(f, end, -1)), 0);
    for (int side = 0; side < SIDE_COUNT; side++) {
        int elements = slice_elements(p, &p->factors[side]);
        ir_value all = gpu_shared(b, p->staged_dtype, (int64_t)p->buffers * elements);
        filled[side] = ir_offset(f, all, gpu_times(f, gpu_digit(f, turn, 1, p->buffers), elements));
        used[side] = ir_offset(f, all, gpu_times(f, gpu_digit(f, gpu_plus(f, turn, 1), 1, p->buffers), elements));
    }
    if (copies) gpu_emit(b, IR_COPY_WAIT, (ir_type){0}, NULL, (uint64_t)p->buffers - 2);
    ir_barrier(f);

    ir_if(f, fetches);
    for (int side = 0; side < SIDE_COUNT; side++)
        for (int i = 0; i < counts[side]; i++)
            fetch(p, &p->factors[side], &shares[side][i], tile[side], slice, filled[side]);
    ir_end(f);
    if (copies) gpu_emit(b, IR_COPY_GROUP, (ir_type){0}, NULL, 0);

    ir_if(f, ir_binary(f, OP_LE, ir_int(f, p->buffers - 1), turn));
    engine_multiply(p, used);
    ir_end(f);

    ir_if(f, fetches);
    for (int side = 0; side < SIDE_COUNT; side++)
        for (int i = 0; i < counts[side]; i++) put_down(p, &p->factors[side], &shares[side][i], filled[side]);
    ir_end(f);
    ir_end(f);
    ir_barrier(f);
    b->shared_used = mark;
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

void product_store(const product *p, const ir_value *tile, const piece_totals *totals, ir_value piece) {
    const site *s = p->site;
    gpu_builder *b = s->builder;
    ir_function *f = s->f;
    const factor *m = &p->factors[SIDE_M], *n = &p->factors[SIDE_N];
    int mark = b->shared_used, pitch = n->tile + (p->engine == ENGINE_FMA ? 4 : 8), lanes = p->store_lanes;
    int bands = 1;
    while (bands < m->warps && m->tile / bands * pitch * (int)dtype_size(p->dtype) > MOST_RESULT_BYTES) bands *= 2;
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
