#include "backends/codegen/gpu/thread_group.h"

ir_value group_rank(const gpu_builder *b, thread_group group) {
    return gpu_digit(b->f, b->thread, group.stride, group.size);
}

/* A collective has two levels: shuffles within each warp, and then shared memory across warps. */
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

/* Stores each thread's value in shared memory, and gives the address of the value of its group's rank 0. */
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
