/* A GEMM's main loop, which fetches slices of the factors into shared memory ahead of their use. A factor that is a
 * plain load is copied by cp.async. Any other is evaluated into registers before the multiplying, and stored after it.
 */
#include "backends/codegen/gpu/gemm.h"

#define MOST_FETCHES 32

/* One vector of a slice, which one thread fetches. */
typedef struct fetch {
    ir_value across, k; /* in the slice */
    ir_value mine;      /* false for the threads that are left over */
    ir_value held;      /* a variable of its value */
    ir_value source;    /* if the factor is copied, a variable of its address */
} fetch;

/* All that a thread fetches of one factor. */
typedef struct loader {
    const block_gemm *gemm;
    const gemm_operand *operand;
    ir_value tile;
    fetch fetches[MOST_FETCHES];
    int count;
    ir_value can_copy, step; /* whether all its vectors are whole and aligned, and the elements from slice to slice */
    ir_value buffers;
} loader;

static ir_value with_bits_swapped(const gpu_builder *b, int low, int high) {
    ir_value difference = ir_sub(b->f, group_rank(b, (thread_group){2, low}), group_rank(b, (thread_group){2, high}));
    ir_value swapped = ir_add(b->f, b->thread, gpu_times(b->f, difference, high - low));
    return ir_assume(b->f, swapped, 0, b->shape->threads - 1);
}

/* The thread's place in the order of fetching. Neighbouring threads take neighbouring vectors, but where a row along K
 * is four vectors, their stores would conflict in the banks. Swapping two bits of the thread's number avoids that. */
static ir_value place_in_line(const block_gemm *p, const gemm_operand *x, int in_row) {
    const gpu_builder *b = p->view->builder;
    if (!x->reads_along_k || in_row != 4) return b->thread;
    if (x->lies_along_k) return with_bits_swapped(b, 4, 16);
    return b->shape->threads > GPU_WARP ? with_bits_swapped(b, 2, GPU_WARP) : b->thread;
}

static void assign_fetches(loader *l) {
    const block_gemm *p = l->gemm;
    const gemm_operand *x = l->operand;
    ir_function *f = p->view->f;
    int threads = p->view->builder->shape->threads, rows = x->reads_along_k ? x->tile : p->slice;
    int in_row = (x->reads_along_k ? p->slice : x->tile) / x->lanes;
    if (!ir_fits(f, (rows * in_row + threads - 1) / threads, MOST_FETCHES, "fetches of a slice")) return;
    ir_value place = place_in_line(p, x, in_row);
    for (int first = 0; first < rows * in_row; first += threads) {
        ir_value column = gpu_times(f, gpu_plus(f, ir_with_int(f, OP_REM, place, in_row), first % in_row), x->lanes);
        ir_value row = gpu_plus(f, ir_with_int(f, OP_DIV, place, in_row), first / in_row);
        fetch *next = &l->fetches[l->count++];
        *next = (fetch){.across = x->reads_along_k ? row : column, .k = x->reads_along_k ? column : row};
        next->mine = ir_with_int(f, OP_LT, row, rows);
        next->held = ir_variable(f, ir_const(f, ir_vector(p->staged_dtype, x->lanes), 0));
    }
}

/* Moves the point to a fetch of a slice. Gives whether it is in range, and in *exists_across whether it is along M or
 * N. */
static ir_value enter_fetch(const loader *l, const fetch *one, ir_value slice, point *at, ir_value *exists_across) {
    const thread_view *where = l->gemm->view;
    const gemm_operand *x = l->operand;
    ir_function *f = where->f;
    *at = where->point;
    ir_value across = ir_add(f, gpu_times(f, l->tile, x->tile), one->across);
    ir_value k = ir_add(f, gpu_times(f, slice, l->gemm->slice), one->k);
    *exists_across = flat_enter(where, at, x->side, across, x->reads_along_k ? 1 : x->lanes);
    return ir_both(f, *exists_across, flat_enter(where, at, l->gemm->depth, k, x->reads_along_k ? x->lanes : 1));
}

/* Sets the sources of the copies. A slice is a whole number of vectors deep, so what is aligned in the first is in all.
 */
static void aim_copies(loader *l, ir_value first) {
    const block_gemm *p = l->gemm;
    ir_function *f = p->view->f;
    const kernel_access *access = &p->view->stage->values[l->operand->value].access;
    l->can_copy = ir_bool(f, true);
    for (fetch *one = l->fetches; one < l->fetches + l->count; one++) {
        point at;
        ir_value whole = IR_NONE;
        enter_fetch(l, one, first, &at, &whole);
        if (at.active && !l->operand->reads_along_k)
            whole = ir_both(f, whole, ir_with_int(f, OP_EQ, at.active, at.lanes));
        ir_value address = point_address(&at, access);
        ir_value offset = ir_with_int(f, OP_AND, ir_retype(f, address, ir_vector(TY_I64, 1)), GPU_VECTOR_BYTES - 1);
        l->can_copy =
            ir_both(f, ir_both(f, l->can_copy, one->mine), ir_both(f, whole, ir_with_int(f, OP_EQ, offset, 0)));
        one->source = ir_variable(f, address);
    }
    l->step = ir_int(f, 0);
    for (const kernel_term *term = access->terms; term < access->terms + access->term_count; term++)
        if (p->view->stage->values[term->index].number == p->depth.fastest)
            l->step = ir_add(f, l->step, gpu_times(f, point_value(&p->view->point, term->stride), p->slice));
}

static int slice_elements(const loader *l) {
    return (l->operand->lies_along_k ? l->operand->tile : l->gemm->slice) * l->operand->pitch;
}

