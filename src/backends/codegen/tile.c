/* Prefetches are spread evenly over the steps, since a burst of them would hold up the panel's own loads. */
#include "backends/codegen/tile.h"

#define STEPS_BETWEEN_FETCHES 16

enum { ROWS, ROW_COUNT, ORIGIN, STEPS, STEP_COUNT, PANEL, SUMS, IS_FIRST, LINES, LINE_COUNT, PARAMETER_COUNT };

typedef struct tile {
    ir_function *f;
    tile_shape shape;
    bool listed, prefetches;
    ir_value rows[TILE_MAX_HEIGHT], totals[TILE_MAX_HEIGHT * TILE_MAX_VECTORS];
} tile;

static ir_value number(const tile *t, int parameter) { return ir_parameter(t->f, parameter, TY_I64); }

static ir_value pointer(const tile *t, int parameter, ty_dtype dtype) {
    return ir_retype(t->f, number(t, parameter), ir_pointer(dtype));
}

/* Where a vector lies in memory that has a tile's width of elements in each line. */
static ir_value vector_in(const tile *t, int memory, ir_value line, int vector) {
    ir_value start = ir_with_int(t->f, OP_MUL, line, (int64_t)t->shape.vectors * t->shape.lanes);
    ir_value offset = ir_with_int(t->f, OP_ADD, start, (int64_t)vector * t->shape.lanes);
    return ir_offset(t->f, pointer(t, memory, t->shape.dtype), offset);
}

static ir_value load_vector(const tile *t, int memory, ir_value line, int vector) {
    return ir_load(t->f, vector_in(t, memory, line, vector), t->shape.lanes, IR_NONE, IR_NONE);
}

static void take_steps(const tile *t, ir_value first, ir_value end) {
    ir_function *f = t->f;
    ir_value step = ir_loop(f, first, end, ir_int(f, 1));
    ir_value offset = t->listed ? ir_read(f, pointer(t, STEPS, TY_I64), step) : step, columns[TILE_MAX_VECTORS];
    for (int j = 0; j < t->shape.vectors; j++) columns[j] = load_vector(t, PANEL, step, j);
    for (int i = 0; i < t->shape.height; i++) {
        ir_value factor = ir_read(f, t->rows[i], offset);
        for (int j = 0; j < t->shape.vectors; j++) {
            ir_value total = t->totals[i * t->shape.vectors + j];
            ir_set(f, total, ir_mulacc(f, factor, columns[j], ir_get(f, total)));
        }
    }
    ir_end(f);
}

static void fetch_lines(const tile *t, ir_value fetched, ir_value burst) {
    ir_function *f = t->f;
    ir_value first = ir_get(f, fetched), end = ir_min(f, ir_add(f, first, burst), number(t, LINE_COUNT));
    ir_value line = ir_read(f, pointer(t, LINES, TY_I64), ir_loop(f, first, end, ir_int(f, 1)));
    ir_prefetch(f, ir_retype(f, line, ir_pointer(TY_U8)), 2);
    ir_end(f);
    ir_set(f, fetched, end);
}

static void write_sums(const tile *t, ir_value row) {
    ir_function *f = t->f;
    int count = t->shape.height * t->shape.vectors;
    ir_if(f, ir_with_int(f, OP_EQ, number(t, IS_FIRST), 0));
    for (int i = 0; i < count; i++) {
        ir_value before = load_vector(t, SUMS, row, i);
        ir_set(f, t->totals[i], ir_add(f, before, ir_get(f, t->totals[i])));
    }
    ir_end(f);
    for (int i = 0; i < count; i++) ir_store(f, vector_in(t, SUMS, row, i), ir_get(f, t->totals[i]), IR_NONE);
}

static void write_routine(tile *t) {
    ir_function *f = t->f;
    ir_value zero = ir_int(f, 0), height = ir_int(f, t->shape.height), steps = number(t, STEP_COUNT);
    ir_value run = ir_int(f, STEPS_BETWEEN_FETCHES), fetched = ir_variable(f, zero);
    ir_value stops = ir_mul(f, ir_divide_up(f, number(t, ROW_COUNT), height), ir_divide_up(f, steps, run));
    ir_value burst = ir_divide_up(f, number(t, LINE_COUNT), stops);

    ir_value row = ir_loop(f, zero, number(t, ROW_COUNT), height);
    for (int i = 0; i < t->shape.height; i++) {
        ir_value address = ir_read(f, pointer(t, ROWS, TY_I64), ir_with_int(f, OP_ADD, row, i));
        address = ir_add(f, address, ir_with_int(f, OP_MUL, number(t, ORIGIN), (int64_t)dtype_size(t->shape.dtype)));
        t->rows[i] = ir_retype(f, address, ir_pointer(t->shape.dtype));
    }
    for (int i = 0; i < t->shape.height * t->shape.vectors; i++)
        t->totals[i] = ir_variable(f, ir_const(f, ir_vector(t->shape.dtype, t->shape.lanes), 0));
    if (t->prefetches) {
        ir_value first = ir_loop(f, zero, steps, run);
        fetch_lines(t, fetched, burst);
        take_steps(t, first, ir_min(f, ir_add(f, first, run), steps));
        ir_end(f);
    } else {
        take_steps(t, zero, steps);
    }
    write_sums(t, row);
    ir_end(f);
    ir_return(f, zero);
}

void tile_multiply(lowering *l, tile_shape shape, const tile_operands *o) {
    ir_function *f = l->f;
    tile t = {.shape = shape, .listed = o->steps, .prefetches = o->lines};
    const int key[] = {shape.dtype, shape.lanes, shape.vectors, shape.height, t.listed, t.prefetches};
    int routine = lowering_routine(l, key, sizeof key, &t.f);
    if (t.f) write_routine(&t);

    const ir_value values[PARAMETER_COUNT] = {o->rows,  o->row_count, o->origin,   o->steps, o->step_count,
                                              o->panel, o->sums,      o->is_first, o->lines, o->line_count};
    ir_value parameters = ir_array(f, TY_I64, PARAMETER_COUNT);
    for (int i = 0; i < PARAMETER_COUNT; i++) {
        if (!values[i]) continue;
        bool is_pointer = ir_at(f, values[i])->type.pointer;
        ir_value word = is_pointer ? ir_retype(f, values[i], ir_vector(TY_I64, 1)) : ir_cast(f, values[i], TY_I64);
        ir_write(f, parameters, ir_int(f, i), word);
    }
    ir_ordered(f, (ir_instruction){.opcode = IR_CALL, .operands = {parameters}, .number = (uint64_t)routine});
}
