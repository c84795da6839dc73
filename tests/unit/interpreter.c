/* The interpreter on kernels that are written out by hand, so that no scheduler stands between it and the answer. */
#include "backends/backend.h"
#include "runner.h"

#include <math.h>

static arena memory;
static kernel built;
static kernel_stage *stage;

static int start_kernel(void **state) {
    (void)state;
    built = (kernel){.stages = ARENA_NEW(&memory, kernel_stage, 2), .scratches = ARENA_NEW(&memory, kernel_scratch, 1)};
    return 0;
}

static int free_kernel(void **state) {
    (void)state;
    arena_free(&memory);
    return 0;
}

#define KERNEL_TEST(name) TEST_WITH(name, start_kernel, free_kernel)

static value_id add_value(kernel_value v) {
    stage->values[stage->value_count] = v;
    return stage->value_count++;
}

static value_id integer(int64_t x) {
    return add_value((kernel_value){.kind = VALUE_CONST, .dtype = TY_I64, .bits = (scalar)x});
}

/* Value i is the position on axis i, and launch parameter i is its extent. */
static void add_stage(stage_kind kind, int axes, int outer) {
    stage = &built.stages[built.stage_count++];
    *stage = (kernel_stage){.kind = kind, .axis_count = axes, .outer_count = outer};
    stage->values = ARENA_NEW(&memory, kernel_value, 40);
    stage->stores = ARENA_NEW(&memory, kernel_store, 2);
    for (int i = 0; i < axes; i++)
        add_value((kernel_value){.kind = VALUE_AXIS, .dtype = TY_I64, .axes = 1U << i, .number = i});
    for (int i = 0; i < axes; i++)
        stage->axes[i].extent = add_value((kernel_value){.kind = VALUE_PARAMETER, .dtype = TY_I64, .number = i});
}

/* Element i * i_stride + j * j_stride of an argument, or of the scratch for -1. A stride of 0 leaves its term out. */
static kernel_access at(int argument, value_id i, int64_t i_stride, value_id j, int64_t j_stride) {
    kernel_access a = {argument < 0, argument < 0 ? 0 : argument, 0, ARENA_NEW(&memory, kernel_term, 2)};
    if (i_stride != 0) a.terms[a.term_count++] = (kernel_term){i, integer(i_stride)};
    if (j_stride != 0) a.terms[a.term_count++] = (kernel_term){j, integer(j_stride)};
    return a;
}

static value_id load(ty_dtype dtype, kernel_access access, value_id mask) {
    kernel_value v = {.kind = VALUE_LOAD, .dtype = dtype, .operands = {mask}, .access = access};
    for (int i = 0; i < access.term_count; i++) v.axes |= stage->values[access.terms[i].index].axes;
    if (mask != NO_VALUE) v.axes |= stage->values[mask].axes;
    return add_value(v);
}

static value_id apply(op o, ty_dtype dtype, value_id a, value_id b) {
    uint32_t axes = stage->values[a].axes | (b == NO_VALUE ? 0 : stage->values[b].axes);
    if (!op_is(o, OP_CLASS_ELEMENTWISE))
        axes = (1U << (op_is(o, OP_CLASS_SCAN) ? stage->axis_count : stage->outer_count)) - 1;
    return add_value((kernel_value){.kind = VALUE_OP, .op = o, .dtype = dtype, .operands = {a, b}, .axes = axes});
}

static void store(kernel_access access, value_id value) {
    stage->stores[stage->store_count++] = (kernel_store){access, value, stage->kind == STAGE_SCATTER};
}

static void run(void *const *arguments, const scalar *extents, int threads) {
    program p;
    assert_int_equal(backend_cpu.compile((const kernel *[]){&built}, 1, &p), TY_OK);
    size_t bytes = backend_cpu.workspace_bytes(p, extents, threads);
    launch l = {arguments, extents, threads, memory_allocate_data(bytes), false};
    assert_int_equal(backend_cpu.launch(p, &l), TY_OK);
    memory_free_data(l.workspace, bytes);
    backend_cpu.unload(p);
}

