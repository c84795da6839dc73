/* A warp's two kinds of product in one step, on each engine. Every sum takes its terms in order, whatever the step. The
 * fragments of mma.sync are those that gemm_warp.c describes. */
#include "backends/codegen/gpu/flash.h"

/* Longer products of scores loop over their features. */
#define UNROLLED_MMAS 8

static ir_value lane_g(const flash *x) { return group_rank(x->builder, (thread_group){8, 4}); }
static ir_value lane_t(const flash *x) { return group_rank(x->builder, FLASH_QUAD); }

ir_value flash_row(const flash *x, ir_value r) {
    ir_function *f = x->builder->f;
    return ir_add(f, ir_add(f, x->warp_row, lane_g(x)), gpu_times(f, r, 8));
}

ir_value flash_enter_row(const flash *x, const flash_stage *p, point *at, int r) {
    ir_function *f = x->builder->f;
    ir_value row = ir_add(f, x->first_row, flash_row(x, ir_int(f, r)));
    *at = p->view.point;
    flat_enter(&p->view, at, p->rows, ir_min(f, row, ir_with_int(f, OP_MAX, gpu_plus(f, x->row_count, -1), 0)), 1);
    return ir_less(f, row, x->row_count);
}

/* Without tensor cores, a thread's features in two neighbouring blocks are one vector. */
ir_value flash_feature(const flash *x, int block) {
    ir_function *f = x->builder->f;
    if (x->engine != ENGINE_FMA) return gpu_plus(f, gpu_times(f, lane_t(x), 2), 8 * (int64_t)block);
    return gpu_plus(f, gpu_times(f, lane_t(x), 4), block / 2 * 16 + block % 2 * 2);
}

/* A position in a tile of the stage's. */
typedef struct corner {
    ir_value at;
    int pitch;
} corner;

static corner moved(ir_function *f, corner c, ir_value rows, ir_value features) {
    return (corner){ir_offset(f, ir_offset(f, c.at, gpu_times(f, rows, c.pitch)), features), c.pitch};
}

static ir_value address(ir_function *f, corner c, int rows, int features) {
    return ir_offset(f, c.at, ir_int(f, (int64_t)rows * c.pitch + features));
}

static ir_value load(ir_function *f, corner c, int rows, int features, int lanes) {
    return ir_load(f, address(f, c, rows, features), lanes, IR_NONE, IR_NONE);
}

/* Where the thread points for an ldmatrix of 16 rows by 32 bytes, whose four blocks go down first or across first. */
static corner for_ldmatrix(const flash *x, corner c, bool down_first) {
    gpu_builder *b = x->builder;
    ir_value lower = group_rank(b, (thread_group){2, down_first ? 8 : 16});
    ir_value further = group_rank(b, (thread_group){2, down_first ? 16 : 8});
    ir_value row = ir_add(b->f, gpu_times(b->f, lower, 8), group_rank(b, (thread_group){8, 1}));
    return moved(b->f, c, row, gpu_times(b->f, further, GPU_VECTOR_BYTES / (int64_t)dtype_size(x->staged_dtype)));
}

static ir_value load_matrices(const flash *x, corner c, int rows, int features, bool transposes) {
    ir_value at = address(x->builder->f, c, rows, features);
    return gpu_emit(x->builder, IR_MATRIX_LOAD, ir_vector(TY_U32, 4), (ir_value[3]){at}, transposes);
}

static void add_mma(const flash *x, ir_value a, ir_value b, ir_value variable) {
    ir_function *f = x->builder->f;
    ir_value operands[] = {a, b, ir_get(f, variable)};
    ir_set(f, variable, gpu_emit(x->builder, IR_MATRIX_MULTIPLY, ir_vector(TY_F32, 4), operands, x->staged_dtype));
}

static ir_value four_of(ir_function *f, ir_value a, ir_value b, int first, int second, int third, int fourth) {
    return ir_shuffle(f, a, b, (uint8_t[]){(uint8_t)first, (uint8_t)second, (uint8_t)third, (uint8_t)fourth}, 4);
}

