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

ir_value factor_element(ir_function *f, const gemm_operand *x, ir_value slice, ir_value across, ir_value k) {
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
                    factor_element(f, &p->factors[side], slices[side], fma_position(p, side, i), ir_int(f, k));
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
        ir_value at = factor_element(f, x, slice, gpu_plus(f, row, first_row), k);
        return gpu_emit(b, IR_MATRIX_LOAD, ir_vector(TY_U32, 4), (ir_value[3]){at}, !x->lies_along_k);
    }
    ir_value g = from_warp_origin(p, side, group_rank(b, (thread_group){8, 4})),
             t = group_rank(b, (thread_group){4, 1});
    ir_value fragment = ir_const(f, ir_vector(TY_F32, 4), 0);
    for (int j = 0; j < 4; j++) {
        ir_value row = gpu_plus(f, g, first_row + (j & row_bit ? 8 : 0));
        ir_value at = factor_element(f, x, slice, row, gpu_plus(f, t, first_k + (j & k_bit ? 4 : 0)));
        fragment = ir_insert(f, fragment, ir_load(f, at, 1, IR_NONE, IR_NONE), j);
    }
    return ir_bitcast(f, fragment, TY_U32);
}

static void multiply_by_mma(const block_gemm *p, const ir_value *slices, ir_value *sums) {
    gpu_builder *b = p->view->builder;
    int columns = warp_tile(p, SIDE_N) / 8;
    for (int k = 0; k < p->slice; k += 32 / (int)dtype_size(p->staged_dtype)) {
        ir_value fragments[SIDE_COUNT][MOST_FRAGMENTS] = {{0}};
        for (int side = 0; side < SIDE_COUNT; side++)
            for (int row = 0; row < warp_tile(p, side); row += 16)
                fragments[side][row / 16] = load_fragment(p, side, slices[side], row, k);
        for (int i = 0; i < p->accumulator_count; i++) {
            static const uint8_t halves[2][2] = {{0, 1}, {2, 3}};
            ir_value both = fragments[SIDE_N][i % columns / 2];
            ir_value operands[] = {fragments[SIDE_M][i / columns], ir_shuffle(b->f, both, both, halves[i % 2], 2),
                                   sums[i]};
            sums[i] = gpu_emit(b, IR_MATRIX_MULTIPLY, ir_vector(TY_F32, 4), operands, p->staged_dtype);
        }
    }
}

void warp_multiply(const block_gemm *p, const ir_value *slices) {
    ir_value sums[GEMM_MOST_ACCUMULATORS] = {0};
    for (int side = 0; side < SIDE_COUNT; side++)
        if (!ir_fits(p->view->f, warp_tile(p, side) / 16, MOST_FRAGMENTS, "fragments")) return;
    for (int i = 0; i < p->accumulator_count; i++) sums[i] = ir_get(p->view->f, p->accumulators[i]);
    (p->engine == ENGINE_FMA ? multiply_by_fma : multiply_by_mma)(p, slices, sums);
    for (int i = 0; i < p->accumulator_count; i++) ir_set(p->view->f, p->accumulators[i], sums[i]);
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
    ir_value row = from_warp_origin(p, SIDE_M, group_rank(b, (thread_group){8, 4}));
    ir_value column = from_warp_origin(p, SIDE_N, gpu_times(b->f, group_rank(b, (thread_group){4, 1}), 2));
    place[SIDE_M] = gpu_plus(b->f, row, (int64_t)(accumulator / columns) * 16);
    place[SIDE_N] = gpu_plus(b->f, column, (int64_t)(accumulator % columns) * 8);
    return 2;
}
