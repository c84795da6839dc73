/* A warp's share of one slice of a contraction: by fused multiply-adds in each thread, or on the tensor cores.
 *
 * The fragments of mma.sync follow the PTX manual. With g = lane / 4 and t = lane % 4, a thread's part of a 16 x 8
 * result is columns 2t and 2t + 1 of rows g and g + 8. Its factors are made of blocks of 8 rows by 16 bytes of K, one
 * register from each, which holds bytes 4t to 4t + 3 of row g. */
#include "backends/codegen/gpu/gemm.h"

#define MOST_FRAGMENTS 16

/* Without tensor cores, a warp's threads are 8 along M by 4 along N, and each takes runs of up to 4 from both. */
static const thread_group fma_threads[SIDE_COUNT] = {{8, 4}, {4, 1}};

static int warp_tile(const block_gemm *p, int side) { return p->factors[side].tile / p->factors[side].warps; }

ir_value warp_rank(const block_gemm *p, int side) {
    int stride = side == SIDE_M ? GPU_WARP * p->factors[SIDE_N].warps : GPU_WARP;
    return group_rank(p->view->builder, (thread_group){p->factors[side].warps, stride});
}

static ir_value from_warp_origin(const block_gemm *p, int side, ir_value offset) {
    return ir_add(p->view->f, gpu_times(p->view->f, warp_rank(p, side), warp_tile(p, side)), offset);
}

static panel_tile panels_of(const block_gemm *p, const gemm_operand *x, ir_value slice) {
    return (panel_tile){slice, x->lies_along_k ? x->tile : p->slice};
}

ir_value factor_element(const block_gemm *p, const gemm_operand *x, ir_value slice, ir_value across, ir_value k) {
    ir_function *f = p->view->f;
    if (p->by_warpgroups)
        return panel_element(f, panels_of(p, x, slice), x->lies_along_k ? across : k, x->lies_along_k ? k : across);
    ir_value row = gpu_times(f, x->lies_along_k ? across : k, x->pitch);
    return ir_offset(f, ir_offset(f, slice, row), x->lies_along_k ? k : across);
}

static int fma_count(const block_gemm *p, int side) { return warp_tile(p, side) / fma_threads[side].size; }
static int fma_run(const block_gemm *p, int side) { return gpu_clamp(fma_count(p, side), 1, 4); }

/* The position in the tile, along a side, of the thread's i-th element. */
static ir_value fma_position(const block_gemm *p, int side, int i) {
    int run = fma_run(p, side);
    ir_value first = gpu_times(p->view->f, group_rank(p->view->builder, fma_threads[side]), run);
    return gpu_plus(p->view->f, from_warp_origin(p, side, first), i / run * run * fma_threads[side].size + i % run);
}

static void multiply_by_fma(const block_gemm *p, const ir_value *slices, ir_value *sums) {
    ir_function *f = p->view->f;
    int m_run = fma_run(p, SIDE_M), n_runs = fma_count(p, SIDE_N) / 4;
    for (int k = 0; k < p->slice; k++) {
        ir_value runs[SIDE_COUNT][MOST_FRAGMENTS] = {{0}};
        for (int side = 0; side < SIDE_COUNT; side++) {
            int run = fma_run(p, side);
            for (int i = 0; i < fma_count(p, side); i += run) {
                ir_value at =
                    factor_element(p, &p->factors[side], slices[side], fma_position(p, side, i), ir_int(f, k));
                runs[side][i / run] = ir_load(f, at, run, IR_NONE, IR_NONE);
            }
        }
        for (int i = 0; i < p->accumulator_count; i++) {
            ir_value a = ir_extract(f, runs[SIDE_M][i / n_runs / m_run], i / n_runs % m_run);
            sums[i] = ir_mulacc(f, a, runs[SIDE_N][i % n_runs], sums[i]);
        }
    }
}

/* One ldmatrix.x4: four blocks, of 16 rows by 32 bytes of K in all. For M they go down the rows first, as one mma takes
 * them. For N they go along K first, and serve two mmas. */
