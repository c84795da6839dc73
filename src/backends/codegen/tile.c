/* A tile's scalars stay in the first cache while the slab streams past from the second. Prefetches are spread evenly
 * over the steps, since a burst of them would hold up the slab's own loads. */
#include "backends/codegen/tile.h"

/* The steps stop for this many lines at a time, unless that is more often than every LEAST_RUN steps. */
#define LINES_AT_A_STOP 3
#define LEAST_RUN 16

enum {
    ROWS,
    ROW_COUNT,
    ORIGIN,
    STEPS,
    STEP_COUNT,
    SLAB,
    SUMS,
    COLUMN_COUNT,
    IS_FIRST,
    LINES,
    LINE_COUNT,
    PARAMETER_COUNT
};

typedef struct tile {
    ir_function *f;
    tile_shape shape;
    bool listed, prefetches;
    ir_value row, column; /* of its corner */
    ir_value rows[TILE_MAX_HEIGHT], totals[TILE_MAX_HEIGHT][TILE_MAX_VECTORS];
    ir_value fetched;    /* a variable that counts the lines */
    ir_value run, burst; /* the steps between stops, and the lines at each */
} tile;

static ir_value number(const tile *t, int parameter) { return ir_parameter(t->f, parameter, TY_I64); }

static ir_value pointer(const tile *t, int parameter, ty_dtype dtype) {
    return ir_retype(t->f, number(t, parameter), ir_pointer(dtype));
}

/* The scalars of a row, counted from the corner. */
static ir_value row_address(const tile *t, int row) {
    ir_function *f = t->f;
    ir_value address = ir_read(f, pointer(t, ROWS, TY_I64), ir_with_int(f, OP_ADD, t->row, row));
    address = ir_add(f, address, ir_with_int(f, OP_MUL, number(t, ORIGIN), (int64_t)dtype_size(t->shape.dtype)));
    return ir_retype(f, address, ir_pointer(t->shape.dtype));
}

/* Where one of the tile's vectors lies in a line of the slab or of the sums. */
static ir_value vector_in(const tile *t, int memory, ir_value line, int vector) {
    ir_function *f = t->f;
    ir_value corner = ir_offset(f, pointer(t, memory, t->shape.dtype), t->column);
    ir_value start = ir_with_int(f, OP_MUL, line, t->shape.pitch);
    return ir_offset(f, corner, ir_with_int(f, OP_ADD, start, (int64_t)vector * t->shape.lanes));
}

static ir_value sum_at(const tile *t, int row, int vector) {
    return vector_in(t, SUMS, ir_with_int(t->f, OP_ADD, t->row, row), vector);
}

static void take_steps(const tile *t, ir_value first, ir_value end) {
    ir_function *f = t->f;
    ir_value step = ir_loop(f, first, end, ir_int(f, 1));
    ir_value offset = t->listed ? ir_read(f, pointer(t, STEPS, TY_I64), step) : step, columns[TILE_MAX_VECTORS];
    for (int j = 0; j < t->shape.vectors; j++)
        columns[j] = ir_load(f, vector_in(t, SLAB, step, j), t->shape.lanes, IR_NONE, IR_NONE);
    for (int i = 0; i < t->shape.height; i++) {
        ir_value factor = ir_read(f, t->rows[i], offset);
        for (int j = 0; j < t->shape.vectors; j++)
            ir_set(f, t->totals[i][j], ir_mulacc(f, factor, columns[j], ir_get(f, t->totals[i][j])));
    }
    ir_end(f);
}

static void fetch_lines(const tile *t) {
    ir_function *f = t->f;
    ir_value first = ir_get(f, t->fetched), end = ir_min(f, ir_add(f, first, t->burst), number(t, LINE_COUNT));
    ir_value line = ir_read(f, pointer(t, LINES, TY_I64), ir_loop(f, first, end, ir_int(f, 1)));
    ir_prefetch(f, ir_retype(f, line, ir_pointer(TY_U8)), 2);
    ir_end(f);
    ir_set(f, t->fetched, end);
}

