/*     for each mr rows of the strip          whose A stays in L1
 *         for each panel of nr columns       whose B streams from L2
 *             totals = 0
 *             for each step of K: totals += A[rows, k] * B[k, panel]
 *             sums = totals, or sums += totals
 *
 * Prefetches are spread evenly over the iterations, since a burst of them would hold up the loads of B. */
#include "backends/codegen/cpu/microkernel.h"

/* Of the fixed-point numbers that pace the prefetches. */
#define FRACTION_BITS 16

/* The parameters: the fields of tile_operands, each as an i64. */
enum {
    ROWS,
    ROW_COUNT,
    ORIGIN,
    STEPS,
    STEP_COUNT,
    B,
    SUMS,
    COLUMN_COUNT,
    IS_FIRST,
    LINES,
    LINE_COUNT,
    PANEL_PITCH,
    PARAMETER_COUNT
};

typedef struct tile {
    ir_function *f;
    const target *target;
    tile_shape shape; /* with a panel pitch of 0 if that is a parameter */
    bool has_steps;   /* a table of them */
    bool accumulates; /* the sums may have to be added to */
    int iteration_lines;
    ir_value row, panel; /* of the current tile */
    ir_value rows[TILE_MAX_MR], totals[TILE_MAX_MR][TILE_MAX_VECTORS];
    ir_value fetched, pace; /* a variable with the position in the prefetch list, and its step for each iteration */
} tile;

static ir_value number(const tile *t, int parameter) { return ir_parameter(t->f, parameter, TY_I64); }

static ir_value pointer(const tile *t, int parameter, ty_dtype dtype) {
    return ir_retype(t->f, number(t, parameter), ir_pointer(dtype));
}

/* The start of A in a row of the tile. */
static ir_value row_address(const tile *t, int row) {
    ir_function *f = t->f;
    ir_value address = ir_read(f, pointer(t, ROWS, TY_I64), ir_with_int(f, OP_ADD, t->row, row));
    address = ir_add(f, address, ir_with_int(f, OP_MUL, number(t, ORIGIN), (int64_t)dtype_size(t->shape.dtype)));
    return ir_retype(f, address, ir_pointer(t->shape.dtype));
}

/* The address of one of the tile's vectors in row `row` + `next` of B or of the sums, given the pitches there. */
static ir_value vector_in(const tile *t, int memory, int64_t panel_pitch, int64_t row_pitch, ir_value row, int next,
                          int vector) {
    ir_function *f = t->f;
    ir_value origin = pointer(t, memory, memory == B ? t->shape.b_dtype : t->shape.dtype);
    ir_value corner =
        ir_offset(f, origin, ir_mul(f, t->panel, panel_pitch ? ir_int(f, panel_pitch) : number(t, PANEL_PITCH)));
    ir_value start = ir_offset(f, corner, ir_with_int(f, OP_MUL, row, row_pitch));
    return ir_offset(f, start, ir_int(f, next * row_pitch + (int64_t)vector * t->shape.lanes));
}

static ir_value sum_at(const tile *t, int row, int vector) {
    return vector_in(t, SUMS, t->shape.nr, t->shape.pitch, t->row, row, vector);
}

/* The rank-1 update of step `first` + `next`. */
static void take_step(const tile *t, ir_value first, int next) {
    ir_function *f = t->f;
    const tile_shape *shape = &t->shape;
    ir_value step = ir_with_int(f, OP_ADD, first, next), columns[TILE_MAX_VECTORS];
    ir_value offset = t->has_steps ? ir_read(f, pointer(t, STEPS, TY_I64), step) : step;
    for (int j = 0; j < shape->vectors; j++)
        columns[j] = ir_load(f, vector_in(t, B, shape->panel_pitch, shape->step_pitch, first, next, j), shape->lanes,
                             IR_NONE, IR_NONE);
    for (int j = 0; shape->b_dtype != shape->dtype && j < shape->vectors; j++)
        columns[j] = arithmetic_cast(f, t->target, columns[j], shape->dtype);
    for (int i = 0; i < shape->mr; i++) {
        ir_value factor = ir_read(f, t->rows[i], offset);
        for (int j = 0; j < shape->vectors; j++)
            ir_set(f, t->totals[i][j], ir_mulacc(f, factor, columns[j], ir_get(f, t->totals[i][j])));
    }
}