static ir_value load_fragment(const block_gemm *p, int side, ir_value slice, int first_row, int first_k) {
    gpu_builder *b = p->view->builder;
    ir_function *f = b->f;
    const gemm_operand *x = &p->factors[side];
    int row_bit = side == SIDE_M ? 1 : 2, k_bit = side == SIDE_M ? 2 : 1;
    if (p->engine == ENGINE_HALF || x->lies_along_k) {
        /* Thread 8j + r names row r, as it lies in memory, of block j. Only halves can be transposed on the way. */
        ir_value r = group_rank(b, (thread_group){8, 1});
        ir_value row = gpu_times(f, group_rank(b, (thread_group){2, 8 * row_bit}), 8);
        ir_value k = gpu_times(f, group_rank(b, (thread_group){2, 8 * k_bit}), 16 / (int)dtype_size(p->staged_dtype));
        row = from_warp_origin(p, side, x->lies_along_k ? ir_add(f, row, r) : row);
        k = gpu_plus(f, x->lies_along_k ? k : ir_add(f, k, r), first_k);
        ir_value at = factor_element(p, x, slice, gpu_plus(f, row, first_row), k);
        return gpu_emit(b, IR_MATRIX_LOAD, ir_vector(TY_U32, 4), (ir_value[3]){at}, !x->lies_along_k);
    }
    ir_value g = from_warp_origin(p, side, group_rank(b, (thread_group){8, 4})),
             t = group_rank(b, (thread_group){4, 1});
    ir_value fragment = ir_const(f, ir_vector(TY_F32, 4), 0);
    for (int j = 0; j < 4; j++) {
        ir_value row = gpu_plus(f, g, first_row + (j & row_bit ? 8 : 0));
        ir_value at = factor_element(p, x, slice, row, gpu_plus(f, t, first_k + (j & k_bit ? 4 : 0)));
        fragment = ir_insert(f, fragment, ir_load(f, at, 1, IR_NONE, IR_NONE), j);
    }
    return ir_bitcast(f, fragment, TY_U32);
}

typedef ir_value fragments[SIDE_COUNT][MOST_FRAGMENTS];

static void load_fragments(const block_gemm *p, const ir_value *slices, int k, fragments loaded) {
    for (int side = 0; side < SIDE_COUNT; side++)
        for (int row = 0; row < warp_tile(p, side); row += 16)
            loaded[side][row / 16] = load_fragment(p, side, slices[side], row, k);
}

static ir_value mma(const block_gemm *p, ir_value a, ir_value b, ir_value sums) {
    return gpu_emit(p->view->builder, IR_MATRIX_MULTIPLY, ir_vector(TY_F32, 4), (ir_value[]){a, b, sums},
                    p->staged_dtype);
}

static ir_value add_product(const block_gemm *p, fragments of, int accumulator, ir_value sums) {
    int columns = warp_tile(p, SIDE_N) / 8;
    ir_value b = ir_half(p->view->f, of[SIDE_N][accumulator % columns / 2], accumulator % 2);
    return mma(p, of[SIDE_M][accumulator / columns], b, sums);
}

static void multiply_by_mma(const block_gemm *p, const ir_value *slices, ir_value *sums) {
    for (int k = 0; k < p->slice; k += 32 / (int)dtype_size(p->staged_dtype)) {
        fragments loaded = {{0}};
        load_fragments(p, slices, k, loaded);
        for (int i = 0; i < p->accumulator_count; i++) sums[i] = add_product(p, loaded, i, sums[i]);
    }
}

/* The group numbers of a period, for each lane of an accumulator; or IR_NONE. Accumulators share the loads. */
static ir_value numbers_for(const block_gemm *p, ir_value numbers, int side, int period, int accumulator,
                            ir_value anchor) {
    static const uint8_t by_row[] = {0, 0, 1, 1}, by_column[] = {0, 1, 0, 1};
    ir_function *f = p->view->f;
    if (!numbers) return IR_NONE;
    ir_value place[SIDE_COUNT];
    warp_place(p, accumulator, place);
    ir_value at = ir_offset(f, numbers, gpu_plus(f, place[side], (int64_t)period * p->factors[side].tile));
    ir_value first = ir_load(f, at, side == SIDE_M ? 1 : 2, IR_NONE, anchor);
    if (side == SIDE_N) return ir_shuffle(f, first, first, by_column, 4);
    return ir_shuffle(f, first, ir_load(f, ir_offset(f, at, ir_int(f, 8)), 1, IR_NONE, anchor), by_row, 4);
}

/* The sum of (a * sa) * (b * sb + ob) is sa * (sb * the sum of a * b + ob * the sum of a). The last is a product with
 * ones. */