static void write_sums(const tile *t) {
    ir_function *f = t->f;
    int vectors = t->shape.vectors, count = t->shape.height * vectors;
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
    for (int i = 0; i < t->shape.height; i++)
        for (int j = 0; j < t->shape.vectors; j++)
            t->totals[i][j] = ir_variable(f, ir_const(f, ir_vector(t->shape.dtype, t->shape.lanes), 0));
    if (t->prefetches) {
        ir_value first = ir_loop(f, zero, steps, t->run);
        fetch_lines(t);
        take_steps(t, first, ir_min(f, ir_add(f, first, t->run), steps));
        ir_end(f);
    } else {
        take_steps(t, zero, steps);
    }
    write_sums(t);
}

static void write_routine(tile *t) {
    ir_function *f = t->f;
    ir_value zero = ir_int(f, 0), height = ir_int(f, t->shape.height);
    ir_value width = ir_int(f, (int64_t)t->shape.vectors * t->shape.lanes);
    ir_value tiles = ir_divide_up(f, number(t, ROW_COUNT), height);
    tiles = ir_mul(f, tiles, ir_divide_up(f, number(t, COLUMN_COUNT), width));
    ir_value steps = number(t, STEP_COUNT), lines = number(t, LINE_COUNT);
    ir_value run = ir_divide_up(f, ir_with_int(f, OP_MUL, ir_mul(f, tiles, steps), LINES_AT_A_STOP), lines);
    t->run = ir_with_int(f, OP_MAX, ir_round_up(f, run, LEAST_RUN), LEAST_RUN);
    t->burst = ir_divide_up(f, lines, ir_mul(f, tiles, ir_divide_up(f, steps, t->run)));
    t->fetched = ir_variable(f, zero);

    t->row = ir_loop(f, zero, number(t, ROW_COUNT), height);
    for (int i = 0; i < t->shape.height; i++) t->rows[i] = row_address(t, i);
    t->column = ir_loop(f, zero, number(t, COLUMN_COUNT), width);
    multiply_tile(t);
    ir_end(f);
    ir_end(f);
    ir_return(f, zero);
}

void tile_multiply(lowering *l, tile_shape shape, const tile_operands *o) {
    ir_function *f = l->f;
    tile t = {.shape = shape, .listed = o->steps, .prefetches = o->ahead.lines};
    const int64_t key[] = {shape.dtype, shape.lanes, shape.vectors, shape.height, shape.pitch, t.listed, t.prefetches};
    int routine = lowering_routine(l, key, sizeof key, &t.f);
    if (t.f) write_routine(&t);

    const ir_value values[PARAMETER_COUNT] = {
        [ROWS] = o->rows,
        [ROW_COUNT] = o->row_count,
        [ORIGIN] = o->origin,
        [STEPS] = o->steps,
        [STEP_COUNT] = o->step_count,
        [SLAB] = o->slab,
        [SUMS] = o->sums,
        [COLUMN_COUNT] = o->column_count,
        [IS_FIRST] = o->is_first,
        [LINES] = o->ahead.lines,
        [LINE_COUNT] = t.prefetches ? ir_get(f, o->ahead.count) : IR_NONE,
    };
    ir_value parameters = ir_array(f, TY_I64, PARAMETER_COUNT);
    for (int i = 0; i < PARAMETER_COUNT; i++) {
        if (!values[i]) continue;
        bool is_pointer = ir_at(f, values[i])->type.pointer;
        ir_value word = is_pointer ? ir_retype(f, values[i], ir_vector(TY_I64, 1)) : ir_cast(f, values[i], TY_I64);
        ir_write(f, parameters, ir_int(f, i), word);
    }
    ir_ordered(f, (ir_instruction){.opcode = IR_CALL, .operands = {parameters}, .number = (uint64_t)routine});
}