static float *waves(int64_t count) {
    float *x = ARENA_NEW(&memory, float, count);
    for (int64_t i = 0; i < count; i++) x[i] = (float)(sin((double)i) * exp((double)(i % 40 - 20)));
    return x;
}

static float *transposed(const float *x, int64_t rows, int64_t columns) {
    float *result = ARENA_NEW(&memory, float, (rows * columns));
    for (int64_t i = 0; i < rows * columns; i++) result[i % columns * rows + i / columns] = x[i];
    return result;
}

static float *matmul(float *a, bool turn_a, float *b, bool turn_b, int64_t m, int64_t n, int64_t k, int threads) {
    built.stage_count = 0;
    add_stage(STAGE_REDUCE, 3, 2);
    value_id left = load(TY_F32, at(0, 0, turn_a ? 1 : k, 2, turn_a ? m : 1), NO_VALUE);
    value_id right = load(TY_F32, at(1, 2, turn_b ? 1 : n, 1, turn_b ? k : 1), NO_VALUE);
    store(at(2, 0, n, 1, 1), apply(OP_SUM, TY_F32, apply(OP_MUL, TY_F32, left, right), NO_VALUE));
    float *c = ARENA_NEW(&memory, float, (m * n));
    run((void *[]){turn_a ? transposed(a, m, k) : a, turn_b ? transposed(b, k, n) : b, c}, (scalar[]){m, n, k},
        threads);
    return c;
}

KERNEL_TEST(a_matmul_has_the_same_bits_whatever_its_strides_and_threads) {
    const int64_t m = 70, n = 259, k = 263;
    float *a = waves(m * k), *b = waves(k * n), *c = matmul(a, false, b, false, m, n, k, 1);
    for (int64_t i = 0; i < m * n; i++) {
        double sum = 0, size = 0;
        for (int64_t j = 0; j < k; j++) {
            double product = (double)a[i / n * k + j] * b[j * n + i % n];
            sum += product;
            size += fabs(product);
        }
        assert_true(fabs(c[i] - sum) <= 2e-7 * size);
    }
    for (int turns = 0; turns < 4; turns++)
        assert_memory_equal(matmul(a, turns & 1, b, turns & 2, m, n, k, 2 + turns), c, m * n * sizeof *c);
}

KERNEL_TEST(long_sums_lose_nothing) {
    float tenth = 0.1F, sum;
    double wide_tenth = 0.1, wide_sum;
    for (ty_dtype d = TY_F32; d <= TY_F64; d++) {
        built.stage_count = 0;
        add_stage(STAGE_REDUCE, 1, 0);
        store(at(1, 0, 0, 0, 0), apply(OP_SUM, d, load(d, at(0, 0, 0, 0, 0), NO_VALUE), NO_VALUE));
        run(d == TY_F32 ? (void *[]){&tenth, &sum} : (void *[]){&wide_tenth, &wide_sum}, (scalar[]){1 << 22}, 1);
    }
    assert_true(sum == 0.1F * 0x1p22F && wide_sum == 0.1 * 0x1p22);
}

KERNEL_TEST(a_masked_lane_loads_nothing) {
    int32_t x = 7, result[300];
    add_stage(STAGE_MAP, 1, 1);
    store(at(1, 0, 1, 0, 0), load(TY_I32, at(0, 0, INT64_C(1) << 58, 0, 0), apply(OP_LT, TY_BOOL, 0, integer(1))));
    run((void *[]){&x, result}, (scalar[]){300}, 1);
    for (int i = 0; i < 300; i++) assert_int_equal(result[i], i == 0 ? 7 : 0);
}