/* Where the pace is below `iteration_lines`, some lines are fetched twice, which is cheaper than a branch. */
static void fetch_lines(const tile *t) {
    ir_function *f = t->f;
    if (t->iteration_lines == 0) return;
    ir_value fetched = ir_get(f, t->fetched);
    ir_value lines = ir_offset(f, pointer(t, LINES, TY_I64), ir_with_int(f, OP_SHR, fetched, FRACTION_BITS));
    for (int i = 0; i < t->iteration_lines; i++)
        ir_prefetch(f, ir_retype(f, ir_read(f, lines, ir_int(f, i)), ir_pointer(TY_U8)), 2);
    ir_set(f, t->fetched, ir_add(f, fetched, t->pace));
}

/* The list's length over the call's iterations, so that the last iteration comes to the last lines. */
static ir_value pace_of(const tile *t, ir_value across) {
    ir_function *f = t->f;
    ir_value tiles = ir_mul(f, across, ir_divide_up(f, number(t, ROW_COUNT), ir_int(f, t->shape.mr)));
    ir_value iterations = ir_mul(f, tiles, ir_with_int(f, OP_DIV, number(t, STEP_COUNT), t->shape.unroll));
    ir_value lines = ir_with_int(f, OP_MAX, ir_with_int(f, OP_SUB, number(t, LINE_COUNT), t->iteration_lines - 1), 0);
    ir_value pace = ir_div(f, ir_with_int(f, OP_SHL, lines, FRACTION_BITS), ir_with_int(f, OP_MAX, iterations, 1));
    return ir_with_int(f, OP_MIN, pace, (int64_t)t->iteration_lines << FRACTION_BITS);
}

static void fetch_sums(const tile *t) {
    int line_vectors = CACHE_LINE / (t->shape.lanes * (int)dtype_size(t->shape.dtype));
    for (int i = 0; i < t->shape.mr; i++)
        for (int j = 0; j < t->shape.vectors; j += line_vectors) ir_prefetch(t->f, sum_at(t, i, j), 1);
}

static void write_sums(const tile *t) {
    ir_function *f = t->f;
    int vectors = t->shape.vectors, count = t->shape.mr * vectors;
    ir_if(f, ir_with_int(f, OP_EQ, number(t, IS_FIRST), 0));
    for (int i = 0; i < count; i++) {
        ir_value total = t->totals[i / vectors][i % vectors];
        ir_value before = ir_load(f, sum_at(t, i / vectors, i % vectors), t->shape.lanes, IR_NONE, IR_NONE);
        ir_set(f, total, ir_add(f, before, ir_get(f, total)));
    }
    ir_end(f);
    for (int i = 0; i < count; i++)
        ir_store(f, sum_at(t, i / vectors, i % vectors), ir_get(f, t->totals[i / vectors][i % vectors]), IR_NONE);
}

static void multiply_tile(tile *t) {
    ir_function *f = t->f;
    ir_value zero = ir_int(f, 0), steps = number(t, STEP_COUNT);
    for (int i = 0; i < t->shape.mr; i++)
        for (int j = 0; j < t->shape.vectors; j++)
            t->totals[i][j] = ir_variable(f, ir_const(f, ir_vector(t->shape.dtype, t->shape.lanes), 0));
    if (t->accumulates) fetch_sums(t);
    ir_value whole = ir_sub(f, steps, ir_with_int(f, OP_AND, steps, t->shape.unroll - 1));
    ir_value first = ir_loop(f, zero, whole, ir_int(f, t->shape.unroll));
    fetch_lines(t);
    for (int i = 0; i < t->shape.unroll; i++) take_step(t, first, i);
    ir_end(f);
    if (t->shape.unroll > 1) {
        take_step(t, ir_loop(f, whole, steps, ir_int(f, 1)), 0);
        ir_end(f);
    }
    write_sums(t);
}

