#include "backends/codegen/gpu/builder.h"

void gpu_set_threads(gpu_builder *b, int threads) {
    b->shape->threads = threads;
    b->thread = ir_assume(b->f, ir_input(b->f, IR_INPUT_THREAD), 0, threads - 1);
}

bool gpu_begin(gpu_builder *b, const char *schedule, int threads) {
    if (!LIST_RESERVE(b->passes, b->passes->count + 1)) return false;
    gpu_pass *pass = &b->passes->at[b->passes->count];
    if (!ir_start(&pass->code, IR_GPU, schedule)) return false;
    b->passes->count++;
    pass->shape = (gpu_shape){.schedule = schedule, .rounds = 1};
    b->f = &pass->code;
    b->shape = &pass->shape;
    gpu_set_threads(b, threads);
    b->shared = ir_shared(b->f, TY_U8, 0);
    b->shared_used = 0;
    b->workspace_used = ir_int(b->f, 0);
    b->scratches = ARENA_NEW(&b->f->memory, scratch_view, b->kernel->scratch_count);
    return b->scratches != NULL;
}

bool gpu_end(gpu_builder *b) {
    return ir_finish(b->f) && formula_from(&b->shape->blocks, b->f, b->blocks, b->lasting) &&
           formula_from(&b->shape->workspace_bytes, b->f, b->workspace_used, b->lasting);
}

ir_value gpu_grid(gpu_builder *b, ir_value blocks) {
    b->blocks = blocks;
    if (ir_highest(b->f, blocks) <= 1) return ir_int(b->f, 0);
    return ir_assume(b->f, ir_input(b->f, IR_INPUT_BLOCK), 0, lesser(ir_highest(b->f, blocks), INT32_MAX) - 1);
}

ir_value gpu_shared(gpu_builder *b, ty_dtype dtype, int64_t elements) {
    ir_value start = ir_offset(b->f, b->shared, ir_int(b->f, b->shared_used));
    int64_t bytes = elements * (int64_t)dtype_size(dtype);
    b->shared_used += (int)((bytes + GPU_VECTOR_BYTES - 1) / GPU_VECTOR_BYTES * GPU_VECTOR_BYTES);
    b->shape->shared_bytes = (int)greater(b->shape->shared_bytes, b->shared_used);
    return ir_retype(b->f, start, ir_pointer(dtype));
}

ir_value gpu_workspace(gpu_builder *b, ty_dtype dtype, ir_value elements) {
    ir_function *f = b->f;
    ir_value start = ir_offset(f, ir_input(f, IR_INPUT_WORKSPACE), b->workspace_used);
    ir_value bytes = ir_round_up(f, gpu_times(f, elements, (int64_t)dtype_size(dtype)), GPU_VECTOR_BYTES);
    b->workspace_used = ir_add(f, b->workspace_used, bytes);
    return ir_retype(f, start, ir_pointer(dtype));
}

ir_value gpu_emit(gpu_builder *b, ir_opcode opcode, ir_type type, const ir_value operands[3], uint64_t number) {
    ir_instruction in = {.opcode = opcode, .type = type, .number = number};
    for (int i = 0; operands && i < 3; i++) in.operands[i] = operands[i];
    return ir_ordered(b->f, in);
}

ir_value gpu_peel(ir_function *f, ir_value *x, ir_value count) {
    ir_value divisor = ir_with_int(f, OP_MAX, count, 1);
    ir_value digit = ir_binary(f, OP_REM, *x, divisor);
    *x = ir_div(f, *x, divisor);
    return digit;
}

ir_value group_rank(const gpu_builder *b, thread_group group) {
    return gpu_digit(b->f, b->thread, group.stride, group.size);
}

/* A team is a team within each warp, which exchanges registers, and one across warps, which goes through memory. */
static thread_group within_warp(thread_group group) {
    return (thread_group){gpu_clamp(GPU_WARP / group.stride, 1, group.size), group.stride};
}

static thread_group across_warps(thread_group group) {
    int near = within_warp(group).size;
    return (thread_group){group.size / near, group.stride * near};
}