static void multiply_codes(const block_gemm *p, const ir_value *slices, const ir_value *numbers, ir_value *sums) {
    ir_function *f = p->view->f;
    int columns = warp_tile(p, SIDE_N) / 8, steps = p->period / 16;
    ir_value anchor = ir_anchor(f), zeros = ir_get(f, ir_variable(f, ir_const(f, ir_vector(TY_F32, 4), 0)));
    ir_value ones =
        ir_get(f, ir_variable(f, ir_const(f, ir_vector(TY_U32, 2), scalar_from_double(1, TY_F16) * 0x10001)));
    for (int period = 0; period < p->slice / p->period; period++) {
        fragments loaded[GEMM_DEEP_SLICE / 16] = {{{0}}};
        for (int step = 0; step < steps; step++)
            load_fragments(p, slices, period * p->period + 16 * step, loaded[step]);
        ir_value row_sums = zeros;
        for (int i = 0; i < p->accumulator_count; i++) {
            for (int step = 0; step < steps && numbers[OFFSET_OF_N] && i % columns == 0; step++)
                row_sums = mma(p, loaded[step][SIDE_M][i / columns], ones, step ? row_sums : zeros);
            ir_value term = zeros;
            for (int step = 0; step < steps; step++) term = add_product(p, loaded[step], i, term);
            ir_value of_m = numbers_for(p, numbers[SCALE_OF_M], SIDE_M, period, i, anchor);
            ir_value of_n = numbers_for(p, numbers[SCALE_OF_N], SIDE_N, period, i, anchor);
            ir_value offsets = numbers_for(p, numbers[OFFSET_OF_N], SIDE_N, period, i, anchor);
            if (of_n) term = ir_mul(f, term, of_n);
            if (offsets) term = ir_mulacc(f, offsets, row_sums, term);
            sums[i] = of_m ? ir_mulacc(f, of_m, term, sums[i]) : ir_add(f, term, sums[i]);
        }
    }
}

void warp_multiply(const block_gemm *p, const ir_value *slices, const ir_value *group_numbers) {
    ir_value sums[GEMM_MOST_ACCUMULATORS] = {0};
    for (int side = 0; side < SIDE_COUNT; side++)
        if (!ir_fits(p->view->f, warp_tile(p, side) / 16, MOST_FRAGMENTS, "fragments")) return;
    for (int i = 0; i < p->accumulator_count; i++) sums[i] = ir_get(p->view->f, p->accumulators[i]);
    if (p->period)
        multiply_codes(p, slices, group_numbers, sums);
    else
        (p->engine == ENGINE_FMA ? multiply_by_fma : multiply_by_mma)(p, slices, sums);
    for (int i = 0; i < p->accumulator_count; i++) ir_set(p->view->f, p->accumulators[i], sums[i]);
}

/* The warpgroups take turns at bands of 64 rows, so each warp has 16 rows in every so many. */
static int rows_between_bands(const block_gemm *p) { return 16 * p->factors[SIDE_M].warps; }

void warpgroups_multiply(const block_gemm *p, const ir_value *slices) {
    gpu_builder *b = p->view->builder;
    ir_function *f = b->f;
    const gemm_operand *m = &p->factors[SIDE_M], *n = &p->factors[SIDE_N];
    int blocks = n->tile / 8;
    ir_value first_row = warpgroup_first_row(b);
    warpgroup_begin(b, IR_NONE);
    for (int k = 0; k < p->slice; k += WARPGROUP_DEPTH) {
        warpgroup_factor of_n =
            warpgroup_factor_at(f, panels_of(p, n, slices[SIDE_N]), !n->lies_along_k, ir_int(f, 0), k);
        for (int i = 0; i < p->accumulator_count; i += blocks) {
            ir_value row = gpu_plus(f, first_row, (int64_t)(i / blocks) * rows_between_bands(p));
            warpgroup_factor of_m = warpgroup_factor_at(f, panels_of(p, m, slices[SIDE_M]), !m->lies_along_k, row, k);
            warpgroup_multiply(b, of_m, of_n, warpgroup_sums(f, &p->accumulators[i], blocks), true);
        }
    }
    warpgroup_commit(b);
}

int warp_place(const block_gemm *p, int accumulator, ir_value *place) {
    gpu_builder *b = p->view->builder;
    if (p->engine == ENGINE_FMA) {
        int n_runs = fma_count(p, SIDE_N) / 4;
        place[SIDE_M] = fma_position(p, SIDE_M, accumulator / n_runs);
        place[SIDE_N] = fma_position(p, SIDE_N, accumulator % n_runs * 4);
        return 4;
    }
    int columns = warp_tile(p, SIDE_N) / 8;
    ir_value row = gpu_times(b->f, warp_rank(p, SIDE_M), p->by_warpgroups ? 16 : warp_tile(p, SIDE_M));
    row = ir_add(b->f, row, group_rank(b, (thread_group){8, 4}));
    ir_value column = from_warp_origin(p, SIDE_N, gpu_times(b->f, group_rank(b, (thread_group){4, 1}), 2));
    place[SIDE_M] =
        gpu_plus(b->f, row, (int64_t)(accumulator / columns) * (p->by_warpgroups ? rows_between_bands(p) : 16));
    place[SIDE_N] = gpu_plus(b->f, column, (int64_t)(accumulator % columns) * 8);
    return 2;
}
