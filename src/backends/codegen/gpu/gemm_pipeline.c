/* A GEMM's main loop, which fetches slices of the factors into shared memory ahead of their use. */
#include "backends/codegen/gpu/gemm_fetch.h"

/* The scales or the offsets of one factor's codes. A thread fetches those of a few rows and periods. */
typedef struct number_loader {
    const loader *codes;
    value_id value;
    int count, turns; /* in a slice, and for each thread */
    ir_value held[GEMM_MOST_FETCHES], buffers;
} number_loader;

static void start_numbers(number_loader *n, const loader *codes, value_id value) {
    const block_gemm *p = codes->gemm;
    gpu_builder *b = p->view->builder;
    *n = (number_loader){.codes = codes, .value = value};
    if (value == NO_VALUE) return;
    n->count = codes->operand->tile * (p->slice / p->period);
    n->buffers = gpu_shared(b, TY_F32, (int64_t)p->buffers * n->count);
    int turns = (n->count + b->shape->threads - 1) / b->shape->threads;
    if (ir_fits(b->f, turns, GEMM_MOST_FETCHES, "fetches of scales")) n->turns = turns;
    for (int i = 0; i < n->turns; i++) n->held[i] = ir_variable(b->f, ir_const(b->f, ir_vector(TY_F32, 1), 0));
}

static ir_value number_of_turn(const number_loader *n, int turn) {
    const gpu_builder *b = n->codes->gemm->view->builder;
    return gpu_plus(b->f, b->thread, (int64_t)turn * b->shape->threads);
}

static ir_value numbers_of(const number_loader *n, ir_value iteration) {
    const block_gemm *p = n->codes->gemm;
    ir_function *f = p->view->f;
    return n->buffers ? ir_offset(f, n->buffers, gpu_times(f, gpu_digit(f, iteration, 1, p->buffers), n->count))
                      : IR_NONE;
}

static void evaluate_numbers(const number_loader *n, ir_value slice) {
    const block_gemm *p = n->codes->gemm;
    const gemm_operand *x = n->codes->operand;
    ir_function *f = p->view->f;
    for (int i = 0; i < n->turns; i++) {
        ir_value period = number_of_turn(n, i), exists = ir_with_int(f, OP_LT, period, n->count);
        ir_value across = ir_add(f, gpu_times(f, n->codes->tile, x->tile), gpu_peel(f, &period, ir_int(f, x->tile)));
        ir_value k = ir_add(f, gpu_times(f, slice, p->slice), gpu_times(f, period, p->period));
        point at = p->view->point;
        exists = ir_both(f, exists, flat_enter(p->view, &at, x->side, across, 1));
        exists = ir_both(f, exists, flat_enter(p->view, &at, p->depth, k, 1));
        ir_set(f, n->held[i], value_or_zeros(&at, n->value, TY_F32, exists));
    }
}

static void store_numbers(const number_loader *n, ir_value iteration) {
    ir_function *f = n->codes->gemm->view->f;
    for (int i = 0; i < n->turns; i++) {
        ir_value number = number_of_turn(n, i), to = ir_offset(f, numbers_of(n, iteration), number);
        ir_store(f, to, ir_get(f, n->held[i]), ir_with_int(f, OP_LT, number, n->count));
    }
}

/* The slice that an iteration fetches, kept in range so that the builder knows its bounds. */
static ir_value slice_for(ir_function *f, ir_value iteration, ir_value first, ir_value end) {
    return ir_with_int(f, OP_MAX, ir_min(f, ir_add(f, first, iteration), gpu_plus(f, end, -1)), 0);
}

/* Iteration i fetches slice i and multiplies slice i - (buffers - 1). The buffer that it overwrites was last read in
 * iteration i - 1, so one barrier an iteration is enough. */