static void scores_by_mma(const flash *x, const flash_stage *p, corner rows, corner columns) {
    ir_function *f = x->builder->f;
    int depth = 32 / (int)dtype_size(x->staged_dtype), unrolled = p->width / depth;
    for (int divisor = UNROLLED_MMAS; unrolled > UNROLLED_MMAS; divisor--)
        if (unrolled % divisor == 0) unrolled = divisor;
    ir_value first = ir_loop(f, ir_int(f, 0), ir_int(f, p->width), ir_int(f, (int64_t)unrolled * depth));
    rows = moved(f, for_ldmatrix(x, rows, true), ir_int(f, 0), first);
    columns = moved(f, for_ldmatrix(x, columns, false), ir_int(f, 0), first);
    for (int k = 0; k < unrolled * depth; k += depth) {
        ir_value a[FLASH_MOST_BANDS];
        for (int band = 0; band < x->bands; band++) a[band] = load_matrices(x, rows, 16 * band, k, false);
        for (int block = 0; block < x->step / 8; block += 2) {
            ir_value both = load_matrices(x, columns, 8 * block, k, false);
            for (int band = 0; band < x->bands; band++)
                for (int i = 0; i < 2; i++) add_mma(x, a[band], ir_half(f, both, i), p->scores[band][block + i]);
        }
    }
    ir_end(f);
}

static void scores_by_fma(const flash *x, const flash_stage *p, corner rows, corner columns) {
    ir_function *f = x->builder->f;
    int lanes = GPU_VECTOR_BYTES / (int)dtype_size(x->dtype);
    ir_value first = ir_loop(f, ir_int(f, 0), ir_int(f, p->width), ir_int(f, lanes));
    rows = moved(f, rows, lane_g(x), first);
    columns = moved(f, columns, gpu_times(f, lane_t(x), 2), first);
    ir_value a[2 * FLASH_MOST_BANDS] = {0};
    for (int r = 0; r < 2 * x->bands; r++) a[r] = load(f, rows, 8 * r, 0, lanes);
    for (int block = 0; block < x->step / 8; block++) {
        ir_value even = load(f, columns, 8 * block, 0, lanes), odd = load(f, columns, 8 * block + 1, 0, lanes);
        for (int r = 0; r < 2 * x->bands; r += 2) {
            ir_value sums = ir_get(f, p->scores[r / 2][block]);
            for (int k = 0; k < lanes; k++) {
                ir_value of_rows = four_of(f, a[r], a[r + 1], k, k, lanes + k, lanes + k);
                sums = ir_mulacc(f, of_rows, four_of(f, even, odd, k, lanes + k, k, lanes + k), sums);
            }
            ir_set(f, p->scores[r / 2][block], sums);
        }
    }
    ir_end(f);
}

static corner step_of(const flash *x, const flash_stage *p, ir_value offset) {
    return moved(x->builder->f, (corner){p->of_columns.tiles, flash_pitch(x, p)}, offset, ir_int(x->builder->f, 0));
}

void flash_make_scores(flash *x, ir_value offset) {
    ir_function *f = x->builder->f;
    FOR_EACH_STAGE_IN_LOOP(p, x) {
        if (!flash_makes_scores(p)) continue;
        corner rows = moved(f, (corner){p->of_rows.tiles, flash_pitch(x, p)}, x->warp_row, ir_int(f, 0));
        (x->engine == ENGINE_FMA ? scores_by_fma : scores_by_mma)(x, p, rows, step_of(x, p, offset));
    }
}

ir_value flash_weights(const flash *x, const flash_stage *p, int band, int block) {
    static const uint8_t joined[] = {0, 1, 2, 3, 4, 5, 6, 7};
    ir_function *f = x->builder->f;
    ir_value left = ir_get(f, p->scores[band][block]), right = ir_get(f, p->scores[band][block + 1]);
    return ir_cast(f, ir_shuffle(f, left, right, joined, 8), x->staged_dtype);
}