static void multiply_rows(tile t, int mr, ir_value across) {
    t.shape.mr = mr;
    for (int i = 0; i < mr; i++) t.rows[i] = row_address(&t, i);
    t.panel = ir_repeat(t.f, across);
    multiply_tile(&t);
    ir_end(t.f);
}

static void write_microkernel(tile *t) {
    ir_function *f = t->f;
    ir_value zero = ir_int(f, 0), width = ir_int(f, t->shape.nr);
    ir_value across = ir_divide_up(f, number(t, COLUMN_COUNT), width);
    ir_note(f, "tile %d x %d of %s, %d steps of K an iteration", t->shape.mr, t->shape.nr, dtype_name(t->shape.dtype),
            t->shape.unroll);
    t->fetched = ir_variable(f, zero);
    t->pace = pace_of(t, across);
    t->row = ir_loop(f, zero, number(t, ROW_COUNT), ir_int(f, t->shape.mr));
    if (t->shape.low_mr) {
        ir_if(f, ir_with_int(f, OP_LE, ir_sub(f, number(t, ROW_COUNT), t->row), t->shape.low_mr));
        multiply_rows(*t, t->shape.low_mr, across);
        ir_else(f);
    }
    multiply_rows(*t, t->shape.mr, across);
    if (t->shape.low_mr) ir_end(f);
    ir_end(f);
    ir_return(f, zero);
}

void microkernel_call(lowering *l, tile_shape shape, const tile_operands *o) {
    ir_function *f = l->f;
    if (o->panel_pitch) shape.panel_pitch = 0;
    tile t = {.target = l->target,
              .shape = shape,
              .has_steps = o->steps,
              .accumulates = !ir_is(f, o->is_first, 1),
              .iteration_lines = o->iteration_lines};
    const int64_t key[] = {shape.dtype,       shape.lanes,       shape.vectors, shape.mr,    shape.pitch,
                           shape.step_pitch,  shape.panel_pitch, shape.unroll,  t.has_steps, t.accumulates,
                           t.iteration_lines, shape.b_dtype,     shape.low_mr};
    int microkernel = lowering_microkernel(l, key, sizeof key, &t.f);
    if (t.f && ir_fits(t.f, shape.mr, TILE_MAX_MR, "rows in a tile") &&
        ir_fits(t.f, shape.vectors, TILE_MAX_VECTORS, "vectors in a tile"))
        write_microkernel(&t);

    const ir_value values[PARAMETER_COUNT] = {
        [ROWS] = o->rows,
        [ROW_COUNT] = o->row_count,
        [ORIGIN] = o->origin,
        [STEPS] = o->steps,
        [STEP_COUNT] = o->step_count,
        [B] = o->b,
        [SUMS] = o->sums,
        [COLUMN_COUNT] = o->column_count,
        [IS_FIRST] = o->is_first,
        [LINES] = o->prefetches.lines,
        [LINE_COUNT] = o->prefetches.lines ? ir_get(f, o->prefetches.count) : IR_NONE,
        [PANEL_PITCH] = o->panel_pitch,
    };
    ir_value parameters = ir_array(f, TY_I64, o->panel_pitch ? PARAMETER_COUNT : PANEL_PITCH);
    for (int i = 0; i < PARAMETER_COUNT; i++) {
        if (!values[i]) continue;
        bool is_pointer = ir_at(f, values[i])->type.pointer;
        ir_value word = is_pointer ? ir_retype(f, values[i], ir_vector(TY_I64, 1)) : ir_cast(f, values[i], TY_I64);
        ir_write(f, parameters, ir_int(f, i), word);
    }
    ir_ordered(f, (ir_instruction){.opcode = IR_CALL, .operands = {parameters}, .number = (uint64_t)microkernel});
}