static void accumulate_by_warps(const loader *loaders, ir_value first, ir_value end) {
    const block_gemm *p = loaders->gemm;
    gpu_builder *b = p->view->builder;
    ir_function *f = b->f;
    bool copies = p->factors[SIDE_M].is_copied || p->factors[SIDE_N].is_copied;
    const loader *const last = &loaders[SIDE_COUNT - 1];
    number_loader numbers[GROUP_NUMBER_COUNT];
    for (int i = 0; i < GROUP_NUMBER_COUNT; i++)
        start_numbers(&numbers[i], &loaders[i == SCALE_OF_M ? SIDE_M : SIDE_N], p->group_numbers[i]);

    ir_value slices = ir_with_int(f, OP_MAX, ir_sub(f, end, first), 0);
    ir_value iteration = ir_repeat(f, gpu_plus(f, slices, p->buffers - 1)), is_fetching = ir_less(f, iteration, slices);
    ir_value slice = slice_for(f, iteration, first, end);
    if (copies) gpu_emit(b, IR_COPY_WAIT, (ir_type){0}, NULL, (uint64_t)p->buffers - 2);
    ir_barrier(f);

    ir_if(f, is_fetching);
    for (const loader *l = loaders; l <= last; l++) {
        if (l->operand->is_copied)
            loader_copy(l, slice, loader_buffer(l, iteration));
        else
            loader_evaluate(l, slice);
    }
    for (int i = 0; i < GROUP_NUMBER_COUNT; i++) evaluate_numbers(&numbers[i], slice);
    ir_end(f);
    if (copies) gpu_emit(b, IR_COPY_GROUP, (ir_type){0}, NULL, 0);

    ir_if(f, ir_binary(f, OP_LE, ir_int(f, p->buffers - 1), iteration));
    ir_value oldest = gpu_plus(f, iteration, 1), of_m = loader_buffer(&loaders[SIDE_M], oldest);
    ir_value in_shared[GROUP_NUMBER_COUNT];
    for (int i = 0; i < GROUP_NUMBER_COUNT; i++) in_shared[i] = numbers_of(&numbers[i], oldest);
    warp_multiply(p, (ir_value[]){of_m, loader_buffer(&loaders[SIDE_N], oldest)}, in_shared);
    ir_end(f);

    ir_if(f, is_fetching);
    for (const loader *l = loaders; l <= last; l++)
        if (!l->operand->is_copied) loader_store(l, loader_buffer(l, iteration));
    for (int i = 0; i < GROUP_NUMBER_COUNT; i++) store_numbers(&numbers[i], iteration);
    ir_end(f);
    ir_end(f);
}

static void copy_both(const loader *loaders, ir_value iteration, ir_value first, ir_value end) {
    gpu_builder *b = loaders->gemm->view->builder;
    ir_if(b->f, ir_less(b->f, ir_add(b->f, first, iteration), end));
    for (const loader *l = loaders; l < loaders + SIDE_COUNT; l++)
        loader_copy(l, slice_for(b->f, iteration, first, end), loader_buffer(l, iteration));
    ir_end(b->f);
    gpu_emit(b, IR_COPY_GROUP, (ir_type){0}, NULL, 0);
}

/* The threads fetch while the tensor cores multiply. With a buffer to spare, the products go on into the next
 * iteration. The first slices have a loop of their own, which keeps the products in flight clear of any condition. */
static void accumulate_by_warpgroups(const loader *loaders, ir_value first, ir_value end) {
    const block_gemm *p = loaders->gemm;
    gpu_builder *b = p->view->builder;
    ir_function *f = b->f;
    int in_flight = p->buffers > 3, ahead = p->buffers - 1 - in_flight;
    ir_value sums = warpgroup_sums(f, p->accumulators, p->accumulator_count);
    copy_both(loaders, ir_repeat(f, ir_int(f, ahead)), first, end);
    ir_end(f);

    warpgroup_begin(b, sums);
    ir_value iteration = ir_repeat(f, ir_with_int(f, OP_MAX, ir_sub(f, end, first), 0));
    gpu_emit(b, IR_COPY_WAIT, (ir_type){0}, NULL, (uint64_t)ahead - 1);
    warpgroup_barrier(b);
    ir_value slices[SIDE_COUNT];
    for (int side = 0; side < SIDE_COUNT; side++) slices[side] = loader_buffer(&loaders[side], iteration);
    warpgroups_multiply(p, slices);
    copy_both(loaders, gpu_plus(f, iteration, ahead), first, end);
    warpgroup_wait(b, IR_NONE, in_flight);
    ir_end(f);
    warpgroup_wait(b, sums, 0);
}

void gemm_accumulate(const block_gemm *p, const ir_value *tile, ir_value first, ir_value end) {
    gpu_builder *b = p->view->builder;
    int mark = b->shared_used;
    loader loaders[SIDE_COUNT];
    for (int side = 0; side < SIDE_COUNT; side++) loader_start(&loaders[side], p, side, tile[side], first);
    (p->by_warpgroups ? accumulate_by_warpgroups : accumulate_by_warps)(loaders, first, end);
    ir_barrier(b->f);
    b->shared_used = mark;
}
