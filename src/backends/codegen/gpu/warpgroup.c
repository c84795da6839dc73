#include "backends/codegen/gpu/warpgroup.h"

#define VECTOR_LANES 8
#define ROW_BYTES 128

ir_value gpu_shared_panels(gpu_builder *b, ty_dtype dtype, int64_t elements) {
    b->shared_used = (int)rounded_up(b->shared_used, GPU_SHARED_ALIGNMENT);
    return gpu_shared(b, dtype, elements);
}

ir_value panel_element(ir_function *f, panel_tile t, ir_value row, ir_value column) {
    const int vectors = PANEL_WIDTH / VECTOR_LANES;
    ir_value place = ir_binary(f, OP_XOR, gpu_digit(f, column, VECTOR_LANES, vectors), gpu_digit(f, row, 1, vectors));
    place = gpu_times(f, ir_assume(f, place, 0, vectors - 1), VECTOR_LANES);
    place = ir_add(f, place, gpu_digit(f, column, 1, VECTOR_LANES));
    ir_value rows_before = ir_add(f, gpu_times(f, ir_with_int(f, OP_DIV, column, PANEL_WIDTH), t.rows), row);
    return ir_offset(f, ir_offset(f, t.start, place), gpu_times(f, rows_before, PANEL_WIDTH));
}

void warpgroup_barrier(gpu_builder *b) { gpu_emit(b, IR_BARRIER, (ir_type){0}, NULL, IR_BEFORE_WARPGROUPS); }

/* The tensor cores apply the swizzle to the address that they are given. */
warpgroup_factor warpgroup_factor_at(ir_function *f, panel_tile t, bool transposed, ir_value across, int k) {
    int64_t deeper = transposed ? k * PANEL_WIDTH : k / PANEL_WIDTH * t.rows * PANEL_WIDTH + k % PANEL_WIDTH;
    ir_value first = ir_offset(f, t.start, gpu_times(f, across, transposed ? t.rows : PANEL_WIDTH));
    return (warpgroup_factor){ir_offset(f, first, ir_int(f, deeper)), t.rows, transposed};
}

ir_value warpgroup_sums(ir_function *f, const ir_value *blocks, int count) {
    ir_value list = IR_NONE;
    while (count-- > 0) list = ir_pure(f, (ir_instruction){.opcode = IR_VARIABLES, .operands = {blocks[count], list}});
    return list;
}

void warpgroup_begin(gpu_builder *b, ir_value sums) {
    gpu_emit(b, IR_WARPGROUP_BEGIN, (ir_type){0}, (ir_value[3]){sums}, 0);
}

void warpgroup_multiply(gpu_builder *b, warpgroup_factor first, warpgroup_factor second, ir_value sums, bool adds) {
    ir_instruction in = {.opcode = IR_WARPGROUP_MULTIPLY, .operands = {first.value, second.value, sums}};
    in.operands[3] = ir_int(b->f, (int64_t)second.panel_rows * ROW_BYTES);
    in.number = (first.transposed ? IR_TRANSPOSES_A : 0) | (second.transposed ? IR_TRANSPOSES_B : 0) |
                (adds ? 0 : IR_REPLACES_SUMS);
    ir_ordered(b->f, in);
}

void warpgroup_commit(gpu_builder *b) { gpu_emit(b, IR_WARPGROUP_GROUP, (ir_type){0}, NULL, 0); }

void warpgroup_wait(gpu_builder *b, ir_value sums, int groups_left) {
    gpu_emit(b, IR_WARPGROUP_WAIT, (ir_type){0}, (ir_value[3]){sums}, (uint64_t)groups_left);
}