KERNEL_TEST(every_load_comes_before_the_first_store) {
    int16_t a[] = {1, 2, 3}, b[] = {4, 5, 6};
    add_stage(STAGE_MAP, 1, 1);
    store(at(0, 0, 1, 0, 0), load(TY_I16, at(1, 0, 1, 0, 0), NO_VALUE));
    store(at(1, 0, 1, 0, 0), load(TY_I16, at(0, 0, 1, 0, 0), NO_VALUE));
    run((void *[]){a, b}, (scalar[]){3}, 1);
    assert_true(a[2] == 6 && b[2] == 3);
}

KERNEL_TEST(stages_pass_a_row_through_scratch) {
    const int64_t rows = 500, columns = 300;
    float *x = waves(rows * columns), *y = ARENA_NEW(&memory, float, (rows * columns));
    built.row_axes = built.scratch_count = 1;
    built.scratches[0] = (kernel_scratch){.dtype = TY_F32, .row_elements = 1};
    add_stage(STAGE_REDUCE, 2, 1);
    store(at(-1, 0, 0, 0, 0), apply(OP_REDUCE_MAX, TY_F32, load(TY_F32, at(0, 0, columns, 1, 1), NO_VALUE), NO_VALUE));
    add_stage(STAGE_MAP, 2, 2);
    value_id element = load(TY_F32, at(0, 0, columns, 1, 1), NO_VALUE);
    store(at(1, 0, columns, 1, 1), apply(OP_SUB, TY_F32, element, load(TY_F32, at(-1, 0, 0, 0, 0), NO_VALUE)));
    run((void *[]){x, y}, (scalar[]){rows, columns}, 3);
    for (int64_t row = 0; row < rows * columns; row += columns) {
        float greatest = -INFINITY;
        for (int64_t i = row; i < row + columns; i++) greatest = fmaxf(greatest, x[i]);
        for (int64_t i = row; i < row + columns; i++) assert_true(y[i] == x[i] - greatest);
    }
}

static const int64_t *positions_of(op o, double *x, int64_t count) {
    int64_t *positions = ARENA_NEW(&memory, int64_t, count + 1);
    positions[0] = -1;
    built.stage_count = 0;
    add_stage(o == OP_ARGSORT ? STAGE_SCAN : STAGE_REDUCE, 1, 0);
    store(at(1, 0, o == OP_ARGSORT, 0, 0), apply(o, TY_I64, load(TY_F64, at(0, 0, 1, 0, 0), NO_VALUE), NO_VALUE));
    run((void *[]){x, positions}, (scalar[]){count}, 1);
    return positions;
}

KERNEL_TEST(positions_go_to_the_first_of_equals_and_nan_is_extreme) {
    double x[] = {3, 0, -INFINITY, 3, -0.0, NAN, -2, NAN};
    assert_memory_equal(positions_of(OP_ARGSORT, x, 8), ((int64_t[]){2, 6, 1, 4, 0, 3, 5, 7}), 8 * sizeof(int64_t));
    assert_int_equal(*positions_of(OP_ARGMAX, x, 5), 0);
    assert_int_equal(*positions_of(OP_ARGMIN, x, 5), 2);
    assert_int_equal(*positions_of(OP_ARGMIN, x, 8), 5);
    assert_int_equal(*positions_of(OP_ARGMAX, x, 0), 0);
}

KERNEL_TEST(a_scan_carries_across_blocks) {
    int64_t sums[2][700];
    add_stage(STAGE_SCAN, 2, 1);
    store(at(0, 0, 700, 1, 1), apply(OP_CUMSUM, TY_I64, 1, NO_VALUE));
    run((void *[]){sums}, (scalar[]){2, 700}, 2);
    for (int i = 0; i < 700; i++) assert_int_equal(sums[1][i], i * (i + 1) / 2);
}

KERNEL_TEST(a_scatter_adds_at_repeated_indices) {
    int64_t totals[3] = {0};
    add_stage(STAGE_SCATTER, 1, 0);
    store(at(0, apply(OP_REM, TY_I64, 0, integer(3)), 1, 0, 0), 0);
    run((void *[]){totals}, (scalar[]){600}, 2);
    assert_memory_equal(totals, ((int64_t[]){59700, 59900, 60100}), sizeof totals);
}