static ir_value exchange(gpu_builder *b, ir_value value, ir_value thread) {
    if (!value) return IR_NONE;
    return gpu_emit(b, IR_EXCHANGE, ir_at(b->f, value)->type, (ir_value[3]){value, thread}, 0);
}

/* Puts each thread's value in shared memory, and gives the place of that of the team's first thread. */
static ir_value publish(gpu_builder *b, thread_group group, ir_value value) {
    if (!value) return IR_NONE;
    ir_function *f = b->f;
    int lanes = ir_lanes(f, value);
    ir_value values = gpu_shared(b, ir_dtype(f, value), (int64_t)b->shape->threads * lanes);
    ir_write(f, values, gpu_times(f, b->thread, lanes), value);
    ir_value first = ir_sub(f, b->thread, gpu_times(f, group_rank(b, group), group.stride));
    return ir_offset(f, values, gpu_times(f, first, lanes));
}

static ir_value published(gpu_builder *b, thread_group group, ir_value first, int rank, int lanes) {
    if (!first) return IR_NONE;
    ir_value place = ir_offset(b->f, first, ir_int(b->f, (int64_t)rank * group.stride * lanes));
    return ir_load(b->f, place, lanes, IR_NONE, IR_NONE);
}

partial group_reduce(gpu_builder *b, thread_group group, op reduction, partial mine) {
    ir_function *f = b->f;
    thread_group near = within_warp(group), far = across_warps(group);
    for (int distance = near.stride; distance < near.stride * near.size; distance *= 2) {
        ir_value other = ir_with_int(f, OP_XOR, b->thread, distance);
        ir_value value = exchange(b, mine.value, other);
        mine = arithmetic_combine(f, reduction, mine, (partial){value, exchange(b, mine.position, other)});
    }
    if (far.size == 1) return mine;

    int mark = b->shared_used, lanes = ir_lanes(f, mine.value);
    ir_value values = publish(b, far, mine.value), positions = publish(b, far, mine.position);
    ir_barrier(f);
    for (int rank = 0; rank < far.size; rank++) {
        ir_value value = published(b, far, values, rank, lanes);
        partial next = {value, published(b, far, positions, rank, lanes)};
        mine = rank == 0 ? next : arithmetic_combine(f, reduction, mine, next);
    }
    ir_barrier(f);
    b->shared_used = mark;
    return mine;
}

partial group_exclusive_scan(gpu_builder *b, thread_group group, op reduction, partial mine, partial *total) {
    ir_function *f = b->f;
    thread_group near = within_warp(group), far = across_warps(group);
    int mark = b->shared_used, lanes = ir_lanes(f, mine.value);
    partial identity = arithmetic_identity(f, reduction, ir_dtype(f, mine.value), lanes), lower = identity;
    for (int distance = near.stride; distance < near.stride * near.size; distance *= 2) {
        ir_value thread = ir_with_int(f, OP_XOR, b->thread, distance), value = exchange(b, mine.value, thread);
        partial other = {value, exchange(b, mine.position, thread)};
        ir_value is_lower = ir_with_int(f, OP_NE, group_rank(b, (thread_group){2, distance}), 0);
        lower = partial_select(f, is_lower, arithmetic_combine(f, reduction, other, lower), lower);
        mine = arithmetic_combine(f, reduction, mine, other);
    }
    *total = mine;
    if (far.size == 1) return lower;

    ir_value values = publish(b, far, mine.value), positions = publish(b, far, mine.position);
    partial earlier = identity;
    ir_barrier(f);
    for (int rank = 0; rank < far.size; rank++) {
        if (rank > 0) earlier = partial_select(f, ir_with_int(f, OP_EQ, group_rank(b, far), rank), *total, earlier);
        ir_value value = published(b, far, values, rank, lanes);
        partial next = {value, published(b, far, positions, rank, lanes)};
        *total = rank == 0 ? next : arithmetic_combine(f, reduction, *total, next);
    }
    ir_barrier(f);
    b->shared_used = mark;
    return arithmetic_combine(f, reduction, earlier, lower);
}