static ir_value buffer_of(const loader *l, ir_value iteration) {
    ir_function *f = l->gemm->view->f;
    return ir_offset(f, l->buffers, gpu_times(f, gpu_digit(f, iteration, 1, l->gemm->buffers), slice_elements(l)));
}

/* Evaluates the thread's fetches into registers, with zeros beyond the factor's ends. */
static void evaluate(const loader *l, ir_value slice) {
    ir_function *f = l->gemm->view->f;
    for (const fetch *one = l->fetches; one < l->fetches + l->count; one++) {
        point at;
        ir_value across = IR_NONE, exists = enter_fetch(l, one, slice, &at, &across);
        ir_value zeros = ir_const(f, ir_at(f, one->held)->type, 0);
        ir_set(f, one->held, zeros);
        ir_if(f, ir_both(f, exists, one->mine));
        ir_value value = point_value(&at, l->operand->value);
        ir_set(f, one->held, at.active ? ir_select(f, point_mask(&at), value, zeros) : value);
        ir_end(f);
    }
}

static void store_to_shared(const loader *l, ir_value buffer) {
    const gemm_operand *x = l->operand;
    ir_function *f = l->gemm->view->f;
    bool transposed = x->reads_along_k != x->lies_along_k;
    for (const fetch *one = l->fetches; one < l->fetches + l->count; one++) {
        ir_value held = ir_get(f, one->held);
        for (int lane = 0; lane < (transposed ? x->lanes : 1); lane++) {
            ir_value to = factor_element(f, x, buffer, one->across, gpu_plus(f, one->k, lane));
            ir_store(f, to, transposed ? ir_extract(f, held, lane) : held, one->mine);
        }
    }
}

/* Whether all of the slice lies within K. A factor that is copied has one K axis, so its last element tells. */
static ir_value is_whole(const block_gemm *p, ir_value slice) {
    point last = p->view->point;
    return flat_enter(p->view, &last, p->depth, gpu_plus(last.f, gpu_times(last.f, slice, p->slice), p->slice - 1), 1);
}

/* cp.async takes only whole, aligned vectors. At an edge or an odd address, the thread goes by way of registers. */
static void copy(const loader *l, ir_value slice, ir_value buffer) {
    gpu_builder *b = l->gemm->view->builder;
    ir_function *f = b->f;
    ir_if(f, ir_both(f, l->can_copy, is_whole(l->gemm, slice)));
    for (const fetch *one = l->fetches; one < l->fetches + l->count; one++) {
        ir_value from = ir_get(f, one->source), to = factor_element(f, l->operand, buffer, one->across, one->k);
        gpu_emit(b, IR_COPY_START, (ir_type){0}, (ir_value[3]){to, from}, 0);
        ir_set(f, one->source, ir_offset(f, from, l->step));
    }
    ir_else(f);
    evaluate(l, slice);
    store_to_shared(l, buffer);
    ir_end(f);
}

/* Iteration i fetches slice i and multiplies slice i - (buffers - 1). The buffer that it overwrites was last read in
 * iteration i - 1, so one barrier an iteration is enough. */
void gemm_accumulate(const block_gemm *p, const ir_value *tile, ir_value first, ir_value end) {
    gpu_builder *b = p->view->builder;
    ir_function *f = b->f;
    int mark = b->shared_used;
    bool copies = p->factors[SIDE_M].is_copied || p->factors[SIDE_N].is_copied;
    loader loaders[SIDE_COUNT], *const last = &loaders[SIDE_COUNT - 1];
    for (int side = 0; side < SIDE_COUNT; side++) {
        loader *l = &loaders[side];
        *l = (loader){.gemm = p, .operand = &p->factors[side], .tile = tile[side]};
        l->buffers = gpu_shared(b, p->staged_dtype, (int64_t)p->buffers * slice_elements(l));
        assign_fetches(l);
        if (l->operand->is_copied) aim_copies(l, first);
    }

    ir_value slices = ir_with_int(f, OP_MAX, ir_sub(f, end, first), 0);
    ir_value iteration = ir_repeat(f, gpu_plus(f, slices, p->buffers - 1)), is_fetching = ir_less(f, iteration, slices);
    ir_value slice = ir_with_int(f, OP_MAX, ir_min(f, ir_add(f, first, iteration), gpu_plus(f, end, -1)), 0);
    if (copies) gpu_emit(b, IR_COPY_WAIT, (ir_type){0}, NULL, (uint64_t)p->buffers - 2);
    ir_barrier(f);

    ir_if(f, is_fetching);
    for (const loader *l = loaders; l <= last; l++) {
        if (l->operand->is_copied)
            copy(l, slice, buffer_of(l, iteration));
        else
            evaluate(l, slice);
    }
    ir_end(f);
    if (copies) gpu_emit(b, IR_COPY_GROUP, (ir_type){0}, NULL, 0);

    ir_if(f, ir_binary(f, OP_LE, ir_int(f, p->buffers - 1), iteration));
    ir_value oldest = gpu_plus(f, iteration, 1), of_m = buffer_of(&loaders[SIDE_M], oldest);
    warp_multiply(p, (ir_value[]){of_m, buffer_of(&loaders[SIDE_N], oldest)});
    ir_end(f);

    ir_if(f, is_fetching);
    for (const loader *l = loaders; l <= last; l++)
        if (!l->operand->is_copied) store_to_shared(l, buffer_of(l, iteration));
    ir_end(f);
    ir_end(f);
    ir_barrier(f);
    b->shared_used = mark;
}