static void weigh_in_halves(const flash *x, const flash_stage *p, corner values) {
    ir_function *f = x->builder->f;
    values = for_ldmatrix(x, values, true);
    for (int k = 0; k < x->step / 8; k += 2) {
        ir_value a[FLASH_MOST_BANDS];
        for (int band = 0; band < x->bands; band++) a[band] = flash_weights(x, p, band, k);
        for (int block = 0; block < p->width / 8; block += 2) {
            ir_value both = load_matrices(x, values, 8 * k, 8 * block, true);
            for (int band = 0; band < x->bands; band++)
                for (int i = 0; i < 2; i++) add_mma(x, a[band], ir_half(f, both, i), p->sums[band][block + i]);
        }
    }
}

/* In tf32 a thread's terms are numbers t and t + 4 of eight. Both factors give columns 2t and 2t + 1 for those. */
static void weigh_in_tf32(const flash *x, const flash_stage *p, corner values) {
    ir_function *f = x->builder->f;
    values = moved(f, values, gpu_times(f, lane_t(x), 2), lane_g(x));
    for (int k = 0; k < x->step / 8; k++) {
        ir_value a[FLASH_MOST_BANDS];
        for (int band = 0; band < x->bands; band++) {
            ir_value weights = ir_get(f, p->scores[band][k]);
            a[band] = ir_bitcast(f, four_of(f, weights, weights, 0, 2, 1, 3), TY_U32);
        }
        for (int block = 0; block < p->width / 8; block++) {
            ir_value b = ir_splat(f, load(f, values, 8 * k, 8 * block, 1), 2);
            b = ir_bitcast(f, ir_insert(f, b, load(f, values, 8 * k + 1, 8 * block, 1), 1), TY_U32);
            for (int band = 0; band < x->bands; band++) add_mma(x, a[band], b, p->sums[band][block]);
        }
    }
}

/* The threads of a quad take turns to show the others their weights. */
static void weigh_by_fma(const flash *x, const flash_stage *p, corner values) {
    gpu_builder *b = x->builder;
    ir_function *f = b->f;
    for (int k = 0; k < x->step / 8; k++) {
        ir_value turn = ir_repeat(f, ir_int(f, FLASH_QUAD.size)), a[FLASH_MOST_BANDS];
        ir_value owner = ir_add(f, gpu_times(f, lane_g(x), FLASH_QUAD.size), turn);
        for (int band = 0; band < x->bands; band++) {
            ir_value operands[3] = {ir_get(f, p->scores[band][k]), owner};
            if (x->thread_rows == 1) operands[0] = ir_half(f, operands[0], 0);
            a[band] = gpu_emit(b, IR_EXCHANGE, ir_at(f, operands[0])->type, operands, 0);
        }
        corner c = moved(f, values, gpu_times(f, turn, 2), flash_feature(x, 0));
        for (int block = 0; block < p->width / 8; block += 2) {
            for (int e = 0; e < 2; e++) {
                ir_value v = load(f, c, 8 * k + e, 8 * block, 4);
                for (int i = 0; i < 2 * x->bands; i++) {
                    ir_value variable = p->sums[i / 2][block + i % 2], weights = a[i / 2];
                    int n = 2 * (i % 2);
                    weights = four_of(f, weights, weights, e, e, 2 + e, 2 + e);
                    ir_value features = four_of(f, v, v, n, n + 1, n, n + 1);
                    ir_set(f, variable, ir_mulacc(f, weights, features, ir_get(f, variable)));
                }
            }
        }
        ir_end(f);
    }
}

void flash_add_weighted(flash *x, ir_value offset) {
    FOR_EACH_STAGE_IN_LOOP(p, x) {
        if (!flash_takes_weights(p)) continue;
        corner values = step_of(x, p, offset);
        if (x->engine == ENGINE_HALF) weigh_in_halves(x, p, values);
        if (x->engine == ENGINE_TF32) weigh_in_tf32(x, p, values);
        if (x->engine == ENGINE_FMA) weigh_by_fma(x, p, values);
    }
}
